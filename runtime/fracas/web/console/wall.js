// The live cameras.

import { $, SILENCES, fill, listed, make, pause, show } from "./common.js";

const PAGE = 16;
// Browsers allow six connections to a host, and alerts must always find one free.
const LOADERS = 2;
const PICTURES_A_SECOND = 24;
let page = 0;
let state = null;

function tile(name) {
  const caption = make("figcaption", {}, make("b", { title: name }, name), make("meter", { ariaLabel: "Score" }), make("output"));
  return make("figure", { className: "tile", camera: name }, make("img", { alt: "" }), make("div", { className: "status" }), caption);
}

function status(camera) {
  const quiet = camera.silenced && `NOT ALERTING: ${SILENCES[camera.silenced]}.`;
  const problem = camera.state !== "watching" && `${camera.state.toUpperCase()}: ${camera.problem ?? "the video is over."}`;
  const voided = camera.calibration === "void" && "Its calibration is void.";
  return [camera.in_incident && "FIGHT", problem, quiet, voided].filter(Boolean).join(" ");
}

export function showWall(latest = state) {
  state = latest;
  const sought = $("find").value.trim().toLowerCase();
  const found = state.cameras.filter((camera) => camera.name.toLowerCase().includes(sought) && (!$("troubled").checked || status(camera)));
  const pages = Math.ceil(found.length / PAGE) || 1;
  page = (page + pages) % pages;
  $("pages").hidden = state.cameras.length <= PAGE && found.length === state.cameras.length;
  $("page").value = `${found.length} cameras, page ${page + 1} of ${pages}`;
  const cameras = found.slice(page * PAGE, (page + 1) * PAGE);
  const columns = Math.ceil(Math.sqrt(cameras.length)) || 1;
  $("tiles").style.setProperty("--columns", columns);
  $("tiles").style.setProperty("--shape", columns / (Math.ceil(cameras.length / columns) || 1));
  fill($("tiles"), cameras.map((camera) => camera.name), tile);
  cameras.forEach((camera, index) => {
    const figure = $("tiles").children[index];
    const text = (figure.querySelector(".status").textContent = status(camera));
    figure.className = `tile ${camera.in_incident ? "fight" : text ? "trouble" : ""}`;
    Object.assign(figure.querySelector("meter"), { value: camera.score ?? 0, low: camera.threshold * 0.8, high: camera.threshold, optimum: 0 });
    figure.querySelector("output").value = camera.score?.toFixed(2) ?? "";
  });
  fill($("latest"), state.latest, (record) => listed(record));
}

const turnTo = (wanted) => ((page = wanted), showWall());
$("find").oninput = $("troubled").onchange = () => turnTo(0);
$("previous").onclick = () => turnTo(page - 1);
$("next").onclick = () => turnTo(page + 1);

let turn = 0;
async function loadPictures() {
  for (;;) {
    const tiles = $("tiles").children;
    const watching = !document.hidden && !$("wall").hidden && !$("app").inert && !$("app").hidden;
    const figure = watching && tiles[turn++ % tiles.length];
    const rest = pause((1000 * LOADERS) / Math.min(PICTURES_A_SECOND, 8 * tiles.length || 4));
    if (figure) {
      const side = Math.min(Math.max(Math.round(figure.clientWidth), 160), 1280);
      await show(figure.firstChild, `picture?${new URLSearchParams({ camera: figure.camera, side })}`, { patience: 3000 });
    }
    await rest;
  }
}
for (let loader = 0; loader < LOADERS; loader++) loadPictures();
