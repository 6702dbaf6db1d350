"""Writing evidence files. What the disk refuses waits in memory, and is tried again."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from fracas import pulse
from fracas.errors import VideoError

log = logging.getLogger(__name__)

MOST_HELD_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Exhibit:
    path: Path
    size: int
    """Of what it holds in memory."""
    write: Callable[[Path], None]
    done: Callable[[], None]
    """Is called after each attempt."""


class Shelf:
    def __init__(self) -> None:
        self.problem: str | None = None
        self._held: dict[Path, Exhibit] = {}
        self._lock = Lock()

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def put(self, exhibit: Exhibit) -> None:
        self._attempt(exhibit)
        exhibit.done()

    def try_again(self) -> None:
        """Call it from the thread that puts clips, so that only one is encoded at a time."""
        for exhibit in list(self._held.values()):
            if not self._attempt(exhibit):
                return
            exhibit.done()

    def _attempt(self, exhibit: Exhibit) -> bool:
        cause, disk = None, False
        try:
            with pulse.watched(patience=30):
                exhibit.write(exhibit.path)
        except Exception as error:  # A pool's thread would otherwise lose it in silence.
            disk = isinstance(error, OSError)
            cause = str(error) if disk or isinstance(error, VideoError) else repr(error)
            if not self.problem:
                log.error("Evidence could not be saved: %s", cause)
        with self._lock:
            self._held.pop(exhibit.path, None)
            if disk:
                self._hold(exhibit)
            if cause or not self._held:
                self.problem = cause and f"Evidence could not be saved: {cause}"
        return cause is None

    def _hold(self, exhibit: Exhibit) -> None:
        self._held[exhibit.path] = exhibit
        while sum(each.size for each in self._held.values()) > MOST_HELD_BYTES:
            largest = max(self._held.values(), key=lambda each: each.size)
            log.error("%s was given up: too much evidence is waiting.", largest.path.name)
            del self._held[largest.path]
