"""Timing contenders in turn, so that each meets the same machine."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Contender:
    name: str
    precision: str
    run: Callable[[], Iterable[int]]
    """Does the whole job once. At each decision it yields how many more frames were scored."""


@dataclass(frozen=True)
class Timing:
    name: str
    precision: str
    frames: int
    fps: float
    """The median of the rounds."""
    latency_ms: float
    """The median time from one decision to the next."""
    p99_latency_ms: float


def race(contenders: Sequence[Contender], rounds: int) -> list[Timing]:
    for contender in contenders:
        next(iter(contender.run()))  # The first call allocates and compiles.
    laps = [[_lap(contender) for contender in contenders] for _ in range(rounds)]
    timings = []
    for contender, own in zip(contenders, zip(*laps, strict=True), strict=True):
        waits = np.concatenate([seconds for _, seconds in own]) * 1000
        fps = np.median([frames / sum(seconds) for frames, seconds in own])
        figures = (round(float(value), 2) for value in (fps, *np.percentile(waits, [50, 99])))
        timings.append(Timing(contender.name, contender.precision, own[0][0], *figures))
    if len({timing.frames for timing in timings}) > 1:
        raise RuntimeError(f"The contenders did not score the same frames: {timings}")
    return timings


def _lap(contender: Contender) -> tuple[int, list[float]]:
    frames, moments = 0, [time.perf_counter()]
    for scored in contender.run():
        frames += scored
        moments.append(time.perf_counter())
    return frames, np.diff(moments).tolist()
