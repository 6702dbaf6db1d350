"""Each event is stored, and then announced: to consoles, destinations and standard output."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from queue import Empty, SimpleQueue
from threading import Event as Flag
from threading import Lock
from typing import Any

from fracas import pulse
from fracas.config.settings import Settings
from fracas.desk.dispatch import Dispatch, Parcel
from fracas.desk.silence import Silences
from fracas.desk.site import Listeners
from fracas.errors import StoreError
from fracas.evidence.record import Record
from fracas.evidence.recorder import Recorder
from fracas.evidence.store import Store
from fracas.incidents.tracker import EndReason
from fracas.notify.message import CameraSight
from fracas.service.events import Event
from fracas.service.watch import Watch
from fracas.storage.deletion import Deleter
from fracas.storage.repository import Backlog, Ledger
from fracas.storage.writer import Writer
from fracas.video.feed import Feed

log = logging.getLogger(__name__)

STORE_WAIT_SECONDS = 0.15
"""A disk that takes longer than this stores the incident after its alert."""
DRILL_SECONDS = 5.0
_TICK_SECONDS = 0.2
_MUTE_STATE = "mutes"
_OPENING = {
    "incident.started": "fight",
    "trial.incident.started": "fight",
    "box.resumed": "stopped",
}
_OPENING |= {f"camera.{kind}": kind for kind in ("lost", "unscored", "covered", "frozen")}
_CLOSING = ("incident.ended", "trial.incident.ended", "camera.recovered")
_VERIFICATION_KEYS = ("first_stage_score", "verifier_score", "verified")
_RECORDED = ("id", "camera", "score", "where", "reason", "seconds", "drill", *_VERIFICATION_KEYS)


@dataclass
class News:
    events: list[Event] = field(default_factory=list)
    parcels: list[Parcel] = field(default_factory=list)


class Desk:
    def __init__(self, settings: Settings, watch: Watch, feeds: Mapping[str, Feed]) -> None:
        self.watch, self.feeds = watch, feeds
        store = Store(settings.data)
        self.ledger = Ledger(store, Writer(store))
        self.deleter = Deleter(self.ledger, self._on_deleted)
        self.recorder = Recorder(store, self._evidence_done)
        self.silences = Silences({}, None)
        self.dispatch = Dispatch(
            settings,
            self.ledger,
            self.recorder.snapshot,
            lambda: watch.phase == "watching" and watch.alive,
        )
        self.listeners = Listeners()
        self._inbox: SimpleQueue[Event] = SimpleQueue()
        self._raised: dict[str, float] = {}
        self._turn = Lock()
        self._resume_lock = Lock()
        self._is_resumed = False
        self._resume_error: str | None = None
        self.configure(settings)
        self.ledger.emptied = self.dispatch.store_again
        watch.events.route = self._inbox.put

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self.silences.schedules = {camera.name: camera.schedule for camera in settings.cameras}
        self.silences.zone = settings.time_zone

    def resume(self) -> None:
        """Send undelivered alerts, and sound unacknowledged incidents again.

        It is called repeatedly, and does its work the first time that the store can be read.
        """
        with self._resume_lock:
            if self._is_resumed:
                return
            try:
                backlog = self.ledger.load()
            except (StoreError, OSError) as error:
                if str(error) != self._resume_error:
                    log.error("%s Alerts go on, and the history is loaded once it can be.", error)
                self._resume_error = str(error)
                return
            self._is_resumed = True
        with self.announcing():
            self._resume_backlog(backlog)
        self.recorder.resume(r.id for r in backlog.unfinished if r.clip == "recording")

    def store_mutes(self) -> None:
        with self.ledger.lock:
            self.ledger.set_state(_MUTE_STATE, self.silences.serialize_mutes())

    def _resume_backlog(self, backlog: Backlog) -> None:
        if stored_mutes := self.ledger.get_state(_MUTE_STATE):
            self.silences.restore_mutes(stored_mutes)
        for name, document in backlog.undelivered:
            if name in self.dispatch.outboxes:
                self.dispatch.outboxes[name].restore(document)
        for record in backlog.unfinished:
            if record.ended is None and record.kind == "fight":
                seconds = max((at for at, _ in record.curve), default=0)
                self._inbox.put(self._ending(record, "the service stopped", max(seconds, 0)))
            elif record.ended is None:
                self._resume_outage(record)
            age = max(time.time() - record.started.timestamp(), 0)
            self._raised[record.id] = time.monotonic() - age

    def _resume_outage(self, record: Record) -> None:
        """It stays open until its camera has recovered, and raises no second alert."""
        if record.camera not in self.feeds:
            return
        if not self.watch.lookout.resume_outage(record.camera, record.id, record.kind == "frozen"):
            self.ledger.change(record, ended=datetime.now(timezone.utc))

    def run(self, stop: Flag) -> None:
        while not (stop.is_set() and self._inbox.empty()):
            pulse.beat()
            events = []
            with suppress(Empty):
                events.append(self._inbox.get(timeout=_TICK_SECONDS))
                events += (self._inbox.get() for _ in range(self._inbox.qsize()))
            with self.announcing() as news:
                for event in events:
                    self.handle(event, news)
                self._follow_up(news)
            self.recorder.tick(time.monotonic())

    def sights(self) -> dict[str, CameraSight]:
        going_on = [record for record in self.ledger.unfinished() if record.ended is None]
        blind = {record.camera for record in going_on if record.kind != "fight"}
        fights = {r.camera for r in going_on if r.kind == "fight" and not (r.silenced or r.drill)}
        return {name: CameraSight(name not in blind, name in fights) for name in self.feeds}

    @contextmanager
    def announcing(self) -> Iterator[News]:
        """The records changed within and the alerts added are stored as one, and then go out."""
        with self._turn:
            with self.ledger.lock:
                yield (news := News())
                for outbox, message in news.parcels:
                    outbox.store(message)
            if news.parcels or any("id" in event.data for event in news.events):
                self.ledger.writer.wait(STORE_WAIT_SECONDS)
                self.listeners.wake()
            for outbox, message in news.parcels:
                outbox.add(message)
            for event in news.events:
                self.watch.events.unread.put(event)

    def handle(self, event: Event, news: News) -> None:
        if event.type in _OPENING:
            opened = self._open(event)
            event = replace(event, data=event.data | {"silenced": opened.silenced})
            if not opened.silenced:
                self._tell(opened, event, 0, news)
        else:
            record = self.ledger.remembered(event.data.get("id", ""))
            if record and event.type in _CLOSING:
                record = self._close(record, event)
            if record and record.drill:
                event = replace(event, data=event.data | {"drill": True})
            news.parcels += self.dispatch.parcels(event, record.told if record else ())
        news.events.append(event)

    def _open(self, event: Event) -> Record:
        data, kind = event.data, _OPENING[event.type]
        fields: dict[str, Any] = {"kind": kind, "box": event.box, "started": event.timestamp}
        fields |= {key: data[key] for key in _RECORDED if key in data}
        if kind == "fight" and (feed := self.feeds.get(data["camera"])) and feed.recorded:
            self.recorder.start(data["id"], feed, data["where"])
            fields |= {"clip": "recording", "snapshot": True}
        self._raised[data["id"]] = time.monotonic()
        if kind == "stopped":
            began = event.timestamp - timedelta(seconds=data["seconds"])
            fields |= {"started": began, "ended": event.timestamp}
        elif event.type.startswith("trial."):
            fields["silenced"] = "trial"
        elif kind == "fight" and not data.get("drill"):
            fields["silenced"] = self.silences.reason(data["camera"])
        return self.ledger.create(**fields)

    def _close(self, record: Record, event: Event) -> Record:
        calm = event.data.get("reason") == EndReason.CALM.value
        self.recorder.end(record.id, self.settings.incidents.calm_seconds if calm else 0)
        seconds = round(time.monotonic() - self._raised.get(record.id, time.monotonic()), 1)
        details = {
            key: event.data[key] for key in ("score", "seconds", "reason") if key in event.data
        }
        return self.ledger.change(record, ended=event.timestamp, **{"seconds": seconds} | details)

    def _tell(self, record: Record, event: Event, age: float, news: News) -> None:
        names = self.dispatch.destinations if record.drill else self.dispatch.due(age, record.told)
        if names:
            self.ledger.change(record, told=(*record.told, *names))
        news.parcels += self.dispatch.parcels(event, names, first_word=not record.drill)

    def _follow_up(self, news: News) -> None:
        """Escalates, and sounds what is still going on when its camera's silence ends."""
        self._end_mutes()
        now, unfinished = time.monotonic(), self.ledger.unfinished()
        self._raised = {record.id: self._raised.get(record.id, now) for record in unfinished}
        for record in unfinished:
            quiet = record.silenced in ("muted", "schedule")
            if quiet and record.ended is None and not self.silences.reason(record.camera):
                record, self._raised[record.id] = self.ledger.change(record, silenced=None), now
                news.events.append(self._reminder(record))
            age = now - self._raised[record.id]
            if record.drill:
                if record.ended is None and age > DRILL_SECONDS:
                    self.handle(self._ending(record, "the drill is over", DRILL_SECONDS), news)
            elif record.kind != "fight" and not record.ended and record.camera not in self.feeds:
                self._end_outage_of_removed_camera(record, news)
            elif record.waiting and self.dispatch.due(age, record.told):
                self._tell(record, self._reminder(record), age, news)

    def _end_mutes(self) -> None:
        for mute in self.silences.remove_ended():
            cause = "it was removed" if mute.is_active else "the time ran out"
            self.ledger.note(
                "the box", "unmuted", detail=f"{mute.camera or 'every camera'}: {cause}"
            )
            self.store_mutes()

    def _end_outage_of_removed_camera(self, record: Record, news: News) -> None:
        data = {"id": record.id, "camera": record.camera, "reason": "it was removed."}
        event = self.watch.events.make("camera.recovered", data | {"removed": True})
        news.parcels += self.dispatch.parcels(event, self._close(record, event).told)

    def _ending(self, record: Record, reason: str, seconds: float) -> Event:
        about = record.model_dump(include={"id", "camera", "score"})
        return self.watch.events.make(
            "incident.ended", about | {"seconds": seconds, "reason": reason}
        )

    def _reminder(self, record: Record) -> Event:
        fight = record.kind == "fight"
        keys = {
            "id",
            "camera",
            *(("score", "where", *_VERIFICATION_KEYS) if fight else ("reason",)),
        }
        data = record.model_dump(include=keys) | {"started": record.started.isoformat()}
        return self.watch.events.make(
            "incident.started" if fight else f"camera.{record.kind}", data
        )

    def _evidence_done(self, record_id: str, changes: dict[str, Any]) -> None:
        size = self.ledger.size_of(record_id)
        with suppress(StoreError):  # The writer reports a failing disk.
            if record := self.ledger.get(record_id):
                self.ledger.change(record, bytes=size, **changes)
        self.deleter.delete_late_files(record_id)
        self.listeners.wake()

    def _on_deleted(self, record_id: str) -> None:
        for outbox in self.dispatch.outboxes.values():
            outbox.forget(record_id)
        self.recorder.forget(record_id)
        self.listeners.wake()
