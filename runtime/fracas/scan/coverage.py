"""Which intervals of a recording were not scored, so that they cannot pass for calm."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fracas.errors import VideoError
from fracas.scan.trace import Trace
from fracas.video.files import get_video_seconds
from fracas.video.sampling import MAX_GAP_SECONDS, TOO_FEW_FRAMES

_MISSING_FRAMES = "frames are missing, because the file is damaged or the recording paused"
_UNREADABLE_END = "the file cannot be read from there on"


@dataclass(frozen=True)
class UnscoredInterval:
    start: float
    end: float
    reason: str


def find_unscored_intervals(path: Path, trace: Trace) -> list[UnscoredInterval]:
    intervals = _find_gaps(trace)
    if trace.error and len(trace.times):
        last_time = float(trace.times.max())
        with suppress(VideoError):
            duration = get_video_seconds(path)
            if duration > last_time + MAX_GAP_SECONDS:
                intervals.append(UnscoredInterval(last_time, duration, _UNREADABLE_END))
    return intervals


def describe_unscored(intervals: list[UnscoredInterval]) -> str | None:
    if not intervals:
        return None
    seconds = sum(interval.end - interval.start for interval in intervals)
    reasons = "; ".join(dict.fromkeys(interval.reason for interval in intervals))
    return f"{seconds:.1f} s could not be scored: {reasons}. Watch those parts, or export it again."


def _find_gaps(trace: Trace) -> list[UnscoredInterval]:
    """Between gaps, a run of scores counts only if it is long enough to fill the model's window."""
    run_starts = np.flatnonzero(np.abs(np.diff(trace.times)) > MAX_GAP_SECONDS) + 1
    if not len(run_starts):
        return []
    intervals = []
    scored_until = float(trace.times[0])
    has_short_runs = False
    for run in np.split(trace.steps, run_starts):
        if not run["complete"].any():
            has_short_runs = True
            continue
        reason = TOO_FEW_FRAMES if has_short_runs else _MISSING_FRAMES
        intervals.append(UnscoredInterval(scored_until, float(run["time"][0]), reason))
        scored_until = float(run["time"][-1])
        has_short_runs = False
    if has_short_runs:
        intervals.append(UnscoredInterval(scored_until, float(trace.times[-1]), TOO_FEW_FRAMES))
    return [interval for interval in intervals if interval.end > interval.start]
