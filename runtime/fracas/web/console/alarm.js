// The screen that an unacknowledged incident takes over.

import { $, acting, call, pause, show, title, when } from "./common.js";
import { formatTitle } from "./incident.js";

// A tap or key meant for what was on the screen before must not dismiss a new alarm.
const UNSEEN_MS = 600;
let current = null;
let since = 0;
let newest = 0;

export const alarmed = () => current;

export function showAlarm({ waiting, waiting_count: count }) {
  const changed = current?.id !== waiting[0]?.id;
  current = waiting[0] ?? null;
  $("alarm").hidden = !current;
  $("app").inert = Boolean(current);
  document.title = current ? `⚠ ${title(current)}` : "Fracas";
  if (!current) return;
  newest = Math.max(...waiting.map((record) => record.number));
  const state = current.drill ? "this is only a drill." : current.kind !== "fight" ? current.reason : current.ended ? "it has stopped." : "it is going on now.";
  $("alarm").classList.toggle("blind", current.kind !== "fight");
  $("alarm-title").textContent = formatTitle(current);
  $("alarm-detail").textContent = `${when(current.started)}: ${state}`;
  const others = waiting.slice(1, 5).map(formatTitle).join("; ");
  $("alarm-others").textContent = count > 1 ? `${count - 1} more waiting: ${others}` : "";
  $("acknowledge-all").hidden = count < 3;
  if (!changed) return;
  since = performance.now();
  $("alarm-then").hidden = !current.snapshot;
  for (const image of $("alarm").querySelectorAll("img")) image.removeAttribute("src");
  if (current.snapshot) show($("alarm-then").firstChild, `incidents/${current.id}/snapshot.jpg`);
  if ($("login").hidden) $("alarm").focus();
}

const seen = () => current && performance.now() - since > UNSEEN_MS;

export const acknowledge = acting(async () => {
  if (!seen()) return;
  const { id, kind, drill } = current;
  await call(`incidents/${id}/acknowledge`, { method: "POST" });
  if (kind === "fight" && !drill) location.hash = `incident/${id}`;
});

$("alarm").tabIndex = -1;
$("acknowledge").onclick = acknowledge;
$("acknowledge-all").onclick = acting(() => seen() && call(`acknowledge-all?through=${newest}`, { method: "POST" }));

(async function followLive() {
  const [image, caption] = $("alarm-now").children;
  for (; ; await pause(200)) {
    if (!current || document.hidden) continue;
    await show(image, `picture?${new URLSearchParams({ camera: current.camera, side: 960 })}`);
    caption.textContent = image.src ? "Now" : "No picture now";
  }
})();
