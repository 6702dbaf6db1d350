"""Disk space that is allocated in advance, so that records can be stored on a full disk."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock

from fracas.database import DamagedStoreError
from fracas.errors import StoreError

RESERVE_BYTES = 16 * 2**20
_MAX_DISK_FRACTION = 0.25
_FIRST_RELEASE_BYTES = 2**19


class DiskReserve:
    """A file that shrinks only for the duration of a write.

    Whatever filled the disk would take any space that was left free for longer.
    """

    def __init__(self, data: Path) -> None:
        self._path = data / "reserved-space"
        self._lock = Lock()

    @property
    def size(self) -> int:
        try:
            return self._path.stat().st_size
        except OSError:
            return 0

    def refill(self) -> None:
        """Allocate as much of the reserve as the disk has room for."""
        with self._lock, suppress(OSError):
            usage = shutil.disk_usage(self._path.parent)
            target_size = min(RESERVE_BYTES, int(usage.total * _MAX_DISK_FRACTION))
            missing_bytes = min(target_size - self.size, usage.free)
            if missing_bytes > 0:
                descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
                with os.fdopen(descriptor, "wb"):
                    os.posix_fallocate(descriptor, self.size, missing_bytes)

    def run(self, write: Callable[[], None]) -> None:
        """Call `write`, and again with more of the reserve while it fails on a full disk."""
        release_bytes = _FIRST_RELEASE_BYTES
        try:
            while True:
                try:
                    return write()
                except StoreError as error:
                    if isinstance(error, DamagedStoreError) or not self._release(release_bytes):
                        raise
                release_bytes *= 2
        finally:
            if release_bytes > _FIRST_RELEASE_BYTES:
                self.refill()

    def _release(self, byte_count: int) -> bool:
        with self._lock, suppress(OSError):
            if self.size and shutil.disk_usage(self._path.parent).free < byte_count:
                os.truncate(self._path, max(self.size - byte_count, 0))
                return True
        return False
