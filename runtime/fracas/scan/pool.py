"""Sharing recordings out among the cores. A long one is cut into stretches."""

import math
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from threading import Event, local

import numpy as np

from fracas.board import core_count
from fracas.inference.backends.base import Backend
from fracas.progress import progress_bar
from fracas.scan.discovery import discover_videos
from fracas.scan.trace import Reading, Trace
from fracas.video.files import seekable_seconds

SHORTEST_STRETCH_SECONDS = 30.0
# Smaller files are not worth opening twice to learn their length.
SMALLEST_CUT_BYTES = 2**20
_FILES_AHEAD = 64


def trace_all(
    paths: Sequence[Path], reading: Reading, backend: Backend
) -> Generator[tuple[Path, Trace], None, None]:
    """Files and folders. Results keep the order given."""
    files = discover_videos(paths).videos
    bar, abandoned, own = progress_bar(), Event(), local()
    task = bar.add_task("Scanning", total=len(files))

    def trace(path: Path, start: float, end: float, seconds: float, share: float) -> Trace:
        shown = 0.0

        def reached(time: float) -> None:
            nonlocal shown
            if abandoned.is_set():
                raise CancelledError
            if (done := min(time / seconds, share)) > shown + 0.001:
                bar.advance(task, done - shown)
                shown = done

        if not hasattr(own, "state"):
            own.state = backend.new_state()
        found = reading.trace(path, own.state, start, end, reached)
        bar.advance(task, share - shown)
        return found

    def begin(path: Path) -> list[Future[Trace]]:
        seconds, count = _plan(path) if reading.info.memory else (math.inf, 1)
        cuts = [0, *np.arange(1, count) * seconds / count, math.inf]
        return [pool.submit(trace, path, *span, seconds, 1 / count) for span in pairwise(cuts)]

    def finish(path: Path, parts: list[Future[Trace]]) -> tuple[Path, Trace]:
        whole = Trace.joined([part.result() for part in parts])
        if whole.error and len(parts) > 1:
            # Only one pass from the start can say how much of a damaged file is there.
            whole = pool.submit(trace, path, 0, math.inf, math.inf, 0).result()
        return path, whole

    with bar, ThreadPoolExecutor(core_count()) as pool:
        begun: deque[tuple[Path, list[Future[Trace]]]] = deque()
        try:
            for path in files:
                begun.append((path, begin(path)))
                if len(begun) > _FILES_AHEAD + core_count():
                    yield finish(*begun.popleft())
            while begun:
                yield finish(*begun.popleft())
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def _plan(path: Path) -> tuple[float, int]:
    """The file's length, if it is known, and the number of stretches."""
    seconds = seekable_seconds(path, SMALLEST_CUT_BYTES)
    if not seconds:
        return math.inf, 1
    # Several for each core, since still stretches finish sooner than busy ones.
    most = 4 * core_count() if seconds > 600 else core_count()
    return seconds, max(min(int(seconds // SHORTEST_STRETCH_SECONDS), most), 1)
