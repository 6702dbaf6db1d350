"""An alert on its way out, and the seam to whatever carries it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any, Literal, Protocol

LATE_SECONDS = 30.0
OUTAGE_TYPES = ("camera.lost", "camera.unscored", "camera.covered", "camera.frozen")

FailureScope = Literal["destination", "message", "unknown"]

_TITLES = {
    "incident.started": "Fight on {camera}",
    "camera.lost": "{camera} is offline",
    "camera.unscored": "{camera} is not being watched",
    "camera.covered": "{camera} is covered",
    "camera.frozen": "{camera} is frozen",
    "camera.recovered": "{camera} can see again",
    "box.resumed": "{camera} was not running",
    "test": "Test alert",
}


class DeliveryError(Exception):
    """Its text is shown to guards, so it never holds an address or a password."""

    def __init__(
        self, problem: str, retry_after: float = 0, scope: FailureScope = "destination"
    ) -> None:
        """`scope` says whether every message would have failed, or only this one."""
        super().__init__(problem)
        self.retry_after = retry_after
        self.scope = scope


@dataclass(frozen=True)
class Message:
    event: dict[str, Any]
    """As `fracas run --json` prints it. Its id is the same on every attempt."""
    link: str | None = None
    late_seconds: int = 0

    @property
    def for_people(self) -> bool:
        return self.event["type"] in _TITLES

    def payload(self) -> dict[str, Any]:
        return self.event | {"link": self.link, "late_seconds": self.late_seconds}

    def title(self) -> str:
        title = _TITLES[self.event["type"]].format_map(self.event["data"])
        if self.event["data"].get("removed"):
            title = f"{self.event['data']['camera']} was removed"
        if self.event["data"].get("verified") is False:
            title = f"{title} (unverified)"
        if self.event["data"].get("drill"):
            title = f"DRILL, not real: {title}"
        return f"LATE: {title}" if self.late_seconds else title

    def body(self, zone: tzinfo | None) -> str:
        data = self.event["data"]
        moment = datetime.fromisoformat(data.get("started", self.event["timestamp"]))
        shown = f"{moment.astimezone(zone):%a %d %b %H:%M:%S}"
        lines = [
            f"{self.title()}, {shown}, box {self.event['box']}.",
            f"This is {max(self.late_seconds // 60, 1)} min late." if self.late_seconds else "",
            data.get("escalated") and "Nobody has acknowledged it.",
            data.get("reason"),
            self.link,
        ]
        return "\n".join(filter(None, lines))


@dataclass(frozen=True)
class CameraSight:
    seeing: bool
    fight: bool


class Destination(Protocol):
    """Each has a thread of its own, so it may block."""

    def send(self, message: Message) -> None:
        """Returns once the other side has it. Else raises DeliveryError."""

    def keep_up(self, cameras: Mapping[str, CameraSight]) -> None:
        """Called about once a second. Raises DeliveryError if it is known to be out of reach."""

    def close(self) -> None: ...
