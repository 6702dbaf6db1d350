"""Atomic writes, and the removal of the temporary files that a killed process leaves."""

import fcntl
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TEMPORARY_NAME = re.compile(r"\..+\.[0-9a-f]{8}\.partial")
# An empty file this new may belong to a process that is about to lock it.
_LOCK_DELAY_SECONDS = 1.0


@contextmanager
def create_temporary_file(
    beside: Path, mode: int = 0o600, link_directory: Path | None = None
) -> Iterator[Path]:
    """Yield a hidden file in the directory of `beside`. It is locked while it is in use.

    With `link_directory`, a symbolic link there lets `remove_temporary_files` find the file.
    """
    beside.parent.mkdir(parents=True, exist_ok=True)
    path = beside.with_name(f".{beside.name}.{secrets.token_hex(4)}.partial")
    link = link_directory and link_directory / f".link{path.name}"
    if link:
        with suppress(OSError):  # A full or read-only data directory must not prevent a backup.
            link.symlink_to(path.absolute())
    try:
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, mode), "rb") as file:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            yield path
    finally:
        path.unlink(missing_ok=True)
        if link:
            with suppress(OSError):
                link.unlink()


@contextmanager
def writing(path: Path, mode: int = 0o666, link_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary file to write, which then appears at `path` whole or not at all."""
    with create_temporary_file(path, mode, link_directory) as partial:
        yield partial
        sync_path(partial)
        partial.replace(path)
        with suppress(OSError):  # Some file systems cannot sync a directory.
            sync_path(path.parent)


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    with writing(path, mode) as partial:
        partial.write_bytes(content)


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_temporary_files(directory: Path) -> None:
    """Remove the temporary files in `directory` that no running process has locked."""
    for path in directory.glob(".*.partial"):
        target = path.resolve()
        if _TEMPORARY_NAME.fullmatch(target.name):
            with suppress(OSError):
                _remove_unless_locked(target)
                if not target.exists():
                    path.unlink(missing_ok=True)


def _remove_unless_locked(path: Path) -> None:
    with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size or abs(time.time() - status.st_mtime) > _LOCK_DELAY_SECONDS:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()
