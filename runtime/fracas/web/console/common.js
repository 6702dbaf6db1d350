// Talking to the box, and building the page. Text only ever goes in as text nodes.

export const $ = (id) => document.getElementById(id);
export const pause = (ms) => new Promise((done) => setTimeout(done, ms));
export const site = { timeZone: undefined };
/** Increases when a session ends, so that a late response to it can be discarded. */
export const session = { generation: 0 };

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return Object.assign(element, { textContent: text });
}

export async function call(path, { json, patience = 8000, ...options } = {}) {
  if (json) {
    const headers = { "Content-Type": "application/json" };
    options = { body: JSON.stringify(json), headers, ...options, method: options.method ?? "POST" };
  }
  const signal = AbortSignal.timeout(patience);
  const response = await fetch(`api/${path}`, { signal, ...options }).catch(() => {
    throw new Error("The box did not answer. Try again.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const error = new Error(detail ?? `The box answered ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

export const read = async (path, options) => (await call(path, options)).json();

let failureTimer;

/** Wraps what a person does, so that a failure is never silent. */
export const acting = (action) => async (event) => {
  event?.preventDefault();
  $("failure").hidden = true;
  try {
    await action(event);
  } catch (error) {
    Object.assign($("failure"), { textContent: error.message, hidden: false });
    clearTimeout(failureTimer);
    failureTimer = setTimeout(() => ($("failure").hidden = true), 15000);
  }
};

/** Two presses, because a browser's own dialog would freeze the page and its alarm. */
export function confirming(button, action, question = "Press again to remove it") {
  const label = button.textContent;
  button.onblur = () => (button.textContent = label);
  button.onclick = (event) => {
    button.textContent = button.textContent === label ? question : label;
    if (button.textContent === label) action(event);
  };
  return button;
}

/** Loads a picture or a clip. If that fails the element is left blank, never stale. */
export async function show(element, path, options) {
  const wanted = (element.wanted = {});
  const blob = await call(path, options).then((response) => response.blob()).catch(() => null);
  if (element.wanted !== wanted) return;
  const before = element.src;
  if (blob) element.src = URL.createObjectURL(blob);
  else element.removeAttribute("src");
  URL.revokeObjectURL(before);
}

/** Rebuilds a list only when it has changed, so that a tap or the focus is not lost. */
export function fill(parent, items, build) {
  const key = JSON.stringify(items);
  if (parent.shown !== key) parent.replaceChildren(...items.map(build));
  parent.shown = key;
}

export function clearList(parent) {
  parent.replaceChildren();
  parent.shown = undefined;
}

export const when = (iso) =>
  new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium", timeZone: site.timeZone });

const KINDS = { lost: "is offline", unscored: "is not being watched", covered: "is covered", frozen: "is frozen", stopped: "was not running", silent: "has gone silent" };
export const SILENCES = { muted: "muted", schedule: "outside its schedule", trial: "on trial", added: "added from a file" };
export const VERDICTS = { real: "Real fight", false: "False alarm" };

export const title = (record) =>
  record.kind === "fight" ? `${record.drill ? "DRILL: " : ""}Fight on ${record.camera}` : `${record.camera} ${KINDS[record.kind]}`;

export function handling(record) {
  if (record.verdict) return `${VERDICTS[record.verdict]}, says ${record.judged.by}`;
  if (record.acknowledged) return `Acknowledged by ${record.acknowledged.by}`;
  if (record.silenced) return `No alert: ${SILENCES[record.silenced]}`;
  return record.kind !== "fight" && record.ended ? "Over" : "Not acknowledged";
}

export function listed(record, withPicture) {
  const src = `api/incidents/${record.id}/snapshot.jpg`;
  const picture = withPicture && record.snapshot && make("img", { loading: "lazy", alt: "", src });
  const parts = [make("time", {}, when(record.started)), make("b", {}, title(record)), make("span", {}, handling(record))];
  const note = record.note && make("i", {}, record.note.slice(0, 80));
  return make("li", {}, make("a", { href: `#incident/${record.id}` }, picture, ...parts, note));
}
