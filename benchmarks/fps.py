"""Frames a second for each model, beside the stock ways to run the same weights.

Every contender gets one thread, in this one process. The method is in docs/speed.md.
"""

import argparse
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

import baselines
import comparison
import live
import product
from fracas.board import Board
from fracas.errors import FracasError
from fracas.inference.inputs import InputMaker, Inputs
from fracas.inference.model import DEFAULT_VERIFIER, SHIPPED, ModelInfo, load_model
from fracas.inference.selection import fastest_backend, installed_backends, open_backend
from fracas.progress import start_logging
from fracas.video import drawn
from fracas.video.files import read_frames
from results import PAPERS, Case, table
from timing import race


@dataclass(frozen=True)
class Effort:
    model_frames: int
    model_rounds: int
    video_frames: int
    video_rounds: int
    backends_weighed: int | None
    """How many get their memory measured, which takes a process each."""


QUICK, FULL = Effort(32, 3, 64, 1, 1), Effort(64, 11, 320, 5, None)
MODELS = sorted(path.stem for path in SHIPPED.glob("*.onnx") if path.stem != DEFAULT_VERIFIER)
_SENSOR_NOISE = 3


def measure(name: str, video: Path, effort: Effort) -> Iterator[Case]:
    model = load_model(name)
    info, chosen = model.info, fastest_backend(model.info)
    names = sorted(installed_backends(), key=lambda other: other != chosen)
    weights = hashlib.sha256(model.graph).hexdigest()[:12]
    steps = list(islice(_inputs(video, info), effort.model_frames))
    with ExitStack() as stack:
        backends = [stack.enter_context(closing(open_backend(model, other))) for other in names]
        count = len(backends)
        # Only the papers' networks have a stock form that differs from ours.
        stocks = baselines.stock_runtimes(name) if name in PAPERS else []

        ours = [product.model_only(backend, steps) for backend in backends]
        theirs = [baselines.model_only(stock, steps, info.window) for stock in stocks]
        timings = race(ours + theirs, effort.model_rounds)
        yield Case(f"{name}/model", timings[:count], timings[count:], {}, weights, Board().clocks())

        ours = [product.pipeline(backend, info, video) for backend in backends]
        theirs = [baselines.pipeline(stock, info, video) for stock in stocks[:1]]
        timings = race(ours + theirs, effort.video_rounds)
        clocks = Board().clocks()
    memory = {
        other.value: product.peak_megabytes(name, other.value, video)
        for other in names[: effort.backends_weighed]
    }
    yield Case(f"{name}/pipeline", timings[:count], timings[count:], memory, weights, clocks)


def _inputs(video: Path, info: ModelInfo) -> Iterator[Inputs]:
    maker = InputMaker(info.inputs, info.flow)
    for frame in read_frames(video, info.view, info.rate):
        yield maker.make(frame.pixels, None if frame.tick.fresh else 1 / info.rate)


def count_cameras(load: live.Load, as_json: bool) -> None:
    for run in live.most_cameras(load):
        verdict = "keeps up" if run.keeps_up else "falls behind"
        print(f"With {run.cameras} it {verdict}, on {run.cores_used:.2f} cores.", file=sys.stderr)
    carried, (width, height) = run.cameras * run.keeps_up, load.size
    if as_json:
        print(json.dumps({"case": f"{load.model}/cameras", **asdict(run), "cameras": carried}))
    else:
        print(
            f"This box carries {carried} cameras of {width}x{height} at {load.fps} FPS, "
            f"with {load.model} and every scene busy."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="end within a minute")
    parser.add_argument("--json", action="store_true", help="print one JSON object a case")
    parser.add_argument(
        "--model", action="append", choices=["default", *MODELS], help="only this one"
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the results, as JSON")
    parser.add_argument("--compare", type=Path, nargs="+", metavar="FILE", help="saved results")
    parser.add_argument("--chart", type=Path, default=Path("fps.png"), help="for --compare")
    parser.add_argument(
        "--cameras", type=live.parse_size, metavar="WxH", help="how many of this size fit here?"
    )
    parser.add_argument(
        "--fps", type=int, choices=range(5, 61), default=15, metavar="N", help="of those cameras"
    )
    options = parser.parse_args()
    if options.cameras:
        for name in options.model or ["default"]:
            count_cameras(live.Load(options.cameras, options.fps, model=name), options.json)
        return
    if options.compare:
        comparison.show([comparison.load(path) for path in options.compare], options.chart)
        return
    effort, cases = QUICK if options.quick else FULL, []
    with TemporaryDirectory() as folder:
        video = Path(folder) / "scene.mp4"
        # Ends between two steps, so that it holds a whole number of windows at 10 Hz.
        drawn.write_scene(video, end=effort.video_frames / 10 - 0.05, noise=_SENSOR_NOISE)
        for name in options.model or MODELS:
            print(f"Measuring {name}...", file=sys.stderr)
            for case in measure(name, video, effort):
                cases.append(case)
                if options.json:
                    print(json.dumps(case.summary()), flush=True)
    if options.save:
        comparison.save(options.save, cases, options.quick)
    if not options.json:
        Console().print(table(cases))


if __name__ == "__main__":
    start_logging()
    try:
        main()
    except (FracasError, OSError) as error:
        sys.exit(f"fps.py: {error}")
