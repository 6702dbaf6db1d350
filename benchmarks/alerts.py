"""The time from a deciding frame's arrival to the alert, on the console's stream and a webhook."""

import argparse
import base64
import json
import secrets
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import httpx
import numpy as np

import live
from footage import write_camera

_FIGHT_EVERY_SECONDS = 10


def measure(cameras: int, seconds: float) -> dict[str, object]:
    arrived: dict[str, float] = {}
    hook: dict[str, float] = {}
    console: dict[str, float] = {}

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            event = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if event["type"] == "incident.started":
                hook[event["data"]["id"]] = time.time()
                decided = datetime.fromisoformat(event["timestamp"]).timestamp()
                arrived[event["data"]["id"]] = decided - event["data"]["frame_age"]
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            """Quiet."""

    # The first stage alone, so that the time is that of the alert's path and not of verification.
    load = live.Load(model="motion")
    with TemporaryDirectory() as folder, ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        video = Path(folder) / "camera.mp4"
        write_camera(video, load.size, load.fps, seconds + 60, every=_FIGHT_EVERY_SECONDS)
        secret = base64.b64encode(secrets.token_bytes(32)).decode()
        webhook = {
            "name": "hook",
            "url": f"http://127.0.0.1:{server.server_port}",
            "secret": secret,
        }
        with (
            live.service(load, cameras, video, destinations=[webhook]) as (url, _),
            httpx.stream("GET", f"{url}/api/stream", trust_env=False) as stream,
        ):
            until = time.monotonic() + seconds
            for line in filter(None, stream.iter_lines()):
                for record in json.loads(line.removeprefix("data: "))["waiting"]:
                    console.setdefault(record["id"], time.time())
                if time.monotonic() > until:
                    break
    both = hook.keys() & console.keys()
    result: dict[str, object] = {"cameras": cameras, "incidents": len(both)}
    for name, heard in (("console", console), ("webhook", hook)):
        delays = [1000 * (heard[incident] - arrived[incident]) for incident in both]
        result[f"{name}_ms_p50_p99"] = np.percentile(delays, [50, 99]).round().tolist()
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=16, help="all fight at the same moment")
    parser.add_argument("--seconds", type=float, default=70)
    print(json.dumps(measure(**vars(parser.parse_args()))))
