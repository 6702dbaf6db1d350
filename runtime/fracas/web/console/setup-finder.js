// Adding cameras: by address, by ONVIF, or as a recorder's channels.

import { $, acting, confirming, fill, make, read, session } from "./common.js";
import { PATIENCE, createRotationField, fields, save, saying } from "./setup-forms.js";

const LOOKERS = 2;
const adding = $("add-camera");
let settings = null;
$("streams").before(createRotationField());

async function ask(what, json) {
  const { generation } = session;
  const response = await read(`setup/${what}`, { json, patience: PATIENCE });
  if (generation !== session.generation) throw new Error("The session has ended.");
  return response;
}

const pictureIn = (image, { jpeg }) => (image.src = `data:image/jpeg;base64,${jpeg}`);

function place() {
  const { name, ...given } = fields(adding);
  return given;
}

function offerStreams(streams) {
  const label = ({ name, codec, width, height }, at) => `${name}: ${width}x${height}, ${codec}${at ? "" : " (recommended)"}`;
  adding.elements.profile.replaceChildren(...streams.map((stream, at) => new Option(label(stream, at), stream.profile)));
  $("streams").hidden = !streams.length;
  $("preview").hidden = true;
}

adding.elements.source.oninput = () => offerStreams([]);

$("search").onsubmit = saying(async (form) => {
  const devices = await ask("discover", { interface: fields(form).interface || null });
  fill($("devices"), devices, ({ name, address }) => {
    const onclick = () => {
      [adding.elements.name.value, adding.elements.source.value] = [name, address];
      offerStreams([]);
      adding.elements.username.focus();
      adding.querySelector("output").value = "Type its login, and press List ONVIF streams.";
    };
    return make("button", { type: "button", onclick }, `${name} at ${address}`);
  });
  if (!devices.length) throw new Error("No camera answered. Turn ONVIF on in the camera, or add it by address.");
  return "Choose one:";
});

$("list-streams").onclick = saying(async () => {
  const { source } = adding.elements;
  if (!source.value.includes("://")) source.value = `http://${source.value.trim()}`;
  offerStreams(await ask("streams", place()));
  return "Choose a stream.";
});

$("look").onclick = saying(async () => {
  $("preview").hidden = true;
  const seen = await ask("look", place());
  pictureIn($("preview"), seen);
  $("preview").hidden = false;
  return seen.detail;
});

adding.onsubmit = saying(async (form) => {
  await save("POST", "cameras", null, [fields(form)]);
  form.reset();
  offerStreams([]);
  return "Added. The list above says when it is watched.";
});

export function showRecorders(latest) {
  settings = latest;
  fill($("recorders"), settings.recorders, ({ name, make: maker, host }) => {
    const remove = confirming(make("button", {}, "Remove"), acting(() => save("DELETE", "recorders", name)));
    return make("li", {}, make("div", {}, remove, make("b", {}, name), `${maker}, ${host}`));
  });
  fill($("channels").elements.recorder, settings.recorders, ({ name }) => new Option(name));
  $("channels").hidden = !settings.recorders.length;
}

$("add-recorder").onsubmit = saying(async (form) => {
  const entry = fields(form);
  if (settings.recorders.some(({ name }) => name === entry.name)) await save("PATCH", "recorders", entry.name, entry);
  else await save("POST", "recorders", null, [entry]);
  form.reset();
  $("channels").elements.recorder.value = entry.name;
  return "Saved. Now show its channels.";
});

$("channels").elements.recorder.onchange = () => $("channel-tiles").replaceChildren();

$("show-channels").onclick = saying(async (form) => {
  const { recorder, count } = fields(form);
  const tiles = Array.from({ length: Math.min(count, 256) }, (_, at) => {
    const channel = at + 1;
    const taken = settings.cameras.find((camera) => camera.recorder === recorder && camera.channel === channel);
    const box = make("input", { type: "checkbox", value: channel, disabled: Boolean(taken) });
    const name = make("input", { value: taken?.name ?? `${recorder} ${channel}`, disabled: Boolean(taken), ariaLabel: `Name of channel ${channel}` });
    const tick = make("label", { className: "tick" }, box, `Channel ${channel}`);
    return make("figure", { box, cameraName: name, channel }, make("img", { alt: "" }), tick, name, make("small"));
  });
  $("channel-tiles").replaceChildren(...tiles);
  const waiting = [...tiles];
  const looker = async () => {
    for (let tile; (tile = waiting.shift()); ) {
      const seen = await ask("look", { recorder, channel: tile.channel }).catch((error) => ({ detail: error.message }));
      if (seen.jpeg) pictureIn(tile.firstChild, seen);
      tile.lastChild.textContent = seen.detail;
    }
  };
  await Promise.all(Array.from({ length: LOOKERS }, looker));
  return "Tick the ones to watch.";
});

$("channels").onsubmit = saying(async (form) => {
  const { recorder } = fields(form);
  const ticked = [...$("channel-tiles").children].filter(({ box }) => box.checked);
  if (!ticked.length) throw new Error("Show the channels, and tick some.");
  await save("POST", "cameras", null, ticked.map(({ cameraName, channel }) => ({ name: cameraName.value, recorder, channel })));
  $("channel-tiles").replaceChildren();
  return `Added ${ticked.length}.`;
});
