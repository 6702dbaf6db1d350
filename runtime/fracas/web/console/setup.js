// The Setup page: what the configuration holds, destinations and the drill.

import { $, acting, call, clearList, confirming, fill, make, read, session } from "./common.js";
import { closeEditor, openEditor } from "./setup-editor.js";
import { showRecorders } from "./setup-finder.js";
import { fields, save, saying, whenSaved } from "./setup-forms.js";

let settings = null;
let state = null;

export const openSetup = acting(async () => {
  closeEditor();
  await reload();
});

/** Removes all that an admin typed or was shown, which includes passwords and secrets. */
export function clearSetup() {
  settings = null;
  closeEditor();
  for (const form of $("setup").querySelectorAll("form")) form.reset();
  for (const image of $("setup").querySelectorAll("img")) image.removeAttribute("src");
  const lists = "#setup .list, #devices, #channel-tiles, #streams select, #channels select, #editor-title";
  for (const list of document.querySelectorAll(lists)) clearList(list);
  $("preview").hidden = $("streams").hidden = true;
  $("add-destination").dispatchEvent(new Event("input"));
}

async function reload() {
  const { generation } = session;
  const latest = await read("setup");
  if (generation !== session.generation) return;
  settings = latest;
  showRecorders(settings);
  showSetup();
}
whenSaved(reload);

export function showSetup(latest = state) {
  state = latest;
  if (!settings || !state) return;
  const cameras = settings.cameras.map((camera) => {
    const live = state.cameras.find(({ name }) => name === camera.name);
    return { camera, status: live?.problem ?? live?.state ?? "starting" };
  });
  fill($("setup-cameras"), cameras, ({ camera, status }) => {
    const place = camera.recorder ? `${camera.recorder}, channel ${camera.channel}` : camera.place;
    const edit = make("button", { ariaLabel: `Edit ${camera.name}`, onclick: () => openEditor(camera) }, "Edit");
    const said = make("span", { className: status === "watching" ? "good" : "fault" }, status);
    return make("li", {}, make("div", {}, edit, make("b", {}, camera.name), make("span", {}, place), said));
  });
  const destinations = settings.destinations.map((one) => ({ ...one, ...state.destinations.find(({ name }) => name === one.name) }));
  fill($("setup-destinations"), destinations, ({ name, kind, after_seconds: after, problem, waiting, delivered }) => {
    const test = make("button", { onclick: acting(() => call("test-alert", { json: { destination: name } })) }, "Send a test");
    const remove = confirming(make("button", {}, "Remove"), acting(() => save("DELETE", "destinations", name)));
    const how = `${kind === "apprise" ? "message" : kind}${after ? `, after ${after} s` : ""}`;
    const said = make("span", { className: problem ? "fault" : "good" }, problem ?? `${delivered ?? 0} delivered, ${waiting ?? 0} waiting`);
    return make("li", {}, make("div", {}, test, remove, make("b", {}, name), make("span", {}, how), said));
  });
}

const isWebhook = (url) => /^https?:/i.test(url.trim());

$("add-destination").oninput = ({ currentTarget: form }) => {
  const url = form.elements.url.value;
  const kind = isWebhook(url) ? "webhook" : /^mqtts?:/i.test(url.trim()) ? "mqtt" : "message";
  for (const label of form.querySelectorAll("[data-kind]")) label.hidden = label.control.disabled = label.dataset.kind !== kind;
};
$("add-destination").dispatchEvent(new Event("input"));

$("add-destination").onsubmit = saying(async (form) => {
  const entry = fields(form);
  const made = isWebhook(entry.url) && !entry.secret;
  if (made) entry.secret = `whsec_${btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(32))))}`;
  await save("POST", "destinations", null, [entry]);
  form.reset();
  form.dispatchEvent(new Event("input"));
  return made ? `Added. Give the receiver this secret now; it is not shown again: ${entry.secret}` : "Added. Now send it a test.";
});

$("drill").onsubmit = saying(async (form) => {
  const { told } = await read("drill", { json: fields(form) });
  return told.length ? `Sent to ${told.join(", ")}. The list above shows who has taken it.` : "There is no destination, so only consoles got it.";
});
