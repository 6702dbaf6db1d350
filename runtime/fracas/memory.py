"""Keeping the memory of a process that runs for months flat."""

import ctypes
import gc
from contextlib import suppress

_M_ARENA_MAX = -8


def share_arenas() -> None:
    """Call before threads start. With many arenas, each reconnection leaves holes in another."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)


def spare_what_is_loaded() -> None:
    """A collection then looks only at newer objects, and holds up scoring for milliseconds."""
    gc.freeze()


def give_back_memory() -> None:
    # Python collects by the count of objects, blind to the video buffers that a few of them hold.
    gc.collect()
    # glibc keeps what ended threads have freed, and each reconnection ends a few.
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
