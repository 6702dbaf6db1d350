"""One stream's frames in, its scores out. `run` and `scan` share these rules."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from fracas.errors import ModelError
from fracas.inference.backends.base import State
from fracas.inference.inputs import InputMaker, Inputs
from fracas.inference.model import SCORE, WHERE, ModelInfo
from fracas.inference.stillness import Stillness
from fracas.video.sampling import Frame


@dataclass(frozen=True)
class StageScores:
    """The parts of a two-stage score."""

    first_stage: float
    is_verified: bool
    verifier: float | None = None
    features: np.ndarray | None = None

    def to_dict(self) -> dict[str, float | bool | None]:
        """Return the keys that events and `scan --json` report."""
        return {
            "first_stage_score": round(self.first_stage, 4),
            "verifier_score": None if self.verifier is None else round(self.verifier, 4),
            "verified": self.is_verified,
        }


@dataclass(frozen=True)
class Score:
    time: float
    """The stream's time for the picture that this is about, which trails the newest frame."""
    value: float
    where: np.ndarray
    """A coarse map of the picture, rows x columns, highest where the score arose."""
    complete: bool
    """The whole window was real video. Before that, a low score does not prove calm."""
    stages: StageScores | None = None
    """None for a model without a verifier."""


class Scorer:
    """While a scene is still, the last score stands and frames are only kept.

    When it stirs, as many of them as the model remembers are scored first. From there on the
    scores are those that it would have given without resting.
    """

    def __init__(self, info: ModelInfo, state: State, skip_still: bool = True) -> None:
        self.frames_modelled = 0
        self._info = info
        self._state = state
        self._maker = InputMaker(info.inputs, info.flow)
        self._memory = info.memory if skip_still else None
        self._stillness = Stillness()
        self._skipped: deque[Frame] = deque(maxlen=(self._memory or 0) + 1)
        self._last: Frame | None = None
        self._began = 0.0
        self._steps = 0

    def score(self, frame: Frame, late: bool = False) -> list[Score]:
        """One score for each step that the frame stands for. A `late` one takes a short cut."""
        if frame.tick.fresh or self._last is None:
            return [self._start(frame)]
        if self._memory:
            self._stillness.see(frame.pixels, frame.tick.steps)
            if self._stillness.steps > self._memory:
                self._skipped.append(frame)
                return [replace(self._latest, time=self._seen(at)) for at in self._times(frame)]
        if late and self._skipped and self._info.inputs == ("change",):
            self._pass_over_the_stillness()
        while self._skipped:
            self._advance(self._skipped.popleft(), self._last)
        return self._advance(frame, self._last)

    def flush(self) -> list[Score]:
        """At a file's end, hold its last frame until the model has seen all before it."""
        last, self._last = self._last, None
        if last is None or self._skipped:
            return []
        still = self._maker.make(last.pixels, None)
        return [
            self._step(still, last.tick.time + late / self._info.rate)
            for late in range(1, self._info.lag + 1)
        ]

    def _start(self, frame: Frame) -> Score:
        """Fill the state as if this frame had always been there."""
        self._state.reset()
        self._skipped.clear()
        self._stillness = Stillness()
        self._last, self._began, self._steps = frame, frame.tick.time, 0
        still = self._maker.make(frame.pixels, None)
        for _ in range(self._info.settle - 1):
            self._state.step(still)
        return self._step(still, frame.tick.time)

    def _pass_over_the_stillness(self) -> None:
        """To a model that sees only changes, one still stretch is much like another.

        Without this, lights that wake many cameras at once would overload the box.
        """
        while len(self._skipped) > self._stillness.stirring:
            self._last = self._skipped.popleft()
            self._maker.make(self._last.pixels, None)

    def _advance(self, frame: Frame, last: Frame) -> list[Score]:
        self._last = frame
        self.frames_modelled += 1
        inputs = self._maker.make(frame.pixels, frame.tick.time - last.tick.time)
        return [self._step(inputs, time) for time in self._times(frame)]

    def _times(self, frame: Frame) -> list[float]:
        tick = frame.tick
        return [tick.time - early / self._info.rate for early in reversed(range(tick.steps))]

    def _seen(self, time: float) -> float:
        return max(time - self._info.lag / self._info.rate, self._began)

    def _step(self, inputs: Inputs, time: float) -> Score:
        info, outputs = self._info, self._state.step(inputs)
        value, where = outputs[SCORE].item(), outputs[WHERE][0, 0].copy()
        if math.isnan(value):
            raise ModelError(f"{info.name} gave a score that is no number. Try another --backend.")
        self._steps += 1
        self._latest = Score(self._seen(time), value, where, self._steps >= info.window + info.lag)
        return self._latest
