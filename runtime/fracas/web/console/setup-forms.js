// What the Setup page's forms share.

import { call, make, session } from "./common.js";

/** Looking at a camera can take this long. */
export const PATIENCE = 60000;
let saved = async () => {};

export const whenSaved = (listener) => (saved = listener);

export async function save(method, part, name, json) {
  await call(`setup/${part}${name ? `?${new URLSearchParams({ name })}` : ""}`, { method, json, patience: PATIENCE });
  await saved();
}

export function createRotationField() {
  const choices = { "": "No", 90: "90° clockwise", 180: "180°", 270: "90° anticlockwise" };
  const options = ["", 90, 180, 270].map((degrees) => new Option(choices[degrees], degrees));
  return make("label", {}, "Rotate ", make("select", { name: "rotate" }, ...options));
}

/** A password keeps its spaces. */
export const fields = (form) =>
  Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, name === "password" ? value : value.trim()]));

/** The answer, good or bad, stays beside the form. */
export const saying = (action) => async (event) => {
  event.preventDefault();
  const form = event.currentTarget.closest("form");
  const [output, buttons] = [form.querySelector("output"), form.querySelectorAll("button")];
  Object.assign(output, { value: "Working…", className: "" });
  const { generation } = session;
  const working = action(form);
  for (const button of buttons) button.disabled = true;
  const result = await working.then((value) => ({ value, className: "good" }), (error) => ({ value: error.message, className: "fault" }));
  if (generation === session.generation) Object.assign(output, result);
  for (const button of buttons) button.disabled = false;
};
