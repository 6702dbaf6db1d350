// Destinations, passwords, missed fights and the journal.

import { $, acting, call, confirming, fill, make, read, when } from "./common.js";
import { testSound } from "./sound.js";

let boxesDue = 0;
let shownFailedCounts = "";

async function showDeadLetters() {
  const letters = await read("dead-letters");
  $("undelivered").hidden = !letters.length;
  fill($("dead-letters"), letters, ({ destination, reason, event }) => {
    const summary = `${event.type} ${event.data.camera ?? ""}: ${reason}`;
    return make("li", {}, make("div", {}, make("time", {}, when(event.timestamp)), make("b", {}, destination), summary));
  });
}

function makeDeadLetterButtons(destination, count) {
  const query = new URLSearchParams({ destination });
  const retry = acting(() => call(`dead-letters/retry?${query}`, { method: "POST" }));
  const discard = acting(() => call(`dead-letters?${query}`, { method: "DELETE" }));
  return [
    make("span", { className: "fault" }, `${count} could not be delivered`),
    make("button", { className: "admin", onclick: retry }, "Retry them"),
    confirming(make("button", { className: "admin" }, "Discard them"), discard, "Press again to discard them"),
  ];
}

async function showBoxes() {
  const boxes = (await read("boxes")).sort((one, other) => one.heard - other.heard || other.problems.length - one.problems.length);
  fill($("boxes"), boxes, ({ name, heard, cameras, problems, orders_waiting: waiting }) => {
    const forget = acting(() => call(`boxes?${new URLSearchParams({ name })}`, { method: "DELETE" }));
    const retire = !heard && confirming(make("button", { className: "admin" }, "Forget"), forget, "Press again to stop expecting it");
    const said = make("span", { className: heard && !problems.length ? "good" : "fault" }, heard ? problems.join(" ") || "heard" : "SILENT");
    return make("li", {}, make("div", {}, make("b", {}, name), make("span", {}, `Cameras: ${cameras}`), said, waiting && `Not yet passed on: ${waiting}`, retire));
  });
}

export function showSystem({ destinations, fleet }) {
  if (fleet && !$("system").hidden && performance.now() > boxesDue) {
    boxesDue = performance.now() + 2000;
    showBoxes().catch(() => {});
  }
  const failedCounts = destinations.map((destination) => destination.dead_letter_count).join();
  if (failedCounts !== shownFailedCounts && !$("system").hidden && document.body.dataset.role === "admin") {
    shownFailedCounts = failedCounts;
    showDeadLetters().catch(() => (shownFailedCounts = ""));
  }
  $("nowhere").hidden = destinations.length > 0;
  fill($("destinations"), destinations, ({ name, problem, waiting, delivered, dead_letter_count: failedCount }) => {
    const onclick = acting(() => call("test-alert", { json: { destination: name } }));
    const counts = `${delivered} delivered since the box started, ${waiting} waiting`;
    const test = make("button", { className: "admin", onclick }, "Send a test");
    return make("li", {}, make("div", {}, make("b", {}, name), make("span", {}, counts), problem && `FAILING: ${problem}`, test, ...(failedCount ? makeDeadLetterButtons(name, failedCount) : [])));
  });
}

export const openSystem = acting(async () => {
  if (document.body.dataset.role !== "admin") return;
  fill($("journal"), await read("journal"), ({ at, user, action, record, detail }) => {
    const row = record ? make("a", { href: `#incident/${record}` }) : make("div");
    row.append(make("time", {}, when(at)), make("b", {}, user), `${action} ${detail}`);
    return make("li", {}, row);
  });
});

$("test-sound").onclick = testSound;

$("password").onsubmit = acting(async ({ target }) => {
  await call("password", { json: Object.fromEntries(new FormData(target)) });
  target.reset();
  target.querySelector("output").value = "Changed.";
});

$("missed").onsubmit = acting(async ({ target }) => {
  const { video, ...fields } = Object.fromEntries(new FormData(target));
  const options = { method: "POST", body: video, patience: 900000 };
  location.hash = `incident/${(await read(`incidents?${new URLSearchParams(fields)}`, options)).id}`;
});
