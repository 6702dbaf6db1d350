// The page that a phone alert links to. Its key opens this one incident, with no login.

import { $, acting, handling, read, show, title, when } from "./common.js";

const [id, key] = location.hash.slice(1).split("/");
const path = `incidents/${encodeURIComponent(id)}`;
const headers = { Authorization: `Bearer ${key}` };

function display(record) {
  $("title").textContent = title(record);
  $("detail").textContent = `${when(record.started)}. ${handling(record)}.`;
  $("acknowledge").hidden = Boolean(record.acknowledged);
  for (const [name, file, there] of [["still", "snapshot.jpg", record.snapshot], ["clip", "clip.mp4", record.clip === "ready"]]) {
    if (there && $(name).hidden) show($(name), `${path}/${file}`, { headers, patience: 120000 });
    $(name).hidden = !there;
  }
}

const refresh = acting(async () => {
  const record = await read(path, { headers }).catch((error) => {
    throw error.status === 401 ? new Error("This link has expired. Open the console.") : error;
  });
  display(record);
  if (!record.acknowledged || record.clip === "recording") setTimeout(refresh, 2000);
});

$("console").hash = `incident/${id}`;
$("acknowledge").onclick = acting(async () => display(await read(`${path}/acknowledge`, { method: "POST", headers })));
addEventListener("hashchange", () => location.reload());
refresh();
