// One incident: its evidence, and the verdict.

import { $, SILENCES, VERDICTS, acting, call, confirming, fill, make, read, shape, show, title, when } from "./common.js";

let id = null;
let record = null;

export const formatTitle = (record) => title(record) + (record.verified === false ? " (unverified)" : "");

export function openIncident(wanted) {
  if (wanted !== id) $("note").value = "";
  [id, record] = [wanted, null];
  $("clip").removeAttribute("src");
  $("still").removeAttribute("src");
  $("clip").load();
  if (id) acting(refreshIncident)();
}

export async function refreshIncident() {
  if (id) display(await read(`incidents/${encodeURIComponent(id)}`));
}

function display(latest) {
  if (latest.id !== id) return;
  const before = record;
  record = latest;
  const ready = record.clip === "ready";
  $("incident").hidden = false;
  $("incident-title").textContent = formatTitle(record);
  $("clip").hidden = !ready;
  $("still").hidden = ready || (record.ended && !record.snapshot);
  $("marked").hidden = !record.snapshot || (record.ended && !ready);
  // Whoever took it on follows it live, until there is a clip.
  if (!record.ended) show($("still"), `picture?${new URLSearchParams({ camera: record.camera, side: 1280 })}`);
  else if (record.snapshot && !before?.ended) show($("still"), `incidents/${id}/snapshot.jpg`);
  if (ready && before?.clip !== "ready") $("clip").src = `api/incidents/${id}/clip.mp4#t=${Math.max(record.clip_offset - 5, 0)}`;
  if (record.snapshot && !before) $("marked").src = `api/incidents/${id}/snapshot.jpg`;
  $("verdicts").hidden = record.kind !== "fight" || record.drill;
  for (const verdict of Object.keys(VERDICTS)) $(verdict).ariaPressed = record.verdict === verdict;
  $("archive").href = `api/incidents/${id}/archive.zip`;
  $("archive").hidden = record.clip === "recording";
  $("release").hidden = !record.kept;
  fill($("facts"), facts().flat(), (text, at) => make(at % 2 ? "dd" : "dt", {}, text));
  drawCurve(record.curve);
}

function listNotes() {
  // A record from release 0.3.0 has one note, with no author.
  if (!record.history) return [["Note", record.note]];
  const notes = record.history.filter((entry) => entry.kind === "noted");
  return notes.map(({ by, at, value }) => ["Note", by ? `${value} (${by}, ${when(at)})` : value]);
}

function facts() {
  const by = (action) => action && `${action.by}, ${when(action.at)}`;
  const clip = { ready: record.clip_partial && "Partial: it stops before the end", recording: "Still being recorded", none: record.kind === "fight" && "None could be saved" };
  return [
    ["Started", when(record.started) + (record.clock_synchronised ? "" : " (clock not synchronised)")],
    ["Record", record.reconstructed && "It was lost to a damaged disk. Only the pictures remain, and the time is approximate"],
    ["Lasted", record.ended ? record.seconds && `${record.seconds} s` : "It is going on now"],
    ["Cause", (record.kind !== "fight" || record.drill) && record.reason],
    ["Highest score", !record.drill && record.score?.toFixed(2)],
    ["Second check", record.verified !== undefined && (record.verified ? "Confirmed it" : "Did not confirm it, so it is unverified")],
    ["Clip", record.media_deleted ? "Deleted to free disk space" : clip[record.clip]],
    ["No alert", SILENCES[record.silenced]],
    ["Destinations", record.told.join(", ")],
    ["Acknowledged", by(record.acknowledged)],
    [VERDICTS[record.verdict], by(record.judged)],
    ...listNotes(),
    ["Kept", record.kept && "Until an admin releases it"],
  ].filter(([, value]) => value);
}

function drawCurve(points) {
  $("curve").toggleAttribute("hidden", points.length < 2);
  if (points.length < 2) return;
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const x = (seconds) => 25 + (565 * (seconds - first)) / (last - first);
  const y = (score) => 92 - 84 * score;
  $("curve").replaceChildren(
    shape("polyline", { points: points.map(([seconds, score]) => `${x(seconds)},${y(score)}`).join(" ") }),
    shape("line", { x1: x(0), x2: x(0), y1: y(1), y2: y(0) }),
    shape("text", { x: x(0), y: 106, "text-anchor": "middle" }, "alert"),
    shape("text", { x: 590, y: 106, "text-anchor": "end" }, `+${last.toFixed(0)} s`),
    ...[0, 1].map((score) => shape("text", { x: 6, y: y(score) + 4 }, score)),
  );
}

export const judge = (verdict) =>
  acting(async () => {
    if (!record) return;
    // The field is cleared first, so that a second click does not add the note twice.
    const note = $("note").value;
    $("note").value = "";
    try {
      display(await read(`incidents/${id}/verdict`, { json: { verdict, note } }));
    } catch (error) {
      $("note").value = note + $("note").value;
      throw error;
    }
  })();

for (const verdict of Object.keys(VERDICTS)) $(verdict).onclick = () => judge(verdict);
$("save-note").onclick = () => judge();
$("release").onclick = acting(async () => display(await read(`incidents/${id}/release`, { method: "POST" })));
const erase = acting(async () => {
  await call(`incidents/${id}`, { method: "DELETE" });
  location.hash = "history";
});
confirming($("erase"), erase, "Press again to erase it for good");
