"""What the service announces."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import count
from queue import SimpleQueue
from threading import Lock
from typing import Any

_LINES = {
    "incident.started": "ALERT  {camera}: fight (score {score:.2f})",
    "incident.ended": "ended  {camera}: {reason}, after {seconds:.0f} s (peak {score:.2f})",
    "incident.acknowledged": "taken  {camera}: acknowledged by {by}",
    "incident.judged": "judged {camera}: {verdict}, says {by}",
    "trial.incident.started": "trial  {camera}: fight (score {score:.2f})",
    "trial.incident.ended": "trial  {camera}: {reason}, after {seconds:.0f} s",
    "trial.ended": "trial  {camera} is over, and it now raises alerts. {advice}",
    "box.resumed": "BLIND  {camera}: {reason}",
    "camera.online": "online {camera}",
    "camera.offline": "DOWN   {camera}: {reason}",
    "camera.recovered": "seeing {camera} again",
}
_LINES |= {
    f"camera.{cause}": "BLIND  {camera}: {reason}"
    for cause in ("lost", "unscored", "covered", "frozen")
}


@dataclass(frozen=True)
class Event:
    type: str
    id: str
    box: str
    sequence: int
    timestamp: datetime
    data: dict[str, Any]

    def to_json(self) -> str:
        return json.dumps(
            vars(self) | {"timestamp": self.timestamp.isoformat(timespec="milliseconds")}
        )

    def to_line(self) -> str:
        line = _LINES[self.type].format_map(self.data)
        if self.data.get("drill"):
            line = f"DRILL  {line[7:]}"
        if silenced := self.data.get("silenced"):
            line = f"quiet  {line[7:]}, no alert ({silenced})"
        return f"{self.timestamp.astimezone():%Y-%m-%d %H:%M:%S} {line}"


class Events:
    """Takes events from any thread without waiting."""

    def __init__(self, box: str) -> None:
        self.unread: SimpleQueue[Event] = SimpleQueue()
        self.route: Callable[[Event], None] = self.unread.put
        """Whoever takes events over hands them on to `unread`."""
        self.box = box
        self._sequence = count(1)
        self._lock = Lock()

    def make(self, kind: str, data: dict[str, Any]) -> Event:
        now = datetime.now(timezone.utc)
        return Event(kind, new_id(), self.box, next(self._sequence), now, data)

    def announce(self, kind: str, **data: Any) -> None:
        with self._lock:
            self.route(self.make(kind, data))


def new_id() -> str:
    """Random, since a Jetson's clock can start in 1970 at every boot."""
    return uuid.uuid4().hex
