"""The data and cache directories, and exclusive use of the data directory."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fracas.errors import ConfigError
from fracas.files.atomic import remove_temporary_files
from fracas.files.swap import recover_interrupted_swap


@contextmanager
def sole_use_of(data: Path) -> Iterator[None]:
    """Lock `data`, and clean up after a killed process.

    A directory that cannot be used at all stops no alert: the store reports it.
    """
    with ExitStack() as stack:
        is_locked = False
        with suppress(OSError):
            data.mkdir(0o700, parents=True, exist_ok=True)
            descriptor = os.open(data, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConfigError(
                    f"Another Fracas service is using {data}. Stop it, or choose another --data."
                ) from None
            is_locked = True
        if is_locked:
            recover_interrupted_swap(data)
            remove_temporary_files(data)
        yield


def cache_folder() -> Path:
    """For files that can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fracas"


def data_folder() -> Path:
    """For what the service keeps between runs."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "fracas"
