"""The threshold in force for one camera, its trial, and the scores that it has yet to store."""

import hashlib
import logging
from collections.abc import Collection
from dataclasses import replace
from threading import Lock
from typing import Literal

from fracas.calibration.camera_head import CameraHead
from fracas.errors import ConfigError
from fracas.incidents.calibration import Proposal, Sensitivity, propose, with_sensitivity
from fracas.incidents.tracker import Rules
from fracas.inference.model import Model
from fracas.tuning.store import KEPT_DAYS, Calibration, TuningStore
from fracas.video.view import View

log = logging.getLogger(__name__)

CalibrationState = Literal["none", "applied", "void", "overridden"]

_UNSAVED_SECONDS = 86400


class Tuning:
    """A worker records scores here while another thread loads and saves."""

    def __init__(
        self,
        name: str,
        model: Model,
        view: View,
        rules: Rules,
        fixed_threshold: float | None = None,
        sensitivity: Sensitivity = "normal",
        trial_hours: float = 0,
    ) -> None:
        """`rules` has the model's own threshold."""
        self.name, self.view, self.info, self.usual = name, view, model.info, rules
        # Scores mean something else under another model, region, mask or rotation.
        self.model = model
        self.head = CameraHead(name, model.verifier) if model.verifier else None
        verifier_digest = model.verifier.digest if model.verifier else ""
        described = model.graph + f"{verifier_digest}{(view.region, view.masks)!r}".encode()
        if view.quarter_turns:
            described += bytes([view.quarter_turns])
        self.setup = hashlib.sha256(described).hexdigest()[:16]
        self.calibration: CalibrationState = "none"
        self.trial_seconds_done = 0
        self.fixed_threshold, self._sensitivity = fixed_threshold, sensitivity
        self._trial_seconds = round(trial_hours * 3600)
        self._second: list[float] = []
        self._late_peak = 0.0
        self._unsaved = bytearray()
        self._recorded_seconds = 0
        self._unsaved_spans: dict[str, tuple[int, int]] = {}
        """Each incident's first and last second, counted like `_recorded_seconds`."""
        self._lock, self._saving = Lock(), Lock()
        self.apply(None)

    @property
    def trial_seconds_left(self) -> int:
        return max(self._trial_seconds - self.trial_seconds_done, 0)

    def load(self, store: TuningStore) -> None:
        """If the store fails, there is no trial: a camera must never fall silent by accident."""
        self.trial_seconds_done = self._trial_seconds
        self.apply(store.calibrations().get(self.name))
        self.trial_seconds_done = store.trial_seconds(self.name)
        if self.head:
            self.head.load(store.adaptation)

    def require_head(self) -> CameraHead:
        if self.head is None:
            raise ConfigError(
                f"{self.model.name} runs without a verifier, and only the verifier learns. "
                "Run `fracas fetch`, and use the model `default` or set `verifier: default`."
            )
        return self.head

    def apply(self, calibration: Calibration | None) -> None:
        was, threshold = self.calibration, self.usual.threshold
        if calibration is None:
            self.calibration = "none"
        elif self.fixed_threshold:
            self.calibration = "overridden"
        elif calibration.setup == self.setup:
            self.calibration, threshold = "applied", calibration.threshold
        else:
            self.calibration = "void"
        threshold = self.fixed_threshold or with_sensitivity(threshold, self._sensitivity)
        if self.calibration == "void" != was:
            log.warning(
                "%s: its calibration is void, because the model or its view has changed. "
                "Its threshold is %.2f until you run `fracas calibrate` again.",
                self.name,
                threshold,
            )
        elif self.calibration == "applied" and (was != "applied" or threshold != self.threshold):
            log.info("%s: calibrated, with threshold %.2f.", self.name, threshold)
        self.rules: Rules = replace(self.usual, threshold=threshold)

    @property
    def threshold(self) -> float:
        return self.rules.threshold

    def record_between_steps(self, score: float) -> None:
        """A verification's result counts for the second's peak, but not as watched time."""
        self._late_peak = max(self._late_peak, score)

    def record(self, score: float, incident_id: str | None = None) -> None:
        self._second.append(max(score, self._late_peak))
        self._late_peak = 0.0
        if len(self._second) < self.info.rate:
            return
        with self._lock:
            self._unsaved.append(int(100 * max(self._second)))
            del self._unsaved[:-_UNSAVED_SECONDS]
            self._recorded_seconds += 1
            if incident_id:
                first, _ = self._unsaved_spans.get(incident_id, (self._recorded_seconds, 0))
                self._unsaved_spans[incident_id] = first, self._recorded_seconds
            self.trial_seconds_done += self.trial_seconds_left > 0
        self._second.clear()

    def proposal(self, store: TuningStore, per_day: float, real_ids: Collection[str]) -> Proposal:
        peaks = store.peaks(self.name, self.setup, real_ids)
        if not len(peaks):
            raise ConfigError(
                f"{store.path} has no scores for {self.name!r} with this model, region and masks. "
                "Let the service watch it first, or give footage to `fracas calibrate`."
            )
        return propose(peaks, 1, self.usual, per_day, self.model.fight_scores)

    def save(self, store: TuningStore) -> None:
        with self._saving:
            with self._lock:
                peaks = bytes(self._unsaved)
                recorded_seconds = self._recorded_seconds
            if not peaks:
                return
            last_second = store.add_peaks(self.name, self.setup, peaks, self.trial_seconds_done)
            with self._lock:
                del self._unsaved[: len(peaks)]
                spans = self._unsaved_spans
                self._unsaved_spans = {}
            if spans:
                offset = last_second - recorded_seconds
                spans = {key: (span[0] + offset, span[1] + offset) for key, span in spans.items()}
                oldest_second = last_second - KEPT_DAYS * 86400
                store.adaptation.add_incident_spans(self.name, spans, oldest_second)
            if self.head:
                self.head.save_incidents(store.adaptation)
                self.head.save_calm_candidates(store.adaptation)
