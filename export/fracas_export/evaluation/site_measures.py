"""What a site would see: fights alerted, how soon, and false alarms an hour."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from fracas.incidents.calibration import upper_bound
from fracas.incidents.tracker import Rules
from fracas.scan.trace import Trace
from fracas_export.evaluation.clip_measures import Estimate, share
from fracas_export.evaluation.footage import Video

GRACE_SECONDS = 2.0
"""An alert this soon after a fight's end still belongs to it."""


@dataclass(frozen=True)
class Moment:
    file: str
    start: float
    end: float
    score: float


@dataclass(frozen=True)
class SiteMeasures:
    threshold: float
    fights: int
    alerted: Estimate | None
    median_seconds_to_alert: float | None
    """A miss counts as never, so this is None if half are missed."""
    median_seconds_when_alerted: float | None
    calm_hours: float
    false_alarms: int
    false_alarms_per_hour: float | None
    most_false_alarms_per_hour: float | None
    verifications_per_calm_minute: float | None
    """In the videos that have no fight."""


@dataclass(frozen=True)
class Outcome:
    measures: SiteMeasures
    misses: list[Moment]
    false_alarms: list[Moment]


def measure_site(traced: Sequence[tuple[Video, Trace]], rules: Rules, lag: float) -> Outcome:
    """`lag` is how many seconds the model's scores trail the picture."""
    delays, misses, false_alarms, hours = [], [], [], 0.0
    for video, trace in traced:
        incidents, times, name = trace.incidents(rules), trace.times, str(video.path)
        calm = times >= 0
        for start, end in video.fights:
            during = (times >= start - lag) & (times <= end + GRACE_SECONDS)
            calm &= ~during
            # An incident that is already open has the guard looking when the fight starts.
            alerts = [
                i for i in incidents if i.end >= start - lag and i.start <= end + GRACE_SECONDS
            ]
            delays.append(max(alerts[0].start + lag - start, 0) if alerts else math.inf)
            if not alerts:
                peak = float(trace.scores[during].max(initial=0))
                misses.append(Moment(name, start, min(end, float(times[-1])), peak))
        hours += int(calm.sum()) / trace.rate / 3600
        false_alarms += [
            Moment(name, found.start, found.end, found.peak)
            for found in incidents
            if not any(s - lag <= found.start <= e + GRACE_SECONDS for s, e in video.fights)
        ]
    typical, caught = median(delays or [math.inf]), [d for d in delays if d < math.inf]
    calm_traces = [trace for video, trace in traced if not video.fights]
    calm_minutes = sum(len(trace.steps) / trace.rate / 60 for trace in calm_traces)
    verification_count = sum(trace.verification_count for trace in calm_traces)
    measures = SiteMeasures(
        rules.threshold,
        len(delays),
        share(len(caught), len(delays)),
        typical if typical < math.inf else None,
        median(caught) if caught else None,
        hours,
        len(false_alarms),
        len(false_alarms) / hours if hours else None,
        upper_bound(len(false_alarms)) / hours if hours else None,
        verification_count / calm_minutes if calm_minutes else None,
    )
    misses.sort(key=lambda moment: moment.score)
    false_alarms.sort(key=lambda moment: -moment.score)
    return Outcome(measures, misses, false_alarms)
