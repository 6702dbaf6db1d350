"""Choosing one camera's threshold from the scores of its ordinary days."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fracas.incidents.tracker import Rules, incidents_in

Sensitivity = Literal["low", "normal", "high"]

LOWEST, HIGHEST = 30, 98
"""The thresholds that a calibration can choose, in hundredths."""
MIN_RECALL_FRACTION = 0.75
"""A calibration keeps at least this fraction of the recall at the model's own threshold."""
_ODDS = {"low": 2.0, "normal": 1.0, "high": 0.5}
_CONFIDENCE = 0.95
# A longer incident counts again, or one that never ended would pass for one alarm.
_ALARM_SECONDS = 30
_ALARM_TOLERANCE = 0.01
_RECALL_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Proposal:
    threshold: float
    wanted_per_day: float
    hours: float
    alarms: int
    """In those hours, at this threshold."""
    recall: float | None
    """The share of the model's held-back fights that reach the threshold, if it records them."""
    usual_threshold: float
    usual_alarms: int
    usual_recall: float | None

    @property
    def hours_needed(self) -> float:
        """In less time than this, not even one of the wanted false alarms would be due."""
        return 24 / self.wanted_per_day

    @property
    def outcome(self) -> Literal["found", "too little footage", "out of reach"]:
        if self.alarms > self.hours / self.hours_needed + _ALARM_TOLERANCE:
            return "out of reach"
        return "found" if self.hours >= 0.99 * self.hours_needed else "too little footage"

    @property
    def most_per_day(self) -> float:
        return 24 * upper_bound(self.alarms) / self.hours

    def explain(self) -> str:
        lines = [
            f"{_duration(self.hours)} of footage gave {self.usual_alarms} alarms at the model's "
            f"threshold of {self.usual_threshold:.2f}, and {self.alarms} at {self.threshold:.2f}. "
            f"That is at most {self.most_per_day:.1f} a day, with 95% confidence."
        ]
        if self.recall is None or self.usual_recall is None:
            lines.append("This model records no held-back fights, so the cost is unknown.")
        else:
            lines.append(
                f"Of the fights held back from the model's training, {self.recall:.0%} reach "
                f"{self.threshold:.2f}, and {self.usual_recall:.0%} reach its own threshold."
            )
        if self.outcome == "too little footage":
            lines.append(
                f"That is too little footage to tell: {self.wanted_per_day:g} a day needs "
                f"{_duration(self.hours_needed)} or more."
            )
        elif self.outcome == "out of reach":
            lines.append(
                "No threshold is quiet enough without missing too many fights. Judge the real "
                "fights as real, run `fracas learn`, or mask what sets it off."
            )
        elif self.hours < 23:
            lines.append("It covers less than a day, and other hours may be busier.")
        return "\n".join(lines)


def propose(
    scores: np.ndarray, rate: float, usual: Rules, per_day: float, fight_scores: Sequence[float]
) -> Proposal:
    """The lowest threshold at which, and above which, these calm scores alarm seldom enough."""
    hours, times = len(scores) / rate / 3600, np.arange(len(scores)) / rate
    allowed, complete = per_day * hours / 24, np.ones(len(scores), bool)

    def alarms(threshold: float) -> int:
        found = incidents_in(times, scores, complete, replace(usual, threshold=threshold), rate)
        return sum(1 + int((incident.end - incident.start) / _ALARM_SECONDS) for incident in found)

    def recall(threshold: float) -> float | None:
        return float(np.mean(np.array(fight_scores) >= threshold)) if fight_scores else None

    # Little footage can show that a threshold is too low, but never that a lower one is safe.
    # One quiet day says little about the next, so it lowers the threshold by one step of
    # sensitivity at most.
    lowest = with_sensitivity(usual.threshold, "high") if allowed >= 0.99 else usual.threshold
    floor = min(max(round(100 * lowest), LOWEST), HIGHEST)
    min_recall = MIN_RECALL_FRACTION * (recall(usual.threshold) or 0) - _RECALL_TOLERANCE
    level = HIGHEST
    while level > floor and (recall(level / 100) or 0) < min_recall:
        level -= 1
    max_alarms = allowed + _ALARM_TOLERANCE
    while level > floor and max(alarms(level / 100), alarms((level - 1) / 100)) <= max_alarms:
        level -= 1
    found, own = level / 100, usual.threshold
    return Proposal(
        found, per_day, hours, alarms(found), recall(found), own, alarms(own), recall(own)
    )


def with_sensitivity(threshold: float, sensitivity: Sensitivity) -> float:
    """`low` asks for twice the odds of a fight, and `high` for half."""
    odds = _ODDS[sensitivity] * threshold / (1 - threshold)
    return round(odds / (1 + odds), 6)


def upper_bound(count: int) -> float:
    """The largest expected count that would give so few at least one time in twenty (Poisson)."""
    low, high = float(count), 2.0 * count + 5
    counts = np.arange(count + 1)
    log_factorials = np.log(counts.clip(1)).cumsum()
    while high - low > 1e-4:
        mean = (low + high) / 2
        chance = np.exp(counts * math.log(mean) - mean - log_factorials).sum()
        low, high = (mean, high) if chance > 1 - _CONFIDENCE else (low, mean)
    return high


def _duration(hours: float) -> str:
    return f"{hours:.1f} hours" if hours >= 1 else f"{hours * 60:.1f} minutes"
