"""The time of day, and whether to believe it. A Jetson has no clock battery."""

import ctypes
import time
from datetime import datetime, timezone

_BEFORE_FRACAS = datetime(2026, 1, 1, tzinfo=timezone.utc).timestamp()
_TIME_ERROR = 5


def is_plausible(seconds: float | None = None) -> bool:
    """Return whether a clock that shows `seconds`, by default this one now, can be right."""
    return (time.time() if seconds is None else seconds) > _BEFORE_FRACAS


def is_synchronised() -> bool:
    """What the kernel has been told by an NTP client. A zeroed request only reads."""
    state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512))
    return is_plausible() and 0 <= state < _TIME_ERROR


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")
