"""The real service under a load of live cameras: CPU, memory, dropped frames and frame age."""

import argparse
import json
import math
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from footage import write_camera
from fracas.config.settings import MAX_CAMERAS
from fracas.errors import FracasError
from fracas.inference.selection import sharing_engines
from fracas.video.picture import Size

MOST_DROPPED, OLDEST_FRAME_SECONDS = 0.01, 0.25
_SETTLE_SECONDS, _START_SECONDS = 5, 60
_FIRST_GUESS = 4

Samples = dict[tuple[str, str, str], float]
"""By name, camera and histogram bucket."""


@dataclass(frozen=True)
class Load:
    size: Size = (640, 360)
    fps: int = 15
    still: bool = False
    model: str = "default"
    backend: str = "auto"
    seconds: float = 12
    evidence: bool = True


@dataclass(frozen=True)
class Run:
    cameras: int
    source: str
    first_score_seconds: float
    cores_used: float
    megabytes: int
    growth_megabytes: int
    dropped: float
    p99_frame_age_under: float
    least_scored_fps: float
    most_scored_fps: float
    healthy: bool
    estimated_capacity: int | None

    @property
    def keeps_up(self) -> bool:
        prompt = self.p99_frame_age_under <= OLDEST_FRAME_SECONDS
        return self.healthy and prompt and self.dropped < MOST_DROPPED


@contextmanager
def service(
    load: Load, cameras: int, video: Path, **settings: object
) -> Iterator[tuple[str, float]]:
    """Yields its address at its first score, and the seconds that took."""
    folder = video.parent
    with ExitStack() as stack:
        source = stack.enter_context(_served(video)) if has_rtsp_server() else str(video)
        settings |= {
            "cameras": [{"name": f"camera {n}", "source": source} for n in range(cameras)],
            "model": load.model,
            "backend": load.backend,
            "listen": "127.0.0.1:0",
            "data": str(sharing_engines(folder)),
            "web": {"login": False},
            "evidence": {"record": load.evidence},
        }
        (config := folder / "fracas.yaml").write_text(json.dumps(settings))
        command = [sys.executable, "-m", "fracas", "run", "--config", str(config)]
        began, output = time.monotonic(), stack.enter_context((folder / "log").open("w"))
        process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        stack.callback(process.terminate)
        yield _first_score(process, folder / "log"), time.monotonic() - began


def measure(load: Load, cameras: int) -> Run:
    with TemporaryDirectory() as folder:
        video = Path(folder) / "camera.mp4"
        write_camera(video, load.size, load.fps, 2 * _START_SECONDS + load.seconds, load.still)
        with service(load, cameras, video) as (url, first):
            time.sleep(_SETTLE_SECONDS + cameras / 8)
            before, start = _scrape(url), time.monotonic()
            time.sleep(load.seconds)
            after, seconds = _scrape(url), time.monotonic() - start
    return _summed_up(before, after, seconds, cameras, first)


def most_cameras(load: Load) -> Iterator[Run]:
    """Runs that end with the most cameras kept up with, or with one camera that was not.

    The service's own estimate is tried, and lowered until it holds.
    """
    yield (run := measure(load, _FIRST_GUESS))
    count = min(max(run.estimated_capacity or 1, 1), MAX_CAMERAS)
    while count:
        yield (run := measure(load, count))
        count = 0 if run.keeps_up else int(0.85 * count)


def parse_size(text: str) -> Size:
    if not (match := re.fullmatch(r"(\d{2,4}) ?[xX*] ?(\d{2,4})", text)):
        raise argparse.ArgumentTypeError("write WIDTHxHEIGHT, such as 1280x720")
    return int(match[1]) // 2 * 2, int(match[2]) // 2 * 2


@cache
def has_rtsp_server() -> bool:
    """A Jetson's image has none. There the cameras are files, played in real time."""
    code = "import gi; gi.require_version('GstRtspServer', '1.0')"
    return not subprocess.run([sys.executable, "-c", code], capture_output=True).returncode


@contextmanager
def _served(video: Path) -> Iterator[str]:
    mounts = {"live": f'filesrc location="{video}" ! qtdemux ! h264parse ! rtph264pay name=pay0'}
    script = str(Path(__file__).with_name("rtsp_server.py"))
    command = [sys.executable, script, json.dumps([0, mounts, None])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield f"rtsp://127.0.0.1:{int(server.stdout.readline())}/live"
        finally:
            server.kill()


def _first_score(process: subprocess.Popen, log: Path) -> str:
    """Waits for it, and returns the service's address."""
    deadline = math.inf
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.05)
        if found := re.search(r"console is at (\S+)\n", log.read_text()):
            deadline = min(deadline, time.monotonic() + _START_SECONDS)
            if _total(_scrape(found[1]), "fracas_frames_scored_total"):
                return found[1]
    raise FracasError(f"The service gave no score. It said:\n{log.read_text()[-2000:]}")


def _scrape(url: str) -> Samples:
    with build_opener(ProxyHandler({})).open(f"{url}/metrics", timeout=_START_SECONDS) as response:
        families = text_string_to_metric_families(response.read().decode())
    return {
        (sample.name, sample.labels.get("camera", ""), sample.labels.get("le", "")): sample.value
        for family in families
        for sample in family.samples
    }


def _total(samples: Samples, name: str, bucket: str = "") -> float:
    return sum(value for key, value in samples.items() if (key[0], key[2]) == (name, bucket))


def _summed_up(before: Samples, after: Samples, seconds: float, cameras: int, first: float) -> Run:
    def rise(name: str, bucket: str = "") -> float:
        return _total(after, name, bucket) - _total(before, name, bucket)

    scored, age = "fracas_frames_scored_total", "fracas_frame_age_seconds_bucket"
    rates = [(after[key] - before[key]) / seconds for key in after if key[0] == scored]
    buckets = {key[2] for key in after if key[0] == age}
    dropped, memory = rise("fracas_frames_dropped_total"), "process_resident_memory_bytes"
    troubles = _total(after, "fracas_overloaded") + rise("fracas_reconnects_total")
    capacity = _total(after, "fracas_capacity_cameras")
    return Run(
        cameras,
        "rtsp" if has_rtsp_server() else "file",
        round(first, 2),
        round(rise("process_cpu_seconds_total") / seconds, 3),
        round(_total(after, memory) / 1e6),
        round(rise(memory) / 1e6),
        round(dropped / max(dropped + rise(scored), 1), 4),
        min(float(le) for le in buckets if rise(age, le) >= 0.99 * rise(age, "+Inf")),
        round(min(rates), 1),
        round(max(rates), 1),
        not troubles and _total(after, "fracas_camera_watched") == cameras,
        None if math.isnan(capacity) else int(capacity),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cameras", type=int, nargs="+", help="how many; one run for each")
    parser.add_argument("--size", type=parse_size, default=Load.size, metavar="WxH")
    parser.add_argument("--fps", type=int, default=Load.fps)
    parser.add_argument("--still", action="store_true", help="nothing moves but the noise")
    parser.add_argument("--model", default=Load.model)
    parser.add_argument("--backend", default=Load.backend)
    parser.add_argument("--seconds", type=float, default=Load.seconds)
    parser.add_argument("--no-evidence", dest="evidence", action="store_false")
    options = vars(parser.parse_args())
    for count in options.pop("cameras"):
        print(json.dumps(asdict(measure(Load(**options), count))), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (FracasError, OSError) as error:
        sys.exit(f"live.py: {error}")
