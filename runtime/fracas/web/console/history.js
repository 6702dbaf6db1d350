// Finding past incidents.

import { $, acting, listed, read, site } from "./common.js";

const PAGE = 40;
let oldest = null;
let asked = null;

/** The moment at which the site's clocks show this time, wherever the browser is. */
function atSite(text) {
  const shown = Date.parse(`${text}Z`);
  const onSiteClock = (ms) => Date.parse(`${new Date(ms).toLocaleString("sv", { timeZone: site.timeZone }).replace(" ", "T")}Z`);
  const guess = 2 * shown - onSiteClock(shown);
  return new Date(guess + shown - onSiteClock(guess)).toISOString();
}

function filters() {
  const { camera, show, since, until } = Object.fromEntries(new FormData($("filter")));
  const chosen = { camera, [show === "blind" ? "kind" : "verdict"]: show, since: since && atSite(since), until: until && atSite(until) };
  return new URLSearchParams(Object.entries(chosen).filter(([, value]) => value));
}

async function load(more) {
  const query = (asked = filters());
  $("csv").href = `api/incidents.csv?${query}`;
  const records = await read(`incidents?${query}&limit=${PAGE}${more ? `&before=${oldest}` : ""}`);
  if (query !== asked) return;
  $("found")[more ? "append" : "replaceChildren"](...records.map((record) => listed(record, true)));
  oldest = records.at(-1)?.number;
  $("older").hidden = records.length < PAGE;
  $("nothing").hidden = $("found").children.length > 0;
}

export const openHistory = acting(() => load(false));
$("filter").onchange = $("filter").onsubmit = openHistory;
$("older").onclick = acting(() => load(true));
