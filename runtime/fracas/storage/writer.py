"""Writing to the store in order, from a thread of its own, so that no alert waits for a disk."""

import logging
import time
from collections.abc import Hashable, Sequence
from threading import Condition, Lock, RLock

from fracas.errors import StoreError
from fracas.evidence.store import Statement, Store
from fracas.storage.reserve import DiskReserve

log = logging.getLogger(__name__)

MAX_PENDING_WRITES = 20_000
_RETRY_SECONDS = 2.0
_STUCK_SECONDS = 10.0


class Writer:
    """Commits everything that is pending as one transaction, and retries until that succeeds."""

    def __init__(self, store: Store) -> None:
        self.reserve = DiskReserve(store.data)
        self.together = RLock()
        """What is written while this is held reaches the disk in one transaction."""
        self.flush_lock = Lock()
        """Nothing is written to the file while this is held. Acquire it before `together`."""
        self.pause_reason: str | None = None
        self._store = store
        self._pending: dict[Hashable, Sequence[Statement]] = {}
        self._changed = Condition(self.together)
        self._pending_since: float | None = None
        self._error: str | None = None
        self._refused_count = 0
        self._stopped = False

    @property
    def problem(self) -> str | None:
        since = self._pending_since
        cause = self.pause_reason or self._error
        if not cause and since is not None and time.monotonic() - since > _STUCK_SECONDS:
            cause = "The disk is not answering."
        if cause and self._refused_count:
            cause += f" {self._refused_count} audit entries about no incident were dropped."
        return cause and f"Incidents are not being stored. {cause}"

    def write(self, *statements: Statement, key: Hashable = None, optional: bool = False) -> None:
        """Queue `statements`. They replace the pending ones that have the same `key`.

        Keys keep the queue to one write for each row, so no record or alert is ever dropped.
        An `optional` write is refused and counted while `MAX_PENDING_WRITES` are pending.
        """
        with self._changed:
            if optional and len(self._pending) >= MAX_PENDING_WRITES:
                self._refused_count += 1
                return
            _append_write(self._pending, object() if key is None else key, statements)
            self._pending_since = self._pending_since or time.monotonic()
            self._changed.notify_all()

    def wait(self, seconds: float) -> bool:
        """True once all is on the disk. It does not wait for a disk that is known to fail."""
        with self._changed:
            self._changed.wait_for(lambda: self._pending_since is None or self.problem, seconds)
            return self._pending_since is None

    def resume(self) -> None:
        with self._changed:
            self.pause_reason = None
            self._changed.notify_all()

    def flush(self) -> bool:
        """Attempt one transaction in this thread. Return whether it was committed."""
        with self.flush_lock:
            with self._changed:
                if self.pause_reason:
                    return False
                batch = self._pending
                self._pending = {}
            error = self._commit([statement for write in batch.values() for statement in write])
            with self._changed:
                if error:
                    for key, statements in self._pending.items():
                        _append_write(batch, key, statements)
                    self._pending = batch
                elif not self._pending:
                    self._pending_since = None
                self._error = error
                self._changed.notify_all()
        return error is None

    def run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._stopped or (self._pending and not self.pause_reason)
                )
                is_last = self._stopped
            is_committed = self.flush()
            if is_last:
                return
            if not is_committed:
                with self._changed:
                    self._changed.wait_for(lambda: self._stopped, _RETRY_SECONDS)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _commit(self, statements: list[Statement]) -> str | None:
        try:
            self.reserve.run(lambda: self._store.run(statements))
        except StoreError as error:
            if not self._error:
                log.error("%s Alerts go on, and incidents wait in memory.", error)
            return str(error)
        if self._error:
            log.info("Incidents are being stored again.")
        if self._refused_count:
            log.error("%d audit entries about no incident were dropped.", self._refused_count)
            self._refused_count = 0
        return None


def _append_write(
    queue: dict[Hashable, Sequence[Statement]], key: Hashable, statements: Sequence[Statement]
) -> None:
    queue.pop(key, None)
    queue[key] = statements
