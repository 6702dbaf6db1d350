"""The videos to evaluate on, and when each shows a fight."""

import csv
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fracas.errors import DatasetError
from fracas.video.files import videos_under
from fracas_export.training.dataset import Clip, class_name

Span = tuple[float, float]


@dataclass(frozen=True)
class Video:
    path: Path
    set: str
    fights: tuple[Span, ...]
    """Start and end, in seconds."""


def from_clips(clips: Sequence[Clip], alert_class: str) -> list[Video]:
    """A clip of the alert class counts as one fight from end to end."""
    return [Video(c.path, c.set, ((0, math.inf),) * (c.label == alert_class)) for c in clips]


def from_table(roots: Sequence[Path], table: Path) -> list[Video]:
    """Every video in the folders. Those that the table does not list are calm."""
    fights = _read_fights(table)
    videos = {
        path.resolve(): Video(path, root.resolve().name, tuple(sorted(fights[path.resolve()])))
        for root in roots
        for path in videos_under(root)
    }
    if missing := [path for path in fights if path not in videos]:
        raise DatasetError(
            f"{table} lists {missing[0]}, which is not a video in the folders given. "
            "Paths are relative to the table."
        )
    if not videos:
        raise DatasetError("These folders hold no videos. Check the paths.")
    return list(videos.values())


def _read_fights(table: Path) -> dict[Path, list[Span]]:
    fights: dict[Path, list[Span]] = defaultdict(list)
    form = "It should be comma-separated UTF-8, with the columns path, start and end."
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, skipinitialspace=True, restval="")
            rows.fieldnames = [class_name(name) for name in rows.fieldnames or ()]
            if not {"path", "start", "end"} <= set(rows.fieldnames):
                raise DatasetError(f"The first line of {table} lacks a column. {form}")
            for row in rows:
                if any(row.values()):
                    path = (table.parent / row["path"].strip()).resolve()
                    fights[path].append(_span(row, f"{table}, line {rows.line_num}"))
    except (OSError, UnicodeError, csv.Error) as error:
        raise DatasetError(f"Cannot read {table} ({error}). {form}") from error
    return fights


def _span(row: dict[str, str], place: str) -> Span:
    try:
        start, end = (
            sum(float(part) * 60**power for power, part in enumerate(row[key].split(":")[::-1]))
            for key in ("start", "end")
        )
    except ValueError:
        start = end = math.nan
    # A decimal comma splits a time into two cells, which the reader files under None.
    if not 0 <= start < end < math.inf or None in row:
        raise DatasetError(f"{place}: write a start and a later end, such as 75.5 or 0:01:15.5.")
    return start, end
