"""Clips decoded once, by the runtime's own reader, and kept on disk as plain frames."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fracas.board import core_count
from fracas.errors import VideoError
from fracas.files import writing
from fracas.inference.inputs import view_for
from fracas.progress import progress_bar
from fracas.video.files import duration_of, read_frames
from fracas.video.view import View
from fracas_export.architecture import Architecture
from fracas_export.training.dataset import Clip

log = logging.getLogger(__name__)

# Part of each file's name: raise it when the reader's output changes.
_VERSION = 1


@dataclass(frozen=True)
class Decoded:
    clip: Clip
    file: Path
    view: View
    rate: float

    def steps(self) -> np.ndarray:
        """One record for each model step, with `time` and `pixels`."""
        return np.memmap(self.file, _record(self.view), "r")


@dataclass(frozen=True)
class Cache:
    folder: Path
    view: View
    rate: float
    frames_per_clip: int | None = None
    """If set, each clip gets the rate that spreads this many frames over it."""

    def decode_all(self, clips: Sequence[Clip]) -> list[Decoded]:
        """An unreadable clip is named and left out."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with progress_bar() as bar, ThreadPoolExecutor(core_count()) as pool:
            results = bar.track(pool.map(self._decode, clips), len(clips), description="Decoding")
            return [decoded for decoded in results if decoded]

    def _decode(self, clip: Clip) -> Decoded | None:
        try:
            seconds = duration_of(clip.path) if self.frames_per_clip else None
            rate = self.frames_per_clip / seconds if self.frames_per_clip and seconds else self.rate
            stat = clip.path.stat()
            key = repr((_VERSION, clip.path, stat.st_size, stat.st_mtime_ns, self.view, rate))
            file = self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.frames"
            if not file.exists():
                self._write(clip, rate, file)
        except (VideoError, FileNotFoundError) as error:
            log.warning("Skipped %s: %s", clip.path, error)
            return None
        return Decoded(clip, file, self.view, rate)

    def _write(self, clip: Clip, rate: float, file: Path) -> None:
        with writing(file, 0o600) as partial, partial.open("wb") as output:
            for frame in read_frames(clip.path, self.view, rate):
                record = np.array((frame.tick.time, frame.pixels), _record(self.view))
                output.write(record.tobytes() * max(frame.tick.steps, 1))


def cache_for(architecture: Architecture, folder: Path, as_in_paper: bool) -> Cache:
    """2s-MDCN's paper spreads its window over each clip, however long."""
    spread = architecture.window if as_in_paper and architecture.network == "mdcn" else None
    view = view_for(architecture.inputs, architecture.size)
    return Cache(folder, view, architecture.rate, spread)


def _record(view: View) -> np.dtype:
    shape = (*view.size[::-1], 3) if view.colour else view.size[::-1]
    return np.dtype([("time", "<f8"), ("pixels", "u1", shape)])
