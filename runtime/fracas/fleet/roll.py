"""Which boxes there are, what each last said, and an alarm for one that has gone silent."""

import logging
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from fracas.errors import NotFoundError
from fracas.evidence.record import Record
from fracas.fleet import wire
from fracas.fleet.duplicates import DuplicateDetector
from fracas.fleet.mirror import camera_name, origin_of
from fracas.service.events import new_id
from fracas.storage.repository import Ledger

log = logging.getLogger(__name__)

BROKER = "The broker"
MAX_BOXES = 2000
_SILENT_REASON = "Its cameras may be unwatched. Check its power and network."
_UNKNOWN = {"state": "offline", "score": None, "in_incident": False, "silenced": None}


@dataclass
class Box:
    pulse: wire.Pulse
    heard_at: float
    cameras: list[dict[str, Any]]
    speaking: bool
    unheard_seconds: float = 0.0
    """The time since `heard_at` during which the console was connected to the broker."""


class Roll:
    def __init__(self, ledger: Ledger, name: str, limit: float) -> None:
        self.boxes: dict[str, Box] = {}
        self._ledger, self._name, self._limit = ledger, name, limit
        self._alarms: dict[str, Record] = {}
        self._connected_at = self._checked_at = time.monotonic()
        self._detectors: defaultdict[str, DuplicateDetector] = defaultdict(DuplicateDetector)

    def load(self) -> None:
        for name, document in self._ledger.store.rows("SELECT * FROM boxes ORDER BY name"):
            self.boxes[name] = Box(wire.Pulse.model_validate_json(document), 0, [], True)
            self._blank(name, "its box has not been heard yet.")
        own = (record for record in self._ledger.unfinished() if not origin_of(record.id)[0])
        self._alarms = {record.camera: record for record in own if record.ended is None}

    def store_again(self) -> None:
        for name in self.boxes:
            self._store(name)

    def hear(self, name: str, pulse: wire.Pulse) -> None:
        cameras = [{**row, "name": camera_name(name, row["name"])} for row in pulse.cameras]
        box, before = Box(pulse, time.monotonic(), cameras, True), self.boxes.get(name)
        with self._ledger.lock:
            if before:
                self.boxes[name] = box
            elif len(self.boxes) < MAX_BOXES:
                self.boxes = dict(sorted((self.boxes | {name: box}).items()))
            else:
                raise ValueError(f"one console takes {MAX_BOXES} boxes.")
            if not before or _lasting(before.pulse) != _lasting(pulse):
                self._store(name)
            self._clear(name)
            # A box of protocol 1 sends no instance, but two of them have different stores.
            if pulse.instance or pulse.store:
                instance = pulse.instance or str(pulse.store)
                self._detectors[name].observe(instance, pulse.host or "unnamed", box.heard_at)

    def describe_duplicates(self, name: str) -> list[str]:
        detector = self._detectors.get(name)
        hosts = sorted(each.name for each in detector.get_duplicates()) if detector else []
        if not hosts:
            return []
        return [
            f"The boxes {' and '.join(hosts)} share the login {name}, so they cut each other off. "
            "Give each its own."
        ]

    def forget(self, name: str) -> None:
        with self._ledger.lock:
            if name not in self.boxes:
                raise NotFoundError("There is no such box.")
            self.boxes = {other: box for other, box in self.boxes.items() if other != name}
            self._ledger.writer.write(("DELETE FROM boxes WHERE name = ?", [name]))
            self._detectors.pop(name, None)
            self._clear(name)

    def call(self, broker_problem: str | None) -> None:
        """Without the broker every box is silent, which is one alarm and not hundreds."""
        now = time.monotonic()
        elapsed = now - self._checked_at
        self._checked_at = now
        with self._ledger.lock:
            is_long_outage = bool(broker_problem) and now - self._connected_at > self._limit
            if is_long_outage:
                self._sound(BROKER, "lost", f"No box is heard: {broker_problem}")
            elif not broker_problem:
                self._connected_at = now
                self._clear(BROKER)
            for name, box in self.boxes.items():
                if box.speaking and now - box.heard_at > self._limit:
                    self._blank(name, "its box is not heard.")
                # Silence adds up across short outages. After a long one, boxes reconnect slowly.
                if is_long_outage:
                    box.unheard_seconds = 0
                elif not broker_problem:
                    box.unheard_seconds += min(elapsed, now - box.heard_at)
                if box.unheard_seconds > self._limit:
                    self._sound(name, "silent", _SILENT_REASON)
            self._check_duplicates()

    def _check_duplicates(self) -> None:
        """Sound for a box that falls silent while another keeps their shared login heard."""
        for name, detector in self._detectors.items():
            for instance in detector.get_duplicates():
                if self.boxes[name].heard_at - instance.heard_at > self._limit:
                    detector.remove(instance)
                    alarm_name = f"{name} ({instance.name})"
                    self._sound(alarm_name, "silent", f"It shared its login. {_SILENT_REASON}")
        # Nothing would show that such a box is back, so its alarm ends once it is acknowledged.
        for name in self._alarms.keys() - self.boxes.keys() - {BROKER}:
            if self._ledger.get_current(self._alarms[name]).acknowledged:
                self._clear(name)

    def _store(self, name: str) -> None:
        row = [name, self.boxes[name].pulse.model_dump_json()]
        self._ledger.writer.write(("REPLACE INTO boxes VALUES (?, ?)", row), key=("boxes", name))

    def _blank(self, name: str, problem: str) -> None:
        box = self.boxes[name]
        box.speaking, box.cameras = (
            False,
            [
                {**row, **_UNKNOWN, "name": camera_name(name, row["name"]), "problem": problem}
                for row in box.pulse.cameras
            ],
        )

    def _sound(self, name: str, kind: str, reason: str) -> None:
        if name not in self._alarms:
            log.warning("%s is not heard. %s", name, reason)
            about = {"id": new_id(), "kind": kind, "box": self._name, "camera": name}
            now = datetime.now(timezone.utc)
            self._alarms[name] = self._ledger.create(**about, reason=reason, started=now)

    def _clear(self, name: str) -> None:
        if alarm := self._alarms.pop(name, None):
            log.info("The alarm for %s is over.", name)
            now = datetime.now(timezone.utc)
            self._ledger.change(
                alarm, ended=now, seconds=round((now - alarm.started).total_seconds())
            )


def _lasting(pulse: wire.Pulse) -> tuple[object, ...]:
    return pulse.store, pulse.protocol, *(row["name"] for row in pulse.cameras)
