// The console's frame: login, the connection to the box, notices, keys and pages.

import { acknowledge, alarmed, showAlarm } from "./alarm.js";
import { $, acting, call, clearList, fill, make, read, session, site } from "./common.js";
import { openHistory } from "./history.js";
import { judge, openIncident, refreshIncident } from "./incident.js";
import { clearSetup, openSetup, showSetup } from "./setup.js";
import { sound } from "./sound.js";
import { openSystem, showSystem } from "./system.js";
import { showWall } from "./wall.js";

// The box speaks every second.
const SILENCE_MS = 4000;
const RETRY_MS = 2000;
const TYPING_MS = 700;
const MOST_NAMED = 12;
const KEYS = { r: "real", f: "false" };
let stream = null;
let heard = performance.now();
let timer = null;
let expected = false;
let lastKey = 0;
let known = null;
let currentUser = null;

function route() {
  if ($("app").hidden) return;
  const [name, id] = location.hash.slice(1).split("/");
  const pages = ["history", "incident", "system", ...(currentUser.role === "admin" ? ["setup"] : [])];
  const page = pages.includes(name) ? name : "wall";
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== page || page === "incident";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${page}` ? "page" : null;
  openIncident(page === "incident" ? id : null);
  ({ history: openHistory, system: openSystem, setup: openSetup })[page]?.();
}

function showNotices({ problems, warnings, mutes, cameras }) {
  const blind = cameras.filter((camera) => camera.state !== "watching").map((camera) => camera.name);
  const notices = [
    ...[...problems, ...warnings].map((text) => ({ text })),
    ...(blind.length ? [{ text: `Not watched: ${blind.slice(0, MOST_NAMED).join(", ")}${blind.length > MOST_NAMED ? ` and ${blind.length - MOST_NAMED} more` : ""}` }] : []),
    ...mutes.map(({ camera, by, seconds_left: left }) => ({
      text: `MUTED by ${by}: ${camera ?? "every camera"}, for ${Math.ceil(left / 60)} more min. Incidents are still recorded.`,
      unmute: { camera, minutes: 0 },
    })),
  ];
  fill($("notices"), notices, ({ text, unmute }) => {
    const onclick = acting(() => call("mute", { json: unmute }));
    return make("p", { className: "banner warn" }, text, unmute && make("button", { className: "guard", onclick }, "Unmute"));
  });
}

function display(news) {
  // A fleet sends its long list of cameras only now and then.
  const state = (known = { ...known, ...news });
  document.body.classList.toggle("fleet", Boolean(state.fleet));
  site.timeZone = state.time_zone ?? undefined;
  showAlarm(state);
  setLost(false);
  $("box").textContent = state.box;
  const names = state.cameras.map((camera) => camera.name);
  const choices = state.fleet ? { mute: names, filter: ["", ...names] } : { mute: ["", ...names], filter: ["", ...names], missed: names, drill: names };
  for (const [form, offered] of news.cameras ? Object.entries(choices) : []) {
    fill($(form).elements.camera, offered, (name) => new Option(name || "All cameras", name));
  }
  for (const part of [showNotices, showWall, showSystem, showSetup]) part(state);
  refreshIncident().catch(() => {});
}

function setLost(lost) {
  $("lost").hidden = !lost;
  document.body.classList.toggle("lost", lost);
  const record = alarmed();
  // A screen that has been logged out from elsewhere is as deaf as one that lost the box.
  const deaf = lost || (expected && !$("login").hidden);
  sound(record ? (record.kind === "fight" ? "fight" : "blind") : deaf ? "lost" : "");
}

function expectNews(ms) {
  clearTimeout(timer);
  timer = setTimeout(connect, ms);
}

async function connect() {
  stream?.close();
  clearTimeout(timer);
  if (performance.now() - heard >= SILENCE_MS) setLost(true);
  try {
    admit(await read("me", { patience: RETRY_MS }));
  } catch (error) {
    if (error.status !== 401) return expectNews(RETRY_MS);
    if (!$("app").hidden) clearAdminContent();
    [$("login").hidden, $("app").hidden, heard] = [false, true, performance.now()];
    showAlarm({ waiting: [] });
    setLost(false);
    return expectNews(RETRY_MS);
  }
  stream?.close();
  stream = new EventSource("api/stream");
  expectNews(SILENCE_MS);
  stream.onerror = () => expectNews(RETRY_MS / 2);
  stream.onmessage = ({ data }) => {
    display(JSON.parse(data));
    heard = performance.now();
    expectNews(SILENCE_MS);
  };
}

function clearAdminContent() {
  session.generation += 1;
  clearSetup();
  clearList($("journal"));
  $("password").reset();
}

function admit(me) {
  // Another tab can log in as someone else, without this one seeing the login form.
  const userChanged = currentUser && (me.name !== currentUser.name || me.role !== currentUser.role);
  const arriving = $("app").hidden || userChanged;
  currentUser = me;
  if (userChanged) {
    clearAdminContent();
    for (const form of $("app").querySelectorAll("form")) form.reset();
    openIncident(null);
  }
  [$("login").hidden, $("app").hidden, expected] = [true, false, true];
  document.body.dataset.role = me.role;
  $("user").textContent = me.name;
  $("logout").hidden = $("password").hidden = !me.logged_in;
  if (arriving) route();
  navigator.wakeLock?.request().catch(() => {});
}

$("login").onsubmit = acting(async ({ target }) => {
  await call("login", { json: Object.fromEntries(new FormData(target)) });
  target.reset();
  await connect();
});

$("logout").onclick = acting(async () => {
  await call("logout", { method: "POST" });
  location.reload();
});

$("mute").onsubmit = acting(({ target }) => {
  const { camera, minutes } = Object.fromEntries(new FormData(target));
  return call("mute", { json: { camera: camera || null, minutes } });
});

addEventListener("keydown", (event) => {
  const sinceLast = event.timeStamp - lastKey;
  lastKey = event.timeStamp;
  const typing = event.target.matches("input, textarea, select");
  const chord = event.ctrlKey || event.metaKey || event.altKey;
  if (typing || chord || event.repeat || document.body.dataset.role === "viewer") return;
  const key = event.key.toLowerCase();
  // Somebody who is typing a note when an alarm comes must not dismiss it with its next "a".
  if (alarmed()) key === "a" && sinceLast > TYPING_MS && acknowledge();
  else if (!$("incident").hidden && !$("verdicts").hidden && key in KEYS) judge(KEYS[key]);
});
addEventListener("hashchange", route);
// An open console renews its session.
setInterval(() => read("me").then(admit).catch(() => {}), 3600000);
connect();
