"""A limit on simultaneous connection attempts to one host.

Some recorders set up one session at a time. If all their channels ask at once, all time out.
"""

from functools import lru_cache
from threading import Lock

from fracas.video.address import Address

MAX_ATTEMPTS_PER_HOST = 2
# So that dead channels, which hold a slot until they time out, delay working ones least.
_FAILURE_PENALTY_SECONDS = 30.0


class HostSlots:
    def __init__(self) -> None:
        self.lock = Lock()
        self.holders: set[ConnectionSlot] = set()
        self.priorities: dict[ConnectionSlot, float] = {}
        """Of the streams that wait. The lowest goes first."""


class ConnectionSlot:
    """One stream's claim on its host. It is held from the start of an attempt until data comes."""

    def __init__(self, host: HostSlots | None = None) -> None:
        self._host = host or HostSlots()
        self._has_failed = False

    def try_acquire(self, now: float) -> bool:
        """After False, the stream stays in the host's queue until `release` is called."""
        host = self._host
        with host.lock:
            penalty = _FAILURE_PENALTY_SECONDS if self._has_failed else 0
            priority = host.priorities.setdefault(self, now + penalty)
            ahead_count = sum(other < priority for other in host.priorities.values())
            if len(host.holders) + ahead_count >= MAX_ATTEMPTS_PER_HOST:
                return False
            del host.priorities[self]
            host.holders.add(self)
            return True

    def start_attempt(self) -> None:
        """The attempt counts as failed until `mark_connected` is called."""
        self._has_failed = True

    def mark_connected(self) -> None:
        self._has_failed = False
        self.release()

    def release(self) -> None:
        with self._host.lock:
            self._host.holders.discard(self)
            self._host.priorities.pop(self, None)


def create_slot(address: Address) -> ConnectionSlot:
    return ConnectionSlot(_get_host_slots(address.endpoint) if address.endpoint else None)


@lru_cache(1024)
def _get_host_slots(_endpoint: tuple[str, int]) -> HostSlots:
    return HostSlots()
