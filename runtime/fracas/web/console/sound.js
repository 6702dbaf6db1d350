// The alarm's sounds. Each is a looping buffer, since timers stall in a hidden tab.

import { $ } from "./common.js";

// Pitch in Hz (0 for silence), and seconds.
const TUNES = {
  fight: [[960, 0.25], [720, 0.25]],
  blind: [[520, 0.2], [0, 0.1], [520, 0.2], [0, 2.5]],
  lost: [[330, 0.6], [0, 4.4]],
};
const context = new AudioContext();
let playing = null;
let source = null;

function tune(name) {
  const rate = context.sampleRate;
  const samples = TUNES[name].flatMap(([pitch, seconds]) =>
    Array.from({ length: seconds * rate }, (_, at) => 0.5 * Math.tanh(3 * Math.sin((2 * Math.PI * pitch * at) / rate))),
  );
  const buffer = context.createBuffer(1, samples.length, rate);
  buffer.copyToChannel(Float32Array.from(samples), 0);
  return buffer;
}

function start(name, loop) {
  const node = new AudioBufferSourceNode(context, { buffer: tune(name), loop });
  node.connect(context.destination);
  node.start();
  return node;
}

export function sound(name) {
  $("blocked").hidden = context.state === "running";
  if (name === playing) return;
  source?.stop();
  playing = document.body.dataset.sound = name;
  source = name ? start(name, true) : null;
}

export const testSound = () => start("fight", false);

context.onstatechange = () => sound(playing);
for (const gesture of ["click", "keydown", "touchend"]) addEventListener(gesture, () => context.resume());
