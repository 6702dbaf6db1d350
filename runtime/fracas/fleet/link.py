"""A box's end: it reports to the fleet's console, and does what guards there ask."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

from paho.mqtt.client import MQTTMessage
from pydantic import BaseModel, ValidationError

from fracas import pulse
from fracas.config.fleet import FleetBroker
from fracas.desk.box_site import BoxSite
from fracas.desk.desk import STORE_WAIT_SECONDS
from fracas.errors import FracasError, NotFoundError, StoreError
from fracas.evidence.record import Record
from fracas.fleet import wire
from fracas.fleet.sync import RecordSync
from fracas.notify.broker import Connection
from fracas.service.events import new_id

log = logging.getLogger(__name__)

Thing = TypeVar("Thing")

_UNHEARD_SECONDS = 10 * wire.PULSE_SECONDS
_RETRY_SECONDS = 10.0


class Link:
    warning = None

    def __init__(self, site: BoxSite, broker: FleetBroker) -> None:
        self._site, self._name = site, broker.username
        topics = [wire.down(self._name), wire.CONSOLE_TOPIC]
        self._connection = Connection(
            broker, f"fleet-{self._name}", topics, self._on_message, self._request_pulse
        )
        self._due: SimpleQueue[str | wire.CatchUp] = SimpleQueue()
        """The ids of records that have changed, and requests to compare."""
        self._sync = RecordSync(site)
        self._instance = new_id()
        self._heard_at, self._pulse_at, self._screens = time.monotonic(), 0.0, 0
        # Orders keep their order, and wait for a disk that pictures need not.
        self._orders, self._errands = ThreadPoolExecutor(1), ThreadPoolExecutor(2)

    @property
    def problem(self) -> str | None:
        unheard = time.monotonic() - self._heard_at > _UNHEARD_SECONDS
        cause = self._connection.problem or (unheard and "it is not running, or is cut off.")
        return f"Alerts are not reaching the fleet's console: {cause}" if cause else None

    @property
    def audience(self) -> int:
        return 0 if self.problem else self._screens

    @contextmanager
    def open(self) -> Iterator[None]:
        self._site.ledger.changed = self._due.put
        self._connection.start()
        reporter = self._site.crew.start("fleet link", self._report)
        try:
            yield
        finally:
            self._site.crew.stop.set()
            self._due.put("")
            reporter.join(2)
            self._connection.close()

    def _report(self) -> None:
        read_at = 0.0
        while not (self._site.crew.stop.is_set() and self._due.empty()):
            if self._sync.store_identity is None and time.monotonic() >= read_at:
                read_at = time.monotonic() + _RETRY_SECONDS
                with suppress(StoreError):  # The desk reports it. News still goes out.
                    # A long history must not hold up an alert.
                    self._sync.load_versions(lambda: self._attend(waiting=False))
            self._attend(waiting=True)

    def _attend(self, waiting: bool) -> None:
        pulse.beat()
        if time.monotonic() >= self._pulse_at:
            self._pulse_at = time.monotonic() + wire.PULSE_SECONDS
            self._send_pulse()
        with suppress(Empty, StoreError):
            due = self._due.get(waiting, max(self._pulse_at - time.monotonic(), 0))
            if isinstance(due, wire.CatchUp):
                for record_id in self._sync.find_differing(due.have):
                    self._send("change", self._sync.create_change(record_id))
            elif due:
                self._site.ledger.writer.wait(STORE_WAIT_SECONDS)
                self._send("change", self._sync.create_change(due))

    def _request_pulse(self) -> None:
        """A connection may last less than `PULSE_SECONDS`, so each one starts with a pulse."""
        self._pulse_at = 0.0
        self._due.put("")

    def _send_pulse(self) -> None:
        overview, versions = self._site.overview(), self._sync.versions
        said = wire.Pulse(
            store=self._sync.store_identity,
            count=len(versions),
            digest=sum(versions.values()),
            cameras=cast(Any, self._site.cameras()),
            problems=[problem for problem in overview["problems"] if problem != self.problem],
            mutes=overview["mutes"],
            protocol=wire.PROTOCOL,
            erasure_count=self._site.ledger.erasure_count,
            instance=self._instance,
            host=overview["box"],
        )
        self._send("pulse", said)

    def _send(self, subject: str, message: BaseModel) -> None:
        self._connection.client.publish(wire.up(self._name, subject), message.model_dump_json())

    def _on_message(self, message: MQTTMessage) -> None:
        try:
            if message.topic == wire.CONSOLE_TOPIC:
                self._screens = wire.Presence.model_validate_json(message.payload).screens
                self._heard_at = time.monotonic()
                return
            request = wire.Request.model_validate_json(message.payload)
        except ValidationError:
            log.warning("The fleet's console sent what this box cannot read. Upgrade the older.")
            return
        if isinstance(request.wish, wire.CatchUp):
            self._due.put(request.wish)
        elif isinstance(request.wish, wire.ListErasures):
            self._send("erasures", self._sync.list_erasures())
        else:
            pool = (
                self._errands if isinstance(request.wish, wire.Look | wire.Fetch) else self._orders
            )
            pool.submit(self._answer, request)

    def _answer(self, request: wire.Request) -> None:
        try:
            with pulse.watched():
                outcome, content = "answer", self._do(request.wish)
        except NotFoundError:
            outcome, content = "refusal", b""
        except (FracasError, OSError) as error:
            log.warning("The fleet's console asked in vain: %s", error)
            return
        except Exception as error:  # The pool would lose it in silence.
            self._site.crew.fail(error)
            return
        self._connection.client.publish(wire.up(self._name, outcome, request.id), content)
        if isinstance(request.wish, wire.RecordOrder):
            self._due.put(request.wish.record)  # Someone here may have been first.

    def _do(self, wish: wire.Wish) -> bytes:
        site = self._site
        if isinstance(wish, wire.RecordOrder):
            self._sync.apply_order(wish)
            return b""
        if isinstance(wish, wire.MuteOrder):
            site.mute(wish.camera, wish.minutes, wish.user)
            return b""
        if isinstance(wish, wire.Look):
            return _found(site.picture(wish.camera, wish.side))
        assert isinstance(wish, wire.Fetch)
        if wish.op == "snapshot":
            jpeg = _found(site.snapshot(self._record(wish.record)))
            return jpeg[wish.offset : wish.offset + wire.PIECE_BYTES]
        with _found(site.clip(self._record(wish.record))).open("rb") as clip:
            clip.seek(wish.offset)
            return clip.read(wire.PIECE_BYTES)

    def _record(self, record_id: str) -> Record:
        return _found(self._site.ledger.get(record_id))


def _found(thing: Thing | None) -> Thing:
    if thing is None:
        raise NotFoundError
    return thing
