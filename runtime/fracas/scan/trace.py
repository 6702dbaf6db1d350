"""Every score of one recording, or of a stretch of it."""

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fracas.errors import VideoError
from fracas.incidents.tracker import Incident, Rules, incidents_in
from fracas.inference.backends.base import State
from fracas.inference.cascade import MEMORY_SECONDS, Cascade, HeadAdjustment, ignore_features
from fracas.inference.model import Model, ModelInfo
from fracas.inference.scorer import Score, Scorer, StageScores
from fracas.inference.verifier import Verifier
from fracas.video.files import read_frames
from fracas.video.view import Box, View

_SCALARS = ("time", "score", "complete", "first_stage", "verifier")
_STEP = np.dtype([(name, "f8") for name in _SCALARS] + [("where", "f8", 4)])
_NOWHERE = (0.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Trace:
    steps: np.ndarray
    rate: float
    error: str | None = None
    verification_count: int = 0

    @property
    def scores(self) -> np.ndarray:
        return self.steps["score"]

    @property
    def times(self) -> np.ndarray:
        return self.steps["time"]

    def incidents(self, rules: Rules) -> list[Incident]:
        return incidents_in(self.times, self.scores, self.steps["complete"], rules, self.rate)

    def where(self, incident: Incident) -> Box:
        """The spot at the incident's peak."""
        left, top, right, bottom = self._find_peak(incident)["where"].tolist()
        return left, top, right, bottom

    def describe_stages(self, incident: Incident) -> dict[str, float | bool | None]:
        """Return both stages' scores at the incident's peak, if there is a verifier."""
        step = self._find_peak(incident)
        if math.isnan(step["verifier"]):
            return {}
        return StageScores(float(step["first_stage"]), True, float(step["verifier"])).to_dict()

    def _find_peak(self, incident: Incident) -> np.void:
        within = (self.times >= incident.start) & (self.scores == incident.peak)
        return self.steps[int(within.argmax())]

    @staticmethod
    def joined(parts: Sequence["Trace"]) -> "Trace":
        error = next((part.error for part in parts if part.error), None)
        steps = np.concatenate([part.steps for part in parts])
        return Trace(steps, parts[0].rate, error, sum(part.verification_count for part in parts))


@dataclass(frozen=True)
class SecondStage:
    model: Model
    verifier: Verifier
    adjust_head: HeadAdjustment = ignore_features


@dataclass(frozen=True)
class Reading:
    """How recordings are scored."""

    info: ModelInfo
    view: View
    skip_still: bool = True
    spots_from: float = math.inf
    """Scores this high are given their place in the picture."""
    second_stage: SecondStage | None = None

    def scores(
        self,
        path: Path,
        state: State,
        start: float = 0,
        end: float = math.inf,
        on_verified: Callable[[Score], None] = lambda _: None,
    ) -> Iterator[Score]:
        """A damaged file gives all the scores that it can, and then raises VideoError."""
        scorer = Scorer(self.info, state, self.skip_still)
        stage = self.second_stage
        cascade = Cascade(stage.model, stage.adjust_head) if stage else None

        def verify(scores: list[Score]) -> Iterator[Score]:
            for score in scores:
                if stage and cascade:
                    score = cascade.update(score)
                    if candidate := cascade.take_candidate():
                        score = cascade.resolve(stage.verifier.verify(candidate))
                        on_verified(score)
                yield score

        try:
            for frame in read_frames(path, self.view, self.info.rate, start, end):
                if cascade:
                    cascade.add_frame(frame)
                yield from verify(scorer.score(frame))
        except VideoError:
            yield from verify(scorer.flush())
            raise
        yield from verify(scorer.flush())

    def trace(
        self,
        path: Path,
        state: State,
        start: float = 0,
        end: float = math.inf,
        reached: Callable[[float], None] = lambda _: None,
    ) -> Trace:
        """A stretch is read with a run-up, so that its scores are those of the whole file."""
        info, rows, error = self.info, array("d"), None
        margin = 1 + (info.memory or 0) / info.rate
        run_up = margin + (MEMORY_SECONDS if self.second_stage else 0)
        verification_count = 0

        def count_verification(score: Score) -> None:
            nonlocal verification_count
            verification_count += start <= score.time < end

        first = max(start - run_up, 0)
        try:
            for score in self.scores(path, state, first, end + margin, count_verification):
                if score.time >= end:
                    break
                if score.time >= start or not start:
                    high = score.value >= self.spots_from
                    spot = self.view.spot(score.where) if high else _NOWHERE
                    rows.extend((score.time, score.value, score.complete))
                    rows.extend((*_get_stage_scores(score), *spot))
                    reached(score.time - start)
        except VideoError as failure:
            error = str(failure)
        return Trace(np.frombuffer(rows, _STEP), info.rate, error, verification_count)


def _get_stage_scores(score: Score) -> tuple[float, float]:
    """The verifier's score is NaN where it has none."""
    if score.stages is None:
        return score.value, math.nan
    verifier_score = math.nan if score.stages.verifier is None else score.stages.verifier
    return score.stages.first_stage, verifier_score
