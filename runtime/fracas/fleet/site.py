"""The whole fleet, as its console sees it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fracas.config.fleet import FleetSettings
from fracas.database import DamagedStoreError
from fracas.desk import actions, upkeep
from fracas.desk.office import NOBODY_TO_TELL
from fracas.desk.site import Health, Listeners
from fracas.errors import ConfigError, FracasError, NotFoundError
from fracas.evidence import review
from fracas.evidence.record import Action, Handling, Record, ReviewEntry
from fracas.fleet import wire
from fracas.fleet.exchange import Exchange
from fracas.fleet.media import MediaReplica
from fracas.fleet.mirror import Mirror, camera_name, camera_parts, origin_of
from fracas.fleet.roll import Roll
from fracas.service.crew import Crew
from fracas.storage.retention import RetentionJob

ORPHAN_DAYS = 30
"""For records that no box will ever erase: the console's own, and those of a lost history."""
_MOST_NOTICES = 10


class FleetSite(Collector):
    camera_seconds = 3.0

    def __init__(self, settings: FleetSettings) -> None:
        self.settings, self.crew, self.listeners = settings, Crew(), Listeners()
        self._mirror = Mirror(settings.data)
        self.ledger = self._mirror.ledger
        self.roll = Roll(self.ledger, settings.name, settings.silent_seconds)
        self._exchange = Exchange(settings.broker, self._mirror, self.roll)
        self._media = MediaReplica(self.ledger, self._mirror.deleter, self._exchange.ask)
        self._retention = RetentionJob(self.ledger, self._mirror.deleter)
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    @contextmanager
    def open(self) -> Iterator[None]:
        self.ledger.load()
        with suppress(DamagedStoreError):  # The housekeeping rebuilds it.
            self.roll.load()
            self._mirror.load()
        self.ledger.changed = lambda _: self.listeners.wake()
        self.ledger.emptied = self._store_again
        chores = dict.fromkeys((self._media.trim_cache, self._tend_orphans), upkeep.SWEEP_SECONDS)
        with upkeep.keeping(self.ledger, self.crew, chores):
            self._exchange.connection.start()
            self.crew.start("clip replication", lambda: self._media.run(self.crew.stop))
            try:
                yield
            finally:
                self._exchange.connection.close()

    def tick(self) -> None:
        self.crew.check()
        self.roll.call(self._exchange.problem)
        presence = wire.Presence(screens=len(self.listeners)).model_dump_json()
        self._exchange.connection.client.publish(wire.CONSOLE_TOPIC, presence)

    def health(self) -> Health:
        silent = [f"{name} is not heard." for name, b in self.roll.boxes.items() if not b.speaking]
        warnings = [] if self.listeners else [NOBODY_TO_TELL]
        return Health("watching", self._own_problems() + silent, warnings)

    def overview(self) -> dict[str, Any]:
        boxes = self.roll.boxes.items()
        heard = [(name, box.pulse) for name, box in boxes if box.speaking]
        problems = [f"{name}: {problem}" for name, said in heard for problem in said.problems]
        if (more := len(problems) - _MOST_NOTICES) > 0:
            problems[_MOST_NOTICES:] = [f"{more} more problems are listed under System."]
        return {
            "box": self.settings.name,
            "fleet": True,
            "problems": self._own_problems() + problems,
            "warnings": [],
            "mutes": [
                {**mute, "camera": camera_name(name, mute["camera"])}
                for name, said in heard
                for mute in said.mutes
            ],
            "destinations": [],
        }

    def boxes(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "heard": box.speaking,
                "cameras": len(box.cameras),
                "problems": self.roll.describe_duplicates(name)
                + (box.pulse.problems if box.speaking else []),
                "orders_waiting": len(self._mirror.orders(name)),
            }
            for name, box in self.roll.boxes.items()
        ]

    def cameras(self) -> list[dict[str, Any]]:
        return [camera for box in self.roll.boxes.values() for camera in box.cameras]

    def picture(self, camera: str, side: int) -> bytes | None:
        box, own = camera_parts(camera)
        with suppress(FracasError):
            return self._exchange.ask(box, wire.Look(camera=own, side=side)) if own else None
        return None

    def snapshot(self, record: Record) -> bytes | None:
        return self._media.fetch(record, "snapshot").read_bytes()

    def clip(self, record: Record) -> Path | None:
        return self._media.fetch(record, "clip")

    def handle(self, records: Sequence[Record], handling: Handling) -> list[Record]:
        """It holds here at once, and reaches the box as soon as that can be reached."""
        by = handling.action.model_copy(update={"by": f"{handling.action.by} (fleet)"})
        handling, handled = handling.model_copy(update={"action": by}), []
        with self.ledger.lock:
            for record in map(self.ledger.get_current, records):
                handled.append(self._add_entries(record, review.create_entries(record, handling)))
        self.ledger.writer.wait(actions.STORE_WAIT_SECONDS)
        return handled

    def release(self, record: Record, user: str) -> Record:
        self._require_orphan(record)
        entries = review.create_release_entries(record, Action.now(f"{user} (fleet)"))
        return self._add_entries(record, entries)

    def erase(self, record: Record, user: str) -> None:
        self._require_orphan(record)
        self._mirror.deleter.erase(record, user)

    def mute(self, camera: str | None, minutes: float, user: str) -> None:
        if camera is None:
            raise NotFoundError("A whole fleet cannot be muted. Choose a camera.")
        box, own = camera_parts(camera)
        self._exchange.ask(box, wire.MuteOrder(camera=own, minutes=minutes, user=f"{user} (fleet)"))
        self.ledger.note(user, "muted" if minutes else "unmuted", detail=camera)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        heard = GaugeMetricFamily("fracas_fleet_box_heard", "0 while silent.", labels=["box"])
        for name, box in self.roll.boxes.items():
            heard.add_metric([name], box.speaking)
        yield heard
        yield GaugeMetricFamily("fracas_audience", "Open consoles.", len(self.listeners))
        yield GaugeMetricFamily("fracas_problems", "The console's own.", len(self._own_problems()))

    def _own_problems(self) -> list[str]:
        broker = self._exchange.problem
        problems = [
            broker and f"No box is heard: {broker}",
            not self.roll.boxes and "No box has reported yet.",
            *self.ledger.problems,
            *(text for name in self.roll.boxes for text in self.roll.describe_duplicates(name)),
            *list(self._exchange.unreadable.values())[:_MOST_NOTICES],
        ]
        return [problem for problem in problems if problem]

    def _add_entries(self, record: Record, entries: Sequence[ReviewEntry]) -> Record:
        name = origin_of(record.id)[0]
        box = self.roll.boxes.get(name)
        record, request = self._mirror.add_entries(
            record, entries, box.pulse.protocol if box else 1
        )
        if request:
            self._exchange.send_order(name, request)
        return record

    def _require_orphan(self, record: Record) -> None:
        if not self._is_orphan(record.id):
            raise ConfigError(
                f"The box {record.box} has this incident. Do it there; or, if that box is gone "
                "for good, press Forget under System first."
            )

    def _store_again(self) -> None:
        self._mirror.store_again()
        self.roll.store_again()

    def _tend_orphans(self) -> None:
        for record in self.ledger.unfinished():
            if record.ended is None and origin_of(record.id)[0] and self._is_orphan(record.id):
                ended = {"ended": datetime.now(timezone.utc), "reason": "its box lost it"}
                self.ledger.change(record, **ended, clip="none")
        query = "SELECT id FROM records WHERE kept = 0 AND running_seconds < ?"
        oldest = self.ledger.running_seconds - ORPHAN_DAYS * 86400
        old_ids = [record_id for (record_id,) in self.ledger.store.rows(query, oldest)]
        cause = f"no box has had it for {ORPHAN_DAYS} days"
        self._mirror.deleter.expire(filter(self._is_orphan, old_ids), cause)
        self._retention.expire_orphans(ORPHAN_DAYS)

    def _is_orphan(self, record_id: str) -> bool:
        name, own_id = origin_of(record_id)
        if (box := self.roll.boxes.get(name)) is None:
            return True
        return box.pulse.store is not None and self._mirror.is_orphan(name, own_id, box.pulse.store)
