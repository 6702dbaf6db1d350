"""Refits the verifier's linear head for one camera, from verdicts and a trial's candidates.

The result is a weight vector that is added to the head. It is penalised for every change that it
makes to the logits of the shipped reference fights, so a few wrong verdicts cannot blind a camera.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from fracas.errors import ConfigError
from fracas.inference.feature_codec import decode_features
from fracas.inference.logits import to_logit
from fracas.inference.model import ModelInfo

MAX_RECALL_LOSS = 0.03
MAX_LOGIT_ADJUSTMENT = 2.0
"""A head can learn a camera's scenery, which lowers its fights too. The reference fights are from
other cameras and cannot show that, so this bound keeps a clear fight alerting regardless."""

_LOGIT_MARGIN = 1.0
_RIDGE_FRACTION = 0.02
# Tried in this order. A stronger penalty changes the head less.
_PENALTIES = (1.0, 3.0, 10.0, 30.0)
_MAX_ITERATIONS = 25

Outcome = Literal["improved", "nothing to learn", "costs too much recall"]


def compute_adjustment(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.clip(features @ weights, -MAX_LOGIT_ADJUSTMENT, MAX_LOGIT_ADJUSTMENT)


@dataclass(frozen=True)
class Samples:
    """Verified crops, such as those of one incident."""

    features: np.ndarray
    """Crops x features."""
    logits: np.ndarray
    """The combined logit of each crop under the shipped head."""

    def compute_logits(self, weights: np.ndarray) -> np.ndarray:
        return self.logits + compute_adjustment(self.features, weights)


@dataclass(frozen=True)
class SiteData:
    false_alarms: Sequence[Samples]
    real_fights: Sequence[Samples]
    calm_candidates: Samples | None = None


@dataclass(frozen=True)
class HeadMeasures:
    false_alarms: int
    """How many of the site's false alarms reach the threshold."""
    real_fights: int
    near_misses: int
    """How many of a trial's calm candidates come close to the threshold."""
    recall: float
    """The fraction of the verifier's validation fights that reach the threshold."""


@dataclass(frozen=True)
class Adaptation:
    outcome: Outcome
    false_alarm_count: int
    real_fight_count: int
    before: HeadMeasures
    after: HeadMeasures
    weights: np.ndarray

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "weights"}

    def explain(self) -> str:
        if not (self.false_alarm_count or self.real_fight_count or self.before.near_misses):
            return "There is nothing new to learn: this camera has no judged, verified incident."
        before = self.before
        after = self.after
        lines = [
            f"False alarms that would alert, of the {self.false_alarm_count} learnt from: "
            f"{before.false_alarms} before, {after.false_alarms} after.",
            f"Real fights that would alert, of {self.real_fight_count}: "
            f"{before.real_fights} before, {after.real_fights} after.",
            f"Estimated recall: {before.recall:.0%} before, {after.recall:.0%} after.",
        ]
        if before.near_misses:
            lines.append(
                f"Calm moments of the trial that nearly alert: {before.near_misses} before, "
                f"{after.near_misses} after."
            )
        if self.outcome == "costs too much recall":
            lines.append(
                "These false alarms resemble fights too closely to be learnt safely. "
                "Check the verdicts, or mask what causes the alarms."
            )
        elif self.outcome == "nothing to learn" and after.false_alarms:
            lines.append(
                "There is nothing new to learn. What still alerts scores too high; mask it."
            )
        elif self.outcome == "nothing to learn":
            lines.append("There is nothing new to learn. Judge more incidents first.")
        return "\n".join(lines)


def fit_head(
    site: SiteData, verifier: ModelInfo, threshold: float, current_weights: np.ndarray | None
) -> Adaptation:
    """Return the largest safe change. It replaces `current_weights`, so changes never add up."""
    if not verifier.fight_scores:
        raise ConfigError(
            f"{verifier.name} records no validation fights, so the cost of a change is unknown. "
            "Train it on more clips."
        )
    anchors = decode_features(verifier.reference_features.anchors)
    validation_features = decode_features(verifier.reference_features.validation)
    validation = Samples(validation_features, to_logit(verifier.fight_scores))
    threshold_logit = float(to_logit(threshold))

    def measure(weights: np.ndarray) -> HeadMeasures:
        def count_alerts(incidents: Sequence[Samples]) -> int:
            peaks = [incident.compute_logits(weights).max() for incident in incidents]
            return sum(bool(peak >= threshold_logit) for peak in peaks)

        recall = float(np.mean(validation.compute_logits(weights) >= threshold_logit))
        near_misses = 0
        if site.calm_candidates is not None:
            logits = site.calm_candidates.compute_logits(weights)
            near_misses = int(np.count_nonzero(logits >= threshold_logit - _LOGIT_MARGIN / 2))
        false_alarms = count_alerts(site.false_alarms)
        return HeadMeasures(false_alarms, count_alerts(site.real_fights), near_misses, recall)

    weights = np.zeros(anchors.shape[1])
    shipped = measure(weights)
    before = shipped if current_weights is None else measure(current_weights)

    def is_safe(measures: HeadMeasures) -> bool:
        keeps_real_fights = measures.real_fights >= shipped.real_fights
        return keeps_real_fights and measures.recall >= shipped.recall - MAX_RECALL_LOSS

    moment = anchors.T @ anchors / len(anchors)
    ridge = _RIDGE_FRACTION * anchors.var(axis=0).sum() / len(moment) * np.eye(len(moment))
    constraints = _build_constraints(site, threshold_logit)
    outcome: Outcome = "costs too much recall"
    after = first_attempt = None
    for penalty in _PENALTIES if constraints else ():
        weights = _minimize_hinge_loss(constraints, penalty * (moment + ridge))
        after = measure(weights)
        first_attempt = first_attempt or after
        if is_safe(after):
            break
    if after is None or first_attempt is None:
        outcome = "nothing to learn"
        after = before
    elif is_safe(after) and _is_better(after, before):
        outcome = "improved"
    elif is_safe(first_attempt):
        outcome = "nothing to learn"
    else:
        after = first_attempt
    return Adaptation(
        outcome, len(site.false_alarms), len(site.real_fights), before, after, weights
    )


def _is_better(after: HeadMeasures, before: HeadMeasures) -> bool:
    return (
        after.false_alarms < before.false_alarms
        or after.real_fights > before.real_fights
        or after.near_misses < before.near_misses
    )


@dataclass(frozen=True)
class _Constraint:
    """Asks for `features @ weights <= limits`, row by row."""

    features: np.ndarray
    limits: np.ndarray
    row_weight: float


def _build_constraints(site: SiteData, threshold_logit: float) -> list[_Constraint]:
    """Each incident counts once, however many crops it has."""
    constraints = []
    calm_groups = list(site.false_alarms)
    if site.calm_candidates is not None:
        calm_groups.append(site.calm_candidates)
    for samples in calm_groups:
        limits = threshold_logit - _LOGIT_MARGIN - samples.logits
        violation_count = max(int(np.count_nonzero(limits < 0)), 1)
        constraints.append(_Constraint(samples.features, limits, 1 / violation_count))
    for samples in site.real_fights:
        # A fight has lulls, so only its peak must stay above the threshold.
        peak = [int(samples.logits.argmax())]
        limits = samples.logits[peak] - threshold_logit - _LOGIT_MARGIN
        constraints.append(_Constraint(-samples.features[peak], limits, 1.0))
    return constraints


def _minimize_hinge_loss(constraints: Sequence[_Constraint], penalty: np.ndarray) -> np.ndarray:
    """Newton's method on the squared violations, plus `weights @ penalty @ weights`."""
    features = np.concatenate([each.features for each in constraints]).astype(np.float64)
    limits = np.concatenate([each.limits for each in constraints])
    limits = np.maximum(limits, -MAX_LOGIT_ADJUSTMENT)
    row_weights = np.concatenate([np.full(len(c.limits), c.row_weight) for c in constraints])
    weights = np.zeros(len(penalty))
    active = np.zeros(len(limits), bool)
    for _ in range(_MAX_ITERATIONS):
        violated = features @ weights > limits
        if np.array_equal(violated, active):
            break
        active = violated
        weighted = features[active].T * row_weights[active]
        weights = np.linalg.solve(penalty + weighted @ features[active], weighted @ limits[active])
    return weights
