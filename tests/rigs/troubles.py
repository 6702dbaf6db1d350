"""A disk that fills or damages a file, and a clock that jumps, for one service."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def small_disk(folder, size):
    """Needs a mount namespace of our own, as `make soak` gives."""
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with (disk / "filler").open("ab") as filler, suppress(OSError):
        os.posix_fallocate(filler.fileno(), filler.tell(), shutil.disk_usage(disk).free)


def damage(database):
    with database.open("r+b") as file:
        file.seek(4096)
        file.write(b"x" * 4096)


class Clock:
    """The time of day, for a process that is started with `environment`."""

    def __init__(self, folder):
        self._file = folder / "clock"
        self.shift(0)
        # libfaketime breaks the call behind time.sleep, but not the one behind a timed wait.
        mend = "import threading, time; time.sleep = lambda s: threading.Event().wait(s)"
        (folder / "sitecustomize.py").write_text(mend)
        self.environment = os.environ | {
            "PYTHONPATH": f"{folder}:{os.environ.get('PYTHONPATH', folder)}",
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "FAKETIME_DISABLE_SHM": "1",
        }

    def shift(self, seconds):
        (new := self._file.with_suffix(".new")).write_text(f"{round(seconds):+}\n")
        new.replace(self._file)


def held_by(process):
    """Megabytes, descriptors and threads. Pages of libraries are left out: the kernel drops and
    reads them again as it likes."""
    proc = Path(f"/proc/{process}")
    _, resident, from_files, *_ = map(int, (proc / "statm").read_text().split())
    megabytes = (resident - from_files) * os.sysconf("SC_PAGESIZE") / 1e6
    return megabytes, *(len(list((proc / part).iterdir())) for part in ("fd", "task"))
