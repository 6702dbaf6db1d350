"""The files that the arguments of `scan` stand for. Each one is either scanned or reported."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fracas.video.files import VIDEO_SUFFIXES, is_video_container


@dataclass
class Discovery:
    videos: list[Path] = field(default_factory=list)
    """It includes a directory that is unreadable or has no video, which then gives an error."""
    skipped: dict[Path, str] = field(default_factory=dict)
    """Each path with its reason."""


def discover_videos(paths: Sequence[Path]) -> Discovery:
    discovery = Discovery()
    for path in paths:
        videos = list(_walk_directory(path, discovery.skipped, {})) if path.is_dir() else []
        discovery.videos += videos or [path]
    return discovery


def _walk_directory(
    directory: Path, skipped: dict[Path, str], visited: dict[Path, Path]
) -> Iterator[Path]:
    """Follows symbolic links. `visited` maps real paths to the paths that first led to them."""
    first_path = visited.setdefault(directory.resolve(), directory)
    if first_path != directory:
        skipped[directory] = f"it is the same directory as {first_path}."
        return
    try:
        entries = sorted(directory.iterdir())
    except OSError:
        yield directory
        return
    for entry in entries:
        # Unlike Path.is_dir, this returns False when permission is denied.
        if os.path.isdir(entry):  # noqa: PTH112
            yield from _walk_directory(entry, skipped, visited)
        elif entry.name.startswith("."):
            skipped[entry] = "it is hidden. Name it as an argument to scan it."
        elif _should_scan(entry):
            yield entry
        else:
            skipped[entry] = "it is not in a known video format."


def _should_scan(path: Path) -> bool:
    """An unreadable file may be a video, so it is scanned and gives an error."""
    if path.suffix.lower() in VIDEO_SUFFIXES or not os.access(path, os.R_OK):
        return True
    return path.is_file() and is_video_container(path)
