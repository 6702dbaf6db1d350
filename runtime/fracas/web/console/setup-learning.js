// Teaching the verifier one camera's false alarms: preview, apply and undo.

import { call, make, read } from "./common.js";
import { PATIENCE, saying } from "./setup-forms.js";

/** Returns the buttons, and a function that withdraws a preview when another camera is opened. */
export function createLearningControls(getCameraName) {
  const createButton = (id, label) => make("button", { type: "button", id }, label);
  const previewButton = createButton("learn-preview", "Learn from verdicts…");
  const applyButton = createButton("learn-apply", "Apply this change");
  const undoButton = createButton("learn-undo", "Undo last learning");
  const resetPreview = () => (applyButton.hidden = true);

  async function requestFit(apply) {
    resetPreview();
    const json = { camera: getCameraName(), apply };
    const { outcome, detail } = await read("setup/learn", { json, patience: PATIENCE });
    if (outcome !== "improved") throw new Error(`Nothing was changed. ${detail}`);
    return detail;
  }

  previewButton.onclick = saying(async () => {
    const detail = await requestFit(false);
    applyButton.hidden = false;
    return `Nothing is changed yet. ${detail}`;
  });
  applyButton.onclick = saying(async () => `The change is in force. ${await requestFit(true)}`);
  undoButton.onclick = saying(async () => {
    resetPreview();
    await call("setup/learn/undo", { json: { camera: getCameraName() } });
    return "The last learning is undone.";
  });

  resetPreview();
  return { element: make("p", { className: "row wide" }, previewButton, applyButton, undoButton), resetPreview };
}
