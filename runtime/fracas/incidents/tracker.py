"""When a run of scores is an incident."""

from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np

UNWATCHED_SECONDS = 30.0
"""An incident whose camera gives no usable score for this long is closed."""
LONGEST_SECONDS = 120.0
"""A longer one ends and starts anew, so that an alarm which was waved away cannot hide a fight."""


class EndReason(str, Enum):
    """The values are the `reason` of an `incident.ended` event."""

    CALM = "calm again"
    UNWATCHED = f"not watched for {UNWATCHED_SECONDS:.0f} s, so it may be going on"
    CONTINUES = f"still going on after {LONGEST_SECONDS:.0f} s, so it alerts again"
    VIDEO_ENDED = "the video ended"
    TRIAL_ENDED = "the trial ended"
    SETTINGS_CHANGED = "its settings changed"
    SERVICE_STOPPED = "the service stopped"


@dataclass(frozen=True)
class Rules:
    threshold: float
    """An incident starts at this score."""
    release: float = 0.8
    """It goes on while scores reach this share of the threshold."""
    calm_seconds: float = 4.0
    """It ends after this much watched time below that."""


@dataclass(frozen=True)
class Incident:
    start: float
    end: float
    """The last moment of fighting so far."""
    peak: float
    ended: bool = False
    end_reason: EndReason | None = field(default=None, compare=False)


class Tracker:
    """Follows one camera. Its methods return an incident at the moments it starts and ends."""

    def __init__(self, rules: Rules, rate: float) -> None:
        self.rules = rules
        self._calm_steps = max(round(rules.calm_seconds * rate), 1)
        self._calm = 0
        self._informed_at = 0.0
        self.current: Incident | None = None

    def update(self, time: float, score: float, complete: bool) -> list[Incident]:
        changes = self.expire(time)
        overlong = self.current and time - self.current.start > LONGEST_SECONDS
        if overlong and score >= self.rules.threshold:
            changes += self.close(EndReason.CONTINUES)
        rules, current = self.rules, self.current
        if current is None:
            if score >= rules.threshold:
                self.current, self._calm, self._informed_at = Incident(time, time, score), 0, time
                changes.append(self.current)
        elif score >= rules.threshold * rules.release:
            self.current = Incident(current.start, max(time, current.end), max(score, current.peak))
            self._calm, self._informed_at = 0, time
        elif complete:
            # Counted in steps, so that time spent waiting for a turn does not pass for calm.
            self._calm, self._informed_at = self._calm + 1, time
            if self._calm >= self._calm_steps:
                changes += self.close(EndReason.CALM)
        return changes

    def expire(self, now: float) -> list[Incident]:
        is_unwatched = now - self._informed_at > UNWATCHED_SECONDS
        return self.close(EndReason.UNWATCHED) if is_unwatched else []

    def close(self, reason: EndReason = EndReason.VIDEO_ENDED) -> list[Incident]:
        current, self.current = self.current, None
        return [replace(current, ended=True, end_reason=reason)] if current else []


def incidents_in(
    times: np.ndarray, scores: np.ndarray, complete: np.ndarray, rules: Rules, rate: float
) -> list[Incident]:
    """What a tracker makes of a whole recording. It leaps over scores that can start nothing."""
    tracker, changes, step = Tracker(rules, rate), [], 0
    for start in np.flatnonzero(scores >= rules.threshold).tolist():
        step = max(step, start)
        while step < len(scores) and (step == start or tracker.current):
            changes += tracker.update(float(times[step]), float(scores[step]), complete[step])
            step += 1
    return [incident for incident in changes + tracker.close() if incident.ended]
