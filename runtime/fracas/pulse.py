"""Deadlines that threads set themselves, so that one which hangs is noticed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread, current_thread

STUCK_SECONDS = 60

_due: dict[Thread, float] = {}


def beat(patience: float = 1) -> None:
    """This thread will beat again, or rest, within `patience` times the usual limit."""
    _due[current_thread()] = time.monotonic() + patience * STUCK_SECONDS


def rest() -> None:
    _due.pop(current_thread(), None)


@contextmanager
def watched(patience: float = 1) -> Iterator[None]:
    beat(patience)
    try:
        yield
    finally:
        rest()


def stuck_threads() -> list[str]:
    now = time.monotonic()
    return [thread.name for thread, due in _due.copy().items() if due < now and thread.is_alive()]
