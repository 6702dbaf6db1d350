// One camera's rotation, region, masks, sensitivity, schedule and calibration.

import { $, confirming, pause, read, shape, show } from "./common.js";
import { PATIENCE, createRotationField, fields, save, saying } from "./setup-forms.js";
import { createLearningControls } from "./setup-learning.js";

const WHOLE = [0, 0, 1, 1];
const SMALLEST = 0.02;
const editor = $("editor");
let camera = null;
let draft = null;
let dragged = null;
editor.elements.sensitivity.closest("label").before(createRotationField());
const learning = createLearningControls(() => camera.name);
$("calibrate").after(learning.element);

const corners = ([left, top, right, bottom]) => [[left, top], [right, top], [right, bottom], [left, bottom]];

/** Turns the region and masks with the picture, so that they cover the same things. */
function rotateShapes({ region, masks }, degrees) {
  const rotatePoint = ([x, y]) => [Number((1 - y).toFixed(6)), x];
  for (let remaining = (degrees + 360) % 360; remaining; remaining -= 90) {
    const [left, top, right, bottom] = region;
    region = [...rotatePoint([left, bottom]), ...rotatePoint([right, top])];
    masks = masks.map((mask) => mask.map(rotatePoint));
  }
  return { region, masks };
}

export function openEditor(chosen) {
  camera = chosen;
  draft = { region: camera.region, masks: camera.masks };
  editor.reset();
  learning.resetPreview();
  $("editor-title").textContent = camera.name;
  Object.assign(editor.elements.sensitivity, { value: camera.sensitivity });
  editor.elements.rotate.value = camera.rotate || "";
  editor.elements.schedule.value = camera.schedule.join("\n");
  editor.elements.threshold.value = camera.threshold ?? "";
  editor.elements.trial_hours.value = camera.trial_hours || "";
  $("new-address").hidden = Boolean(camera.recorder);
  $("canvas").firstElementChild.removeAttribute("src");
  editor.hidden = false;
  editor.scrollIntoView();
  draw();
}

export function closeEditor() {
  [camera, editor.hidden] = [null, true];
}

function draw(box) {
  const tool = editor.elements.tool.value;
  const outline = (points, kind) => shape("polygon", { points: points.join(" "), class: kind });
  const region = corners(box && tool === "region" ? box : draft.region);
  const masks = [...draft.masks, ...(box && tool === "mask" ? [corners(box)] : [])];
  const outside = shape("path", { d: `M0,0H1V1H0Z M${region.join(" ")}Z`, class: "outside" });
  $("drawing").replaceChildren(outside, outline(region, "region"), ...masks.map((mask) => outline(mask, "mask")));
}

function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = $("drawing").getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.round(1000 * Math.min(Math.max(share, 0), 1)) / 1000);
}

function boxTo(event) {
  const [[x, y], [otherX, otherY]] = [dragged, pointOf(event)];
  return [Math.min(x, otherX), Math.min(y, otherY), Math.max(x, otherX), Math.max(y, otherY)];
}

$("drawing").onpointerdown = (event) => {
  if (!$("canvas").firstElementChild.src) return;
  dragged = pointOf(event);
  $("drawing").setPointerCapture(event.pointerId);
};
$("drawing").onpointermove = (event) => dragged && draw(boxTo(event));
$("drawing").onpointerup = (event) => {
  if (!dragged) return;
  const box = boxTo(event);
  dragged = null;
  if (Math.min(box[2] - box[0], box[3] - box[1]) >= SMALLEST) {
    if (editor.elements.tool.value === "region") draft.region = box;
    else draft.masks = [...draft.masks, corners(box)];
  }
  draw();
};
$("undo-mask").onclick = () => ((draft.masks = draft.masks.slice(0, -1)), draw());
$("whole-picture").onclick = () => ((draft.region = WHOLE), draw());

editor.onsubmit = saying(async (form) => {
  const { rotate, sensitivity, schedule, threshold, trial_hours: trial, source, username, password } = fields(form);
  const wanted = {
    ...rotateShapes(draft, Number(rotate) - camera.rotate),
    rotate: Number(rotate),
    sensitivity,
    schedule: schedule.split("\n").map((line) => line.trim()).filter(Boolean),
    threshold: threshold ? Number(threshold) : null,
    trial_hours: Number(trial),
  };
  // What was not touched stays in the file as it was typed.
  const changes = Object.entries(wanted).filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(camera[key]));
  changes.push(...Object.entries({ source, username, password }).filter(([, value]) => value));
  if (changes.length) await save("PATCH", "cameras", camera.name, Object.fromEntries(changes));
  camera = { ...camera, ...wanted };
  draft = { region: camera.region, masks: camera.masks };
  draw();
  for (const name of ["source", "username", "password"]) form.elements[name].value = "";
  return "Saved, and in force.";
});

$("calibrate").onclick = saying(async (form) => {
  const json = { camera: camera.name, per_day: fields(form).per_day };
  const { set, threshold, detail } = await read("setup/calibrate", { json, patience: PATIENCE });
  if (!set) throw new Error(`Nothing was set. ${detail}`);
  return `Its threshold is now ${threshold.toFixed(2)}. ${detail}`;
});

confirming($("remove-camera"), saying(async () => {
  await save("DELETE", "cameras", camera.name);
  closeEditor();
}));
$("close-editor").onclick = closeEditor;

(async function followLive() {
  const [image, , missing] = $("canvas").children;
  for (; ; await pause(500)) {
    if (!camera || document.hidden || $("setup").hidden) continue;
    await show(image, `picture?${new URLSearchParams({ camera: camera.name, side: 960 })}`);
    missing.hidden = Boolean(image.src);
  }
})();
