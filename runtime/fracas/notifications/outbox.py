"""One destination's alerts, on disk and in memory, until they are delivered."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from threading import Condition
from typing import Any

from fracas import pulse
from fracas.notifications.coalescing import OutageCoalescer
from fracas.notifications.queue import DeliveryQueue, QueuedNotification
from fracas.notify.message import (
    LATE_SECONDS,
    OUTAGE_TYPES,
    CameraSight,
    DeliveryError,
    Destination,
    Message,
)
from fracas.storage.repository import Ledger

log = logging.getLogger(__name__)

MAX_PENDING = 2000
MAX_DEAD_LETTERS = 2000
_IDLE_SECONDS = 1.0
_STATE_RETRY_SECONDS = 5.0


class Outbox:
    """Delivery is at least once. An alert that cannot be delivered becomes a dead letter."""

    def __init__(self, name: str, destination: Destination, repository: Ledger) -> None:
        self.name = name
        self.is_for_people = False
        self.delivered = self.failed = self.dropped = 0
        self._destination = destination
        self._repository = repository
        self._queue = DeliveryQueue()
        self._coalescer = OutageCoalescer()
        # The repository's lock, so that the queue and its rows change together.
        self._changed = Condition(repository.lock)
        self._send_problem: str | None = None
        self._connection_problem: str | None = None
        self._next_state_at = 0.0
        self._has_just_rejected = False
        self._woken = self._stopped = False
        self._successor: Callable[[], Destination] | None = None

    @property
    def problem(self) -> str | None:
        return self._send_problem or self._connection_problem

    @property
    def waiting(self) -> int:
        now = time.monotonic()
        return sum(each.due_at <= now for each in self._queue.pending)

    @property
    def dead_letter_count(self) -> int:
        return len(self._queue.dead_letters)

    def list_dead_letters(self) -> list[dict[str, Any]]:
        return [
            {
                "destination": self.name,
                "reason": each.dead_letter_reason,
                "event": each.message.event,
            }
            for each in self._queue.dead_letters
        ]

    def store(self, message: Message, dead_letter_reason: str | None = None) -> None:
        """Write the alert's row. Call it in the transaction of the change that caused the alert."""
        document = {"event": message.event, "link": message.link}
        if dead_letter_reason:
            document["dead_letter_reason"] = dead_letter_reason
        event_id = message.event["id"]
        row = [self.name, event_id, message.event["data"].get("id"), json.dumps(document)]
        self._repository.writer.write(
            ("REPLACE INTO outbox VALUES (?, ?, ?, ?)", row), key=("outbox", self.name, event_id)
        )

    def store_again(self) -> None:
        for each in (*self._queue.pending, *self._queue.dead_letters):
            self.store(each.message, each.dead_letter_reason)

    def add(self, message: Message) -> None:
        """Queue an alert that `store` has written."""
        notification = QueuedNotification(message, time.monotonic())
        with self._changed:
            if self.is_for_people and not self._coalesce(notification):
                self._remove(notification)
            else:
                self._enqueue(notification)

    def restore(self, document: str) -> None:
        fields = json.loads(document)
        message = Message(fields["event"], fields["link"])
        age = time.time() - datetime.fromisoformat(message.event["timestamp"]).timestamp()
        now = time.monotonic()
        # A clock that has gone back cannot say how late it is, only that it is.
        due_at = now - (age if age >= 0 else LATE_SECONDS)
        notification = QueuedNotification(message, due_at, is_new=False)
        with self._changed:
            if not self.accepts(message):
                self._remove(notification)
            elif reason := fields.get("dead_letter_reason"):
                self._queue.add_dead_letter(notification, reason, now, is_permanent=False)
            else:
                self._enqueue(notification)

    def accepts(self, message: Message) -> bool:
        return message.for_people or not self.is_for_people

    def retry_dead_letters(self) -> None:
        with self._changed:
            for each in self._queue.dead_letters:
                each.dead_letter_retry_at = 0.0
            self._wake()

    def discard_dead_letters(self) -> None:
        with self._changed:
            for each in self._queue.dead_letters:
                self._remove(each)

    def forget(self, record_id: str) -> None:
        with self._changed:
            for each in (*self._queue.pending, *self._queue.dead_letters):
                if each.record_id == record_id:
                    self._remove(each)

    def redirect(self, successor: Callable[[], Destination]) -> None:
        """What is waiting goes there instead."""
        with self._changed:
            self._successor = successor
            self._wake()

    def abandon(self) -> None:
        with self._changed:
            for each in (*self._queue.pending, *self._queue.dead_letters):
                self._drop(each, "the destination was removed.")
        self.stop()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._wake()

    def run(self, cameras: Callable[[], Mapping[str, CameraSight]]) -> None:
        while True:
            pulse.beat(patience=3)
            with self._changed:
                self._woken = False
                is_stopping = self._stopped
                successor = self._successor
                self._successor = None
            if successor:
                self._replace_destination(successor)
            has_attempted = self.attempt_next()
            self._publish_state(cameras())
            if has_attempted:
                continue
            if is_stopping:
                return self._destination.close()
            with self._changed:
                retry_seconds = self._queue.retry_at - time.monotonic()
                timeout = retry_seconds if 0 < retry_seconds < _IDLE_SECONDS else _IDLE_SECONDS
                self._changed.wait_for(lambda: self._woken, timeout)

    def attempt_next(self) -> bool:
        """Attempt to send one alert. Return False if none is due."""
        with self._changed:
            notification = self._queue.choose_next(time.monotonic())
        if notification is None:
            return False
        age = time.monotonic() - notification.due_at
        late_seconds = round(age) if age >= LATE_SECONDS else 0
        try:
            with _convert_errors():
                self._destination.send(replace(notification.message, late_seconds=late_seconds))
        except DeliveryError as error:
            self._record_failure(notification, error)
        else:
            self._record_success(notification)
        return True

    def _record_success(self, notification: QueuedNotification) -> None:
        with self._changed:
            for overtaken in self._queue.record_success(notification):
                self._add_dead_letter(overtaken, self._send_problem or "it was rejected.")
            self._remove(notification)
            if self.problem:
                log.info("Alerts reach %s again.", self.name)
            self._send_problem = self._connection_problem = None
            self._has_just_rejected = False
            self._next_state_at = 0.0
            self.delivered += 1

    def _record_failure(self, notification: QueuedNotification, error: DeliveryError) -> None:
        now = time.monotonic()
        is_permanent = error.scope == "message"
        with self._changed:
            self.failed += 1
            if notification in self._queue.dead_letters:
                self._queue.add_dead_letter(notification, str(error), now, is_permanent)
            elif self._queue.record_failure(notification, error, now):
                # One rejected alert is that alert's fault. Several in a row are the destination's.
                self._send_problem = str(error) if self._has_just_rejected else None
                self._has_just_rejected = True
                if notification in self._queue.pending:
                    self._add_dead_letter(notification, str(error), is_permanent)
            else:
                self._log_problem(error)
                self._send_problem = str(error)

    def _publish_state(self, cameras: Mapping[str, CameraSight]) -> None:
        if time.monotonic() < self._next_state_at:
            return
        try:
            with _convert_errors():
                self._destination.keep_up(cameras)
        except DeliveryError as error:
            self._log_problem(error)
            self._connection_problem = str(error)
            self._next_state_at = time.monotonic() + _STATE_RETRY_SECONDS
        else:
            self._connection_problem = None

    def _replace_destination(self, successor: Callable[[], Destination]) -> None:
        self._destination.close()
        self._destination = successor()
        with self._changed:
            self._send_problem = self._connection_problem = None
            self._next_state_at = 0.0
            self._queue.reset_backoff()
            self.retry_dead_letters()

    def _coalesce(self, notification: QueuedNotification) -> bool:
        """Delay or cancel messages about a camera that flaps. Return whether to send this one."""
        event = notification.message.event
        camera = event["data"].get("camera", "")
        if event["type"] == "camera.recovered":
            notification.due_at += self._coalescer.get_recovery_delay(camera)
        if event["type"] not in OUTAGE_TYPES:
            return True
        recoveries = [
            each
            for each in self._queue.pending
            if each.message.event["type"] == "camera.recovered"
            and each.message.event["data"]["camera"] == camera
            # One that is due may be on its way, and then people need this outage's message.
            and each.due_at > notification.due_at
        ]
        for recovery in recoveries:
            self._remove(recovery)
        return self._coalescer.should_send_outage(
            camera, event["type"], bool(recoveries), notification.due_at
        )

    def _enqueue(self, notification: QueuedNotification) -> None:
        self._queue.add(notification)
        if len(self._queue.pending) > MAX_PENDING:
            self._add_dead_letter(self._queue.pending[0], "too many alerts were waiting.")
        self._wake()

    def _add_dead_letter(
        self, notification: QueuedNotification, reason: str, is_permanent: bool = False
    ) -> None:
        log.error("An alert for %s is now a dead letter: %s", self.name, reason)
        self._queue.add_dead_letter(notification, reason, time.monotonic(), is_permanent)
        self.store(notification.message, reason)
        if self.dead_letter_count > MAX_DEAD_LETTERS:
            self._drop(self._queue.dead_letters[0], "the dead-letter list is full.")

    def _drop(self, notification: QueuedNotification, reason: str) -> None:
        detail = f"{notification.message.event['type']} for {self.name}: {reason}"
        log.error("An alert was dropped: %s", detail)
        self._repository.note("delivery", "dropped an alert", detail=detail)
        self.dropped += 1
        self._remove(notification)

    def _remove(self, notification: QueuedNotification) -> None:
        self._queue.remove(notification)
        row_key = [self.name, notification.event_id]
        self._repository.writer.write(
            ("DELETE FROM outbox WHERE destination = ? AND id = ?", row_key),
            key=("outbox", *row_key),
        )

    def _log_problem(self, error: DeliveryError) -> None:
        if str(error) not in (self._send_problem, self._connection_problem):
            log.warning("Alerts are not reaching %s: %s", self.name, error)

    def _wake(self) -> None:
        self._woken = True
        self._changed.notify()


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except DeliveryError:
        raise
    except Exception as error:  # A library's own fault must not stop the box, nor show a URL.
        problem = f"sending failed with {type(error).__name__}."
        raise DeliveryError(problem, scope="unknown") from None
