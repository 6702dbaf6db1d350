"""When a camera's fights raise no alerts: during a mute, or outside its schedule."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from threading import Lock
from typing import Any, Literal

from fracas import wall_clock
from fracas.incidents.schedule import Period
from fracas.service.absence import LastWatch

LONGEST_MUTE_MINUTES = 480
_CLOCK_WARNING = (
    "The box's clock is not synchronised, so schedules are ignored and every camera alerts at all "
    "hours. Give the box a time server."
)


@dataclass(frozen=True)
class Mute:
    camera: str | None
    """None for every camera."""
    by: str
    until: float
    """On the monotonic clock."""
    wall_clock_limit: float | None = None
    """For a mute from before a reboot: the clock may show only later how long the box was off."""

    @property
    def is_active(self) -> bool:
        is_over = self.wall_clock_limit is not None and time.time() >= self.wall_clock_limit
        return self.until > time.monotonic() and not is_over


class Silences:
    def __init__(self, schedules: Mapping[str, Sequence[Period]], zone: tzinfo | None) -> None:
        self.schedules, self.zone = schedules, zone
        self._mutes: dict[str | None, Mute] = {}
        self._lock = Lock()
        self._was_synchronised = False

    @property
    def warning(self) -> str | None:
        is_affected = any(self.schedules.values()) and not self._is_clock_trusted()
        return _CLOCK_WARNING if is_affected else None

    def mute(self, camera: str | None, minutes: float, by: str) -> None:
        """0 minutes ends the camera's mute, or every mute if `camera` is None."""
        with self._lock:
            if minutes:
                self._mutes[camera] = Mute(camera, by, time.monotonic() + 60 * minutes)
            elif camera is None:
                self._mutes.clear()
            else:
                self._mutes.pop(camera, None)

    def mutes(self) -> list[Mute]:
        with self._lock:
            return [mute for mute in self._mutes.values() if mute.is_active]

    def remove_ended(self) -> list[Mute]:
        """Remove and return the mutes that have run out or whose camera was removed."""
        with self._lock:
            ended = [
                mute
                for mute in self._mutes.values()
                if not mute.is_active or mute.camera not in (None, *self.schedules)
            ]
            for mute in ended:
                del self._mutes[mute.camera]
        return ended

    def serialize_mutes(self) -> dict[str, Any]:
        now = time.monotonic()
        rows = [
            {"camera": mute.camera, "by": mute.by, "seconds_left": mute.until - now}
            for mute in self.mutes()
        ]
        return {"saved": LastWatch().model_dump(), "mutes": rows}

    def restore_mutes(self, stored: dict[str, Any]) -> None:
        saved, current = LastWatch(**stored["saved"]), LastWatch()
        origin = time.monotonic() - saved.seconds_until(current)
        with self._lock:
            for row in stored["mutes"]:
                limit = None
                if saved.boot != current.boot and saved.clock:
                    limit = saved.clock + row["seconds_left"]
                mute = Mute(row["camera"], row["by"], origin + row["seconds_left"], limit)
                self._mutes.setdefault(mute.camera, mute)

    def reason(self, camera: str) -> Literal["muted", "schedule"] | None:
        if any(mute.camera in (camera, None) for mute in self.mutes()):
            return "muted"
        periods = self.schedules.get(camera)
        # A box that may not know the hour alerts at all hours.
        if not periods or not self._is_clock_trusted():
            return None
        now = datetime.fromtimestamp(time.time(), self.zone)
        is_armed = any(
            period.holds(now.weekday(), 60 * now.hour + now.minute) for period in periods
        )
        return None if is_armed else "schedule"

    def _is_clock_trusted(self) -> bool:
        """A clock that was set once in this run stays good enough when its server goes away."""
        self._was_synchronised |= wall_clock.is_synchronised()
        return self._was_synchronised and wall_clock.is_plausible()
