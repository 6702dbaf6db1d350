"""Which alert to attempt next, and when to give up on one. Pure: callers pass the time.

Each incident's alerts go in order, and no alert waits for those of another incident.
"""

import random
from dataclasses import dataclass

from fracas.notify.message import LATE_SECONDS, DeliveryError, Message

FIRST_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 15.0
MAX_RETRY_AFTER_SECONDS = 60.0
MAX_DEAD_LETTER_RETRY_SECONDS = 600.0
MAX_REJECTIONS = 3
_FAILURES_BEFORE_OVERTAKING = 5


@dataclass(eq=False)
class QueuedNotification:
    message: Message
    due_at: float
    """When it should have been delivered, on the monotonic clock."""
    is_new: bool = True
    """It is attempted at once, whatever the destination answered before."""
    failed_at: float = 0.0
    failure_count: int = 0
    rejection_count: int = 0
    """Failures that the destination's state does not explain."""
    is_suspect: bool = False
    """The destination has accepted another message since this one first failed."""
    dead_letter_reason: str | None = None
    dead_letter_retry_at: float | None = None
    dead_letter_delay: float = MAX_RETRY_SECONDS

    @property
    def event_id(self) -> str:
        return self.message.event["id"]

    @property
    def record_id(self) -> str | None:
        return self.message.event["data"].get("id")

    @property
    def order_key(self) -> str:
        return self.record_id or self.event_id


class DeliveryQueue:
    def __init__(self) -> None:
        self.pending: list[QueuedNotification] = []
        self.dead_letters: list[QueuedNotification] = []
        self._overtaking: QueuedNotification | None = None
        self.reset_backoff()

    def reset_backoff(self) -> None:
        self.retry_at = 0.0
        self._backoff_seconds = FIRST_RETRY_SECONDS

    def add(self, notification: QueuedNotification) -> None:
        if notification.is_new:
            for earlier in self.pending:
                earlier.is_new |= earlier.order_key == notification.order_key
        self.pending.append(notification)

    def remove(self, notification: QueuedNotification) -> None:
        self.pending = [other for other in self.pending if other is not notification]
        self.dead_letters = [other for other in self.dead_letters if other is not notification]

    def choose_next(self, now: float) -> QueuedNotification | None:
        """New alerts go first, then retries in rotation. Within each, a current fight is first."""
        if self._overtaking in self.pending:
            return self._overtaking
        oldest_by_key: dict[str, QueuedNotification] = {}
        for notification in self.pending:
            oldest_by_key.setdefault(notification.order_key, notification)
        may_retry = now >= self.retry_at
        candidates = [
            each
            for each in oldest_by_key.values()
            if each.due_at <= now and (each.is_new or may_retry)
        ]
        if candidates:
            return min(
                candidates,
                key=lambda each: (not each.is_new, not _is_urgent(each, now), each.failed_at),
            )
        for each in self.dead_letters:
            if each.dead_letter_retry_at is not None and each.dead_letter_retry_at <= now:
                return each
        return None

    def record_success(self, notification: QueuedNotification) -> list[QueuedNotification]:
        """Return the alerts of the same incident that this one has overtaken."""
        overtaken = []
        if self._overtaking is notification and notification in self.pending:
            earlier = self.pending[: self.pending.index(notification)]
            overtaken = [each for each in earlier if each.order_key == notification.order_key]
        self._overtaking = None
        self.remove(notification)
        self.reset_backoff()
        for other in self.pending:
            other.is_suspect |= other.failure_count > 0
            other.failed_at = 0.0
        return overtaken

    def record_failure(
        self, notification: QueuedNotification, error: DeliveryError, now: float
    ) -> bool:
        """Return whether the failure is the message's own, so that it is a dead letter."""
        was_overtaking = self._overtaking is not None
        self._overtaking = None
        notification.is_new = False
        notification.failed_at = now
        self._delay_retries(now, error.retry_after)
        if error.scope == "destination":
            for other in self.pending:
                other.is_suspect = False
            return False
        notification.failure_count += 1
        if error.scope == "message" or notification.is_suspect:
            notification.rejection_count += 1
        if notification.rejection_count >= MAX_REJECTIONS:
            return True
        if notification.failure_count >= _FAILURES_BEFORE_OVERTAKING and not was_overtaking:
            # Only another message can show whether the destination works.
            successors = [
                other
                for other in self.pending
                if other.order_key == notification.order_key and other is not notification
                if other.due_at <= now
            ]
            self._overtaking = min(successors, key=lambda other: other.failed_at, default=None)
        return False

    def _delay_retries(self, now: float, retry_after: float) -> None:
        backoff_seconds = self._backoff_seconds * random.uniform(0.8, 1)
        self.retry_at = now + max(backoff_seconds, min(retry_after, MAX_RETRY_AFTER_SECONDS))
        self._backoff_seconds = min(2 * self._backoff_seconds, MAX_RETRY_SECONDS)

    def add_dead_letter(
        self, notification: QueuedNotification, reason: str, now: float, is_permanent: bool
    ) -> None:
        """Unless the failure `is_permanent`, the alert is still attempted now and then."""
        self.remove(notification)
        self.dead_letters.append(notification)
        notification.dead_letter_reason = reason
        delay = min(2 * notification.dead_letter_delay, MAX_DEAD_LETTER_RETRY_SECONDS)
        notification.dead_letter_delay = delay
        notification.dead_letter_retry_at = None if is_permanent else now + delay


def _is_urgent(notification: QueuedNotification, now: float) -> bool:
    is_fight = notification.message.event["type"] == "incident.started"
    return is_fight and now - notification.due_at < LATE_SECONDS
