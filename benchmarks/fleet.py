"""Hundreds of simulated boxes against the real broker and fleet console, timed in Chromium.

Each box has the real link, ledger and store, and its own TLS connection. It has no video.
"""

import argparse
import json
import multiprocessing
import random
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime, timezone
from multiprocessing.synchronize import Event as Flag
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import httpx
import numpy as np
from playwright.sync_api import sync_playwright

from broker import CONSOLE, Broker, free_port, wait_until_listening
from fracas.config.fleet import FleetBroker
from fracas.evidence.record import Record, ReviewEntry
from fracas.evidence.store import Store
from fracas.fleet.link import Link
from fracas.service.crew import Crew
from fracas.service.events import new_id
from fracas.storage.repository import Ledger
from fracas.storage.writer import Writer

CAMERAS = 8
# Paho waits with select(), which cannot take descriptors past 1024.
_BOXES_A_PROCESS = 125
_TIMING = """
window.delays = {};
const { set } = Object.getOwnPropertyDescriptor(EventSource.prototype, "onmessage");
Object.defineProperty(EventSource.prototype, "onmessage", { set(show) {
  set.call(this, (message) => {
    show(message);
    const { waiting } = JSON.parse(message.data);
    for (const { id, started } of waiting) delays[id] ??= Date.now() - Date.parse(started);
    const newest = waiting[0]?.number;
    if (waiting.length > 5) fetch(`api/acknowledge-all?through=${newest}`, { method: "POST" });
  });
} });
"""


class SimulatedBox:
    def __init__(self, data: Path) -> None:
        store, self.crew = Store(data), Crew()
        self.ledger = Ledger(store, Writer(store))
        self.crew.start("store", self.ledger.writer.run)

    def overview(self) -> dict[str, Any]:
        return {"box": "simulated", "problems": [], "mutes": []}

    def cameras(self) -> list[dict[str, Any]]:
        usual = {"state": "watching", "threshold": 0.87, "calibration": "none"}
        usual |= {"problem": None, "silenced": None, "in_incident": False}
        return [usual | {"name": f"camera {n}", "score": random.random()} for n in range(CAMERAS)]

    def picture(self, _camera: str, _side: int) -> None:
        """It has no video."""

    def merge_reviews(self, record: Record, entries: list[ReviewEntry]) -> Record:
        return self.ledger.add_entries(record, entries)

    def fight(self) -> None:
        now = datetime.now(timezone.utc)
        about = {"id": new_id(), "kind": "fight", "box": "", "camera": "camera 0", "score": 0.9}
        self.ledger.create(**about, started=now, ended=now)


def simulate(
    folder: Path, logins: list[dict[str, str]], fights: int, seconds: float, go: Flag
) -> None:
    boxes = [SimulatedBox(folder / login["username"]) for login in logins]
    with ExitStack() as stack:
        for box, login in zip(boxes, logins, strict=True):
            stack.enter_context(Link(cast(Any, box), FleetBroker.model_validate(login)).open())
        go.wait()
        began, dice = time.monotonic(), random.Random(logins[0]["username"])
        for moment in sorted(dice.uniform(0, seconds) for _ in range(fights)):
            time.sleep(max(began + moment - time.monotonic(), 0))
            dice.choice(boxes).fight()
        time.sleep(3600)


def measure(boxes: int, seconds: float, rate: float, screenshot: Path | None) -> dict[str, Any]:
    names, port = [f"box-{number:03}" for number in range(boxes)], free_port()
    groups = [names[at : at + _BOXES_A_PROCESS] for at in range(0, boxes, _BOXES_A_PROCESS)]
    each, spawning = round(rate * seconds / len(groups)), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        broker, go = stack.enter_context(Broker(folder, names)), spawning.Event()
        settings = {"broker": broker.login(CONSOLE), "data": "fleet", "web": {"login": False}}
        (config := folder / "fleet.yaml").write_text(json.dumps(settings))
        options = ["--config", str(config), "--listen", f"127.0.0.1:{port}"]
        console = stack.enter_context(
            subprocess.Popen([sys.executable, "-m", "fracas", "fleet", *options])
        )
        stack.callback(console.terminate)
        for group in groups:
            arguments = folder, [broker.login(name) for name in group], each, seconds, go
            (process := spawning.Process(target=simulate, args=arguments)).start()
            stack.callback(process.join)
            stack.callback(process.kill)
        wait_until_listening(port)
        api = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
        deadline = time.monotonic() + 120
        while len(api.get("/api/cameras").json()) < CAMERAS * boxes:
            if time.monotonic() > deadline:
                sys.exit("Not every box connected. Is `ulimit -n` above their number?")
            time.sleep(1)
        browser = stack.enter_context(sync_playwright()).chromium
        page = browser.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_init_script(_TIMING)
        page.goto(str(api.base_url))
        page.wait_for_timeout(5000)
        if screenshot:
            page.screenshot(path=screenshot)
        before = _usage(api)
        go.set()
        page.wait_for_timeout(1000 * (seconds + 5))
        delays, after = list(page.evaluate("delays").values()), _usage(api)
        return {
            "boxes": boxes,
            "cameras": len(api.get("/api/cameras").json()),
            "incidents": each * len(groups),
            "shown": len(delays),
            **{f"p{rank}_ms": round(np.percentile(delays, rank)) for rank in (50, 99, 100)},
            "silent_boxes": len(api.get("/api/incidents?kind=blind").json()),
            "console_cores": round((after[0] - before[0]) / (seconds + 5), 2),
            "console_megabytes": round(after[1] / 1e6),
        }


def _usage(api: httpx.Client) -> tuple[float, float]:
    values = dict(line.rsplit(" ", 1) for line in api.get("/metrics").text.splitlines())
    return float(values["process_cpu_seconds_total"]), float(
        values["process_resident_memory_bytes"]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rate", type=float, default=10, help="incidents a second, in all")
    parser.add_argument("--screenshot", type=Path, help="saves the console's wall")
    print(json.dumps(measure(**vars(parser.parse_args()))))
