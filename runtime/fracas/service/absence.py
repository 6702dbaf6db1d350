"""A note of when the box last watched, so that the next start can say what was missed."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from fracas.wall_clock import is_plausible

_BOOT = Path("/proc/sys/kernel/random/boot_id")


class LastWatch(BaseModel):
    format: Literal[1] = 1
    boot: str = Field(default_factory=lambda: _BOOT.read_text().strip())
    uptime: float = Field(default_factory=lambda: time.clock_gettime(time.CLOCK_BOOTTIME))
    clock: float | None = Field(default_factory=lambda: time.time() if is_plausible() else None)
    blind_seconds: dict[str, float] = {}

    def seconds_until(self, later: "LastWatch") -> float:
        """Across a reboot it is at least the uptime, whatever the clock says."""
        if later.boot == self.boot:
            return later.uptime - self.uptime
        return max(later.uptime, later.clock - self.clock if later.clock and self.clock else 0)


class WatchNote:
    def __init__(self, data: Path) -> None:
        self.path = data / "last-watch.json"

    def read(self) -> LastWatch | None:
        """None on a box that has never watched."""
        try:
            return LastWatch.model_validate_json(self.path.read_bytes())
        except OSError:
            return None
        except ValueError:  # Torn by a power cut.
            return LastWatch(boot="", clock=None)

    def write(self, blind_seconds: dict[str, float]) -> None:
        """In place and unsynced: that works on a full disk, and spares an SD card."""
        note = LastWatch(blind_seconds=blind_seconds).model_dump_json().encode()
        with (
            suppress(OSError),
            os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file,
        ):
            file.write(note.ljust(os.fstat(file.fileno()).st_size))
