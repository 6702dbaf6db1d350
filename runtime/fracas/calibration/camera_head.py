"""One camera's adjustment of the verifier's head, and its crop features that await storing."""

from collections import deque
from collections.abc import Sequence
from itertools import islice
from threading import Lock

import numpy as np

from fracas.calibration.adaptation import (
    Adaptation,
    Samples,
    SiteData,
    compute_adjustment,
    fit_head,
)
from fracas.calibration.adaptation_store import MAX_CALM_CANDIDATES, AdaptationStore
from fracas.errors import ConfigError
from fracas.inference.logits import to_logit
from fracas.inference.model import Model
from fracas.inference.scorer import Score

_MAX_SAMPLES_PER_INCIDENT = 16
_MAX_UNSAVED_INCIDENTS = 200
_MAX_INCIDENTS_PER_VERDICT = 500

_Sample = tuple[float, np.ndarray]


class CameraHead:
    """Scoring threads record verifications here while another thread loads and saves."""

    def __init__(self, camera: str, verifier: Model) -> None:
        self.camera = camera
        self.verifier_digest = verifier.digest
        self._verifier_info = verifier.info
        self.weights: np.ndarray | None = None
        self._lock = Lock()
        self._incident_id: str | None = None
        self._incident_samples: list[_Sample] = []
        self._unsaved_incidents: dict[str, list[_Sample]] = {}
        self._unsaved_calm: deque[_Sample] = deque(maxlen=MAX_CALM_CANDIDATES)

    def adjust_logit(self, features: np.ndarray) -> float:
        weights = self.weights
        return 0.0 if weights is None else float(compute_adjustment(features, weights))

    def record_incident_score(self, incident_id: str, score: Score) -> None:
        """Keep the incident's strongest crops."""
        sample = self._to_sample(score)
        if sample is None:
            return
        with self._lock:
            earlier = self._incident_samples if incident_id == self._incident_id else []
            ranked = sorted([*earlier, sample], key=lambda each: each[0], reverse=True)
            self._incident_id = incident_id
            self._incident_samples = ranked[:_MAX_SAMPLES_PER_INCIDENT]
            if len(self._unsaved_incidents) < _MAX_UNSAVED_INCIDENTS:
                self._unsaved_incidents[incident_id] = self._incident_samples

    def record_calm_score(self, score: Score) -> None:
        sample = self._to_sample(score)
        if sample is not None:
            with self._lock:
                self._unsaved_calm.append(sample)

    def load(self, store: AdaptationStore) -> None:
        self.weights = store.get_head(self.camera, self.verifier_digest)

    def fit(
        self,
        store: AdaptationStore,
        false_ids: Sequence[str],
        real_ids: Sequence[str],
        threshold: float,
        should_apply: bool,
    ) -> Adaptation:
        """Refit the head to the newest judged incidents. Only an improvement is ever applied."""

        def load_incidents(ids: Sequence[str]) -> list[Samples]:
            loaded = (store.load_incident_features(each, self.verifier_digest) for each in ids)
            return list(islice(filter(None, loaded), _MAX_INCIDENTS_PER_VERDICT))

        calm_candidates = store.get_calm_candidates(self.camera, self.verifier_digest)
        site = SiteData(load_incidents(false_ids), load_incidents(real_ids), calm_candidates)
        self.load(store)
        adaptation = fit_head(site, self._verifier_info, threshold, self.weights)
        if should_apply and adaptation.outcome == "improved":
            store.push_head(self.camera, self.verifier_digest, adaptation.weights)
            self.load(store)
        return adaptation

    def undo(self, store: AdaptationStore) -> None:
        if not store.pop_head(self.camera, self.verifier_digest):
            raise ConfigError(
                f"{store.path} has no change to undo for {self.camera!r}. Check the camera's name."
            )
        self.load(store)

    def save_incidents(self, store: AdaptationStore) -> None:
        with self._lock:
            unsaved = dict(self._unsaved_incidents)
        for incident_id, samples in unsaved.items():
            store.save_incident_features(incident_id, self.verifier_digest, _stack(samples))
            with self._lock:
                if self._unsaved_incidents.get(incident_id) is samples:
                    del self._unsaved_incidents[incident_id]

    def save_calm_candidates(self, store: AdaptationStore) -> None:
        with self._lock:
            samples = list(self._unsaved_calm)
        if samples:
            store.add_calm_candidates(self.camera, self.verifier_digest, _stack(samples))
        with self._lock:
            for _ in samples:
                self._unsaved_calm.popleft()

    def _to_sample(self, score: Score) -> _Sample | None:
        """Samples hold the shipped head's logit, so that every refit starts from that head."""
        if score.stages is None or score.stages.features is None:
            return None
        features = score.stages.features
        return float(to_logit(score.value)) - self.adjust_logit(features), features


def _stack(samples: list[_Sample]) -> Samples:
    logits, features = zip(*samples, strict=True)
    return Samples(np.stack(features), np.array(logits))
