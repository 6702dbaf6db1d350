"""Combines the first stage and the verifier into one score for each step of one stream.

Pure: it asks for verifications and is given their results. `scan` answers at once, and `run`
answers from another thread, under the camera's lock.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fracas.inference.logits import to_logit, to_score
from fracas.inference.model import Model
from fracas.inference.scorer import Score, StageScores
from fracas.inference.verifier import Candidate, FrameRing, Verification
from fracas.video.sampling import Frame

MAX_UNVERIFIED_SCORE = 0.2
"""The score of a step just below the gate. No calibration sets a threshold this low."""

# These were chosen on the validation clips; docs/detection.md explains each.
_GATE_RECALL = 0.92
_MIN_GATE = 0.1
_FIRST_STAGE_WEIGHT = 0.75
_MIN_GAP_SECONDS = 0.25
_SHORT_INTERVAL_SECONDS = 0.5
_LONG_INTERVAL_SECONDS = 4.0
_SETTLED_LOGIT_MARGIN = 1.5
_RISE_LOGIT = 1.0
_MAX_SHIFT_FRACTION = 0.2
_RETENTION_SECONDS = 2.0

MEMORY_SECONDS = 2 * _LONG_INTERVAL_SECONDS
"""The run-up after which a cascade's scores no longer depend on where it started."""

HeadAdjustment = Callable[[np.ndarray], float]
"""Maps a crop's features to a change of the verifier's logit."""


def ignore_features(_features: np.ndarray) -> float:
    return 0.0


class Cascade:
    def __init__(self, model: Model, adjust_head: HeadAdjustment = ignore_features) -> None:
        assert model.verifier is not None
        self._adjust_head = adjust_head
        self._gate = compute_gate(model)
        self._threshold_logit = float(to_logit(model.threshold))
        self._first_stage_threshold_logit = float(to_logit(model.info.threshold))
        self._ring = FrameRing(model.verifier.info.window)
        self._verification: Verification | None = None
        self._is_unverified = False
        self._passed_at = -math.inf
        self._requested: Score | None = None
        self._candidate: Candidate | None = None
        self._pending_peak: Score | None = None
        self._deferred: tuple[Score, tuple[Frame, ...]] | None = None

    @property
    def is_pending(self) -> bool:
        """A candidate awaits `resolve`."""
        return self._pending_peak is not None

    def add_frame(self, frame: Frame) -> None:
        """Call this before `update` with the frame's scores."""
        self._ring.add(frame)
        if frame.tick.fresh:
            self._passed_at = -math.inf

    def update(self, score: Score) -> Score:
        """Return the combined score for a first-stage score, from the latest verification."""
        if score.value < self._gate:
            self.request_deferred()
            return self._scale_below_gate(score)
        if score.time - self._passed_at > _RETENTION_SECONDS:
            self._verification = None
            self._is_unverified = False
            self._requested = None
        self._passed_at = score.time
        if self._pending_peak is not None:
            self._pending_peak = max(self._pending_peak, score, key=lambda each: each.value)
            if self._is_due(score) and (
                not self._deferred or score.value > self._deferred[0].value
            ):
                self._deferred = score, self._ring.get_frames()
        elif self._is_due(score):
            self._request(score, self._ring.get_frames())
        return self._combine(score)

    def request_deferred(self) -> None:
        """When the motion or the stream has ended, verify the best moment that a wait skipped."""
        if self._deferred and not self.is_pending:
            score, frames = self._deferred
            self._deferred = None
            if not self._is_unverified and not self._is_confirmed(score):
                self._request(score, frames)

    def take_candidate(self) -> Candidate | None:
        """Each candidate that is taken must be answered by one call of `resolve`."""
        candidate = self._candidate
        self._candidate = None
        return candidate

    def resolve(self, verification: Verification | None) -> Score:
        """Return the candidate's score. Without a verification, the first stage decides.

        The first stage's peak during the wait is used, so that a short fight is not lost.
        """
        peak = self._pending_peak
        assert peak is not None
        self._pending_peak = None
        self._is_unverified = verification is None
        if verification is not None:
            logit = verification.logit + self._adjust_head(verification.features)
            verification = replace(verification, logit=logit)
        self._verification = verification
        return self._combine(peak)

    def _request(self, score: Score, frames: tuple[Frame, ...]) -> None:
        self._candidate = Candidate(frames, score.where, score.value, self._is_confirmed(score))
        self._requested = score
        self._pending_peak = score
        self._deferred = None

    def _is_confirmed(self, score: Score) -> bool:
        return self._verification is not None and self._compute_margin(score) >= 0

    def _is_due(self, score: Score) -> bool:
        """Intervals lie on a fixed grid, so that segments of a file agree with the whole."""
        if self._requested is None:
            return True
        if score.time - self._requested.time < _MIN_GAP_SECONDS:
            return False
        interval = _SHORT_INTERVAL_SECONDS
        if self._is_settled(score, self._requested):
            interval = _LONG_INTERVAL_SECONDS
        requested_index = _get_grid_index(self._requested.time, interval)
        return _get_grid_index(score.time, interval) != requested_index

    def _is_settled(self, score: Score, requested: Score) -> bool:
        """The verdict is clear, and the spot has not changed since it was given."""
        if self._verification is None:
            return False
        rise = to_logit(score.value) - to_logit(requested.value)
        shift = np.abs(_locate_peak(score.where) - _locate_peak(requested.where)).max()
        is_clear = abs(self._compute_margin(score)) > _SETTLED_LOGIT_MARGIN
        return bool(is_clear and rise < _RISE_LOGIT and shift <= _MAX_SHIFT_FRACTION)

    def _compute_margin(self, score: Score) -> float:
        """Return the combined logit less that of the model's threshold."""
        first_stage_margin = float(to_logit(score.value)) - self._first_stage_threshold_logit
        if self._verification is None:
            return first_stage_margin
        verifier_margin = self._verification.logit - self._threshold_logit
        return verifier_margin + _FIRST_STAGE_WEIGHT * first_stage_margin

    def _combine(self, score: Score) -> Score:
        verification = self._verification
        if verification is not None:
            verifier_score = float(to_score(verification.logit))
            stages = StageScores(score.value, True, verifier_score, verification.features)
        elif self._is_unverified:
            stages = StageScores(score.value, is_verified=False)
        else:
            return self._scale_below_gate(score)
        value = float(to_score(self._threshold_logit + self._compute_margin(score)))
        return replace(score, value=value, stages=stages)

    def _scale_below_gate(self, score: Score) -> Score:
        value = MAX_UNVERIFIED_SCORE * min(score.value / self._gate, 1)
        return replace(score, value=value, stages=StageScores(score.value, is_verified=False))


def compute_gate(model: Model) -> float:
    """Return the first-stage score that _GATE_RECALL of its validation fights reach."""
    info = model.info
    if not info.fight_scores:
        return info.threshold / 2
    quantile = float(np.quantile(info.fight_scores, 1 - _GATE_RECALL))
    return min(max(quantile, _MIN_GATE), info.threshold)


def _get_grid_index(time: float, interval: float) -> int:
    # The offset keeps rounding in a timestamp from moving it across a boundary.
    return math.floor((time + 0.01) / interval)


def _locate_peak(heat_map: np.ndarray) -> np.ndarray:
    """Return the row and column of the maximum, as fractions of the map's shape."""
    return np.divide(np.unravel_index(heat_map.argmax(), heat_map.shape), heat_map.shape)
