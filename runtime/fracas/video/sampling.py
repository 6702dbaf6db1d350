"""Choosing frames by timestamp, so that every frame rate gives the same decisions."""

import math
from dataclasses import dataclass

import numpy as np

from fracas.video.picture import Size

MAX_GAP_SECONDS = 0.35
TOO_FEW_FRAMES = "fewer than 3 frames a second arrive, too few to show a fight"

# A frame up to this share of a step early counts as on time. No common frame rate puts frames
# on this edge, as 20 FPS would on one half.
_EARLY = 0.45
# Some recorders stamp single frames hours off. A leap this long counts once a second frame agrees.
_LEAP_SECONDS = 5.0


@dataclass(frozen=True)
class Tick:
    """The place of a chosen frame in its stream."""

    time: float
    steps: int
    """Model steps that the frame stands for: over 1 bridges a gap, 0 starts afresh."""

    @property
    def fresh(self) -> bool:
        return self.steps == 0


@dataclass(frozen=True)
class Frame:
    """A chosen frame: its bytes are what the model's view shows of the picture."""

    tick: Tick
    pixels: np.ndarray
    detail: np.ndarray | None = None
    """The same view in grey at a higher resolution, if a verifier needs it."""


class Sampler:
    """Picks one frame for each step of the analysis rate."""

    def __init__(self, rate: float, origin: float | None = None) -> None:
        """Steps count from `origin`, or else from the first frame, until there is a gap."""
        self._rate, self._first_origin = rate, origin
        self._size: Size | None = None
        self._origin = self._latest = 0.0
        self._step = 0
        self._leapt_to = math.inf

    def offer(self, time: float, size: Size) -> Tick | None:
        """Say where the frame at `time` belongs, or None if it is not needed."""
        leapt_to, self._leapt_to = self._leapt_to, math.inf
        leap = min(abs(time - self._latest), abs(time - leapt_to))
        if size == self._size and leap > _LEAP_SECONDS:
            self._leapt_to = time
            return None
        if size != self._size or abs(time - self._latest) > MAX_GAP_SECONDS:
            self._origin = time if self._first_origin is None else self._first_origin
            self._size, self._latest, self._step = size, time, self._step_at(time)
            self._first_origin = None
            return Tick(time, steps=0)
        self._latest = max(self._latest, time)
        step = self._step_at(time)
        if step <= self._step:
            return None
        steps, self._step = step - self._step, step
        return Tick(time, steps)

    def _step_at(self, time: float) -> int:
        return math.floor((time - self._origin) * self._rate + _EARLY)
