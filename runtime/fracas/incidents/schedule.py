"""Weekly hours in which a camera raises alerts, on the site's own clock."""

import re
from dataclasses import dataclass

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_TIME = r"(\d{1,2})[:.](\d\d)"
_DASH = r"\s*[-\u2013]\s*"
_FORM = "write days and hours, such as `Mon-Fri 22:00-06:00`, `Sat,Sun` or `18:00-24:00`."


@dataclass(frozen=True)
class Period:
    days: frozenset[int]
    """Those on which it begins; Monday is 0."""
    start: int
    minutes: int

    def holds(self, weekday: int, minute: int) -> bool:
        return any(
            ((weekday - day) * _DAY_MINUTES + minute - self.start) % (7 * _DAY_MINUTES)
            < self.minutes
            for day in self.days
        )


def parse_period(text: object) -> Period:
    """Hours that end before they start run into the next day. Raises ValueError."""
    match = re.fullmatch(rf"(\D*?)\s*(?:{_TIME}{_DASH}{_TIME})?", str(text).strip().lower())
    if not match or not match[0] or not isinstance(text, str):
        raise ValueError(_FORM)
    hour, minute, last_hour, last_minute = map(
        int, match.groups()[1:] if match[2] else (0, 0, 24, 0)
    )
    start, end = 60 * hour + minute, 60 * last_hour + last_minute
    if max(minute, last_minute) > 59 or start >= _DAY_MINUTES or end > _DAY_MINUTES or start == end:
        raise ValueError("use two different times between 00:00 and 24:00.")
    return Period(_days(match[1] or "mon-sun"), start, (end - start) % _DAY_MINUTES or _DAY_MINUTES)


def _days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for part in text.split(","):
        ends = [_day(name.strip()) for name in re.split(_DASH, part, maxsplit=1)]
        days |= {(ends[0] + later) % 7 for later in range((ends[-1] - ends[0]) % 7 + 1)}
    return frozenset(days)


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise ValueError(_FORM)
