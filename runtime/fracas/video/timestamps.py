"""Cameras' presentation times: missing ones, jumps and drift. Arrival times are arguments."""

import math

_MAX_SKEW_SECONDS = 3.0
# B-frames put timestamps out of order by less than this.
_MAX_REORDER_SECONDS = 1.5
_MAX_DRIFT = 0.002


class TimestampFiller:
    """Extrapolates a missing timestamp from the stream's own, so that all share one time base."""

    def __init__(self) -> None:
        self._latest: float | None = None
        self._latest_arrival = 0.0
        self._buffers_since_latest = 0
        self._frame_interval: float | None = None

    def fill(self, timestamp: float | None, arrival: float) -> float:
        """Both are in seconds. `arrival` is used only until the frame interval is known."""
        self._buffers_since_latest += 1
        if timestamp is None and self._latest is not None:
            if self._frame_interval is None:
                return self._latest + arrival - self._latest_arrival
            return self._latest + self._buffers_since_latest * self._frame_interval
        timestamp = timestamp or 0.0
        # A jump or a B-frame says nothing about the frame interval.
        if self._latest is not None:
            interval = (timestamp - self._latest) / self._buffers_since_latest
            if 0 < interval < 1:
                self._frame_interval = interval
        self._latest = timestamp
        self._latest_arrival = arrival
        self._buffers_since_latest = 0
        return timestamp


class JumpCorrector:
    """Removes jumps from a camera's timestamps.

    A decoder never lets its output go back in time, so one frame stamped hours ahead would give
    that time to all the frames after it.
    """

    def __init__(self) -> None:
        self._offset = 0.0
        self._previous: tuple[float, float] | None = None

    def get_offset(self, timestamp: float, arrival: float) -> float:
        """The seconds to add to `timestamp`. Call it for each frame, in decoding order."""
        if self._previous:
            previous_timestamp, previous_arrival = self._previous
            step = timestamp - previous_timestamp
            elapsed = arrival - previous_arrival
            if not -_MAX_REORDER_SECONDS < step < elapsed + _MAX_SKEW_SECONDS:
                self._offset += elapsed - step
        self._previous = timestamp, arrival
        return self._offset


class ClockMapper:
    """Maps a stream's timestamps to the monotonic clock, keeping their spacing and order."""

    def __init__(self) -> None:
        self._offset = -math.inf
        self._previous_arrival = 0.0

    def map_timestamp(self, timestamp: float, arrival: float) -> float:
        error = arrival - timestamp - self._offset
        if abs(error) > _MAX_SKEW_SECONDS:
            self._offset = arrival - timestamp
        else:
            # A camera's clock drifts from this one.
            max_correction = _MAX_DRIFT * (arrival - self._previous_arrival)
            self._offset += math.copysign(min(abs(error), max_correction), error)
        self._previous_arrival = arrival
        return timestamp + self._offset
