"""The console's end of the broker: it hears every box, and asks things of them."""

import logging
import re
import socket
import time
from concurrent.futures import Future, TimeoutError
from contextlib import suppress

from paho.mqtt.client import MQTTMessage
from pydantic import ValidationError

from fracas import pulse
from fracas.config.fleet import BOX_NAME, FleetBroker
from fracas.errors import NotFoundError, StoreError, UnreachableError
from fracas.fleet import wire
from fracas.fleet.mirror import Mirror, is_safe_to_send
from fracas.fleet.roll import Roll
from fracas.notify.broker import Connection
from fracas.service.events import new_id

log = logging.getLogger(__name__)

_TOPIC = re.compile(wire.up(f"({BOX_NAME})", r"(\w+)(?:/(\w+))?"))
_NO_ECHO = "the broker passes nothing on. Check it, and that this login is its fleet-console."
_ANSWER_SECONDS = 2.5
_DUPLICATE_SECONDS = 20.0
_CAUGHT_UP_A_SECOND = 2000
"""Old records, from all boxes together, so that news does not queue behind them."""


class Exchange:
    def __init__(self, broker: FleetBroker, mirror: Mirror, roll: Roll) -> None:
        topics = [wire.up("+", "#"), wire.CONSOLE_TOPIC]
        self.connection = Connection(
            broker, f"fleet-{broker.username}", topics, self._on_message, self._publish_claim
        )
        self._claim = wire.Claim(instance=new_id(), host=socket.gethostname())
        self._claim_topic = wire.up(broker.username, "claim")
        self._other_console: tuple[wire.Claim, float] | None = None
        self._duplicate_until = 0.0
        self._synchronised_boxes: set[str] = set()
        self.unreadable: dict[str, str] = {}
        self._mirror, self._roll = mirror, roll
        self._asked: dict[tuple[str, str], Future[bytes]] = {}
        self._busy_until, self._echoed_at = 0.0, time.monotonic()

    @property
    def problem(self) -> str | None:
        """Our own word comes back through the broker, which shows that it passes messages on."""
        if self._other_console and time.monotonic() < self._duplicate_until:
            host = self._other_console[0].host
            return f"another console, on {host}, uses the same login. Stop one of the two."
        deaf = time.monotonic() - self._echoed_at > 2.25 * wire.PULSE_SECONDS
        return self.connection.problem or (_NO_ECHO if deaf else None)

    def tell(self, box: str, request: wire.Request) -> None:
        self.connection.client.publish(wire.down(box), request.model_dump_json())

    def send_order(self, box: str, request: wire.Request) -> None:
        known = self._roll.boxes.get(box)
        is_in_sync = bool(known and known.speaking) and box in self._synchronised_boxes
        if is_safe_to_send(request, is_in_sync):
            self.tell(box, request)

    def ask(self, box: str, wish: wire.Wish) -> bytes:
        """Raises NotFoundError if the box has no such thing."""
        if (known := self._roll.boxes.get(box)) and known.speaking:
            self._asked[key := (box, new_id())] = answer = Future[bytes]()
            try:
                self.tell(box, wire.Request(id=key[1], wish=wish))
                with suppress(TimeoutError):
                    return answer.result(_ANSWER_SECONDS)
            finally:
                self._asked.pop(key, None)
        raise UnreachableError(f"The box {box} does not answer. Try again when it is back.")

    def _on_message(self, message: MQTTMessage) -> None:
        if message.topic == wire.CONSOLE_TOPIC:
            self._echoed_at = time.monotonic()
        if not (found := _TOPIC.fullmatch(message.topic)):
            return
        box, subject, request_id = found.groups()
        try:
            with pulse.watched():
                if message.topic == self._claim_topic:
                    self._on_claim(wire.Claim.model_validate_json(message.payload))
                elif subject == "pulse":
                    self._on_pulse(box, wire.Pulse.model_validate_json(message.payload))
                elif subject == "change":
                    self._mirror.take(box, wire.Change.model_validate_json(message.payload))
                elif subject == "erasures":
                    erasures = wire.Erasures.model_validate_json(message.payload)
                    self._mirror.take_erasures(box, erasures)
                elif answer := self._asked.pop((box, request_id), None):
                    if subject == "answer":
                        answer.set_result(bytes(message.payload))
                    else:
                        answer.set_exception(NotFoundError(f"The box {box} does not have that."))
                elif subject == "answer":
                    self._mirror.confirm(box, request_id)
        except (StoreError, OSError) as error:
            # The box's next pulse shows that the record differs, so it is sent again.
            log.warning("A change from %s could not be applied: %s", box, error)
        except ValueError as error:
            newer = isinstance(error, ValidationError) and "upgrade the older of the two."
            self.unreadable[box] = f"{box} is not understood by this console: {newer or error}"

    def _publish_claim(self) -> None:
        self.connection.client.publish(
            self._claim_topic, self._claim.model_dump_json(), retain=True
        )

    def _on_claim(self, claim: wire.Claim) -> None:
        """A predecessor's claim is found once. A running console's is found again and again."""
        if claim.instance == self._claim.instance:
            return
        now = time.monotonic()
        if self._other_console:
            previous, found_at = self._other_console
            if previous == claim and now - found_at < _DUPLICATE_SECONDS:
                self._duplicate_until = now + _DUPLICATE_SECONDS
        self._other_console = claim, now

    def _on_pulse(self, box: str, said: wire.Pulse) -> None:
        self._roll.hear(box, said)
        behind, now = self._mirror.behind(box, said), time.monotonic()
        if behind or said.store is None:
            self._synchronised_boxes.discard(box)
        else:
            self._synchronised_boxes.add(box)
        for request in self._mirror.orders(box):
            self.send_order(box, request)
        if self._mirror.should_list_erasures(box, said):
            self.tell(box, wire.Request(id=new_id(), wish=wire.ListErasures()))
        if not behind:
            self.unreadable.pop(box, None)
        elif self._busy_until < now + 1:
            work = min(behind, wire.MOST_CAUGHT_UP) / _CAUGHT_UP_A_SECOND
            self._busy_until = max(self._busy_until, now) + work
            have = self._mirror.versions(box, said.store)
            self.tell(box, wire.Request(id=new_id(), wish=wire.CatchUp.model_construct(have=have)))
