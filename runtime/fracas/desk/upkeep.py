"""The threads that keep a ledger stored and tidy, on a box and in the fleet's console."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event as Flag

from fracas.errors import StoreError
from fracas.files import remove_temporary_files
from fracas.memory import give_back_memory
from fracas.service.crew import Crew
from fracas.storage.repository import Ledger

SWEEP_SECONDS = 60.0
_TIDY_SECONDS = 20.0

Chores = Mapping[Callable[[], None], float]
"""Each is done at the start, and then again after its number of seconds."""


@contextmanager
def keeping(ledger: Ledger, crew: Crew, own: Chores) -> Iterator[None]:
    chores = {
        ledger.recover_if_damaged: 0.0,
        ledger.writer.reserve.refill: SWEEP_SECONDS,
        ledger.save_running_time: SWEEP_SECONDS,
        ledger.trim_journal: SWEEP_SECONDS,
        give_back_memory: _TIDY_SECONDS,
        **own,
    }
    writer = crew.start("store", ledger.writer.run)
    crew.start("housekeeping", partial(_keep_house, ledger, chores, stop := Flag()))
    try:
        yield
    finally:
        stop.set()
        ledger.save_running_time()
        ledger.writer.stop()
        writer.join(10)


def _keep_house(ledger: Ledger, chores: Chores, stop: Flag) -> None:
    with suppress(OSError):
        remove_temporary_files(ledger.store.folder)
    due = dict.fromkeys(chores, 0.0)
    due[give_back_memory] = time.monotonic() + _TIDY_SECONDS  # It would slow the start.
    while not stop.is_set():
        for chore, seconds in chores.items():
            if time.monotonic() >= due[chore]:
                due[chore] = time.monotonic() + seconds
                with suppress(StoreError, OSError):  # The writer reports a failing disk.
                    chore()
        stop.wait(1)
