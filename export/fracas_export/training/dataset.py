"""Finding labelled clips in folders, and holding some groups of them back for validation."""

import csv
import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from fracas.errors import DatasetError
from fracas.files import hash_file
from fracas.video.files import videos_under
from fracas_export.architecture import CALM, FIGHT

log = logging.getLogger(__name__)

VALIDATION_SHARE = 0.15
DRAWN_SET = "drawn"

# RWF-2000 calls its test split "val", so neither is trained on.
_SPLITS = {"train": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")

Use = Literal["train", "test", "all"]


@dataclass(frozen=True)
class Clip:
    path: Path
    set: str
    label: str
    group: str
    """Clips of one group, such as one camera view, stay on one side of a split."""


class Parts(NamedTuple):
    train: list[Clip]
    validation: list[Clip]
    test: list[Clip]


def class_name(folder_name: str) -> str:
    """`NonFight`, `non_fight` and `Non-Fight` are one class."""
    return re.sub(r"[\s_-]", "", folder_name.casefold())


def find_clips(roots: Sequence[Path], groups: Mapping[Path, str], use: Use = "train") -> list[Clip]:
    """The clips of every set at or below the roots. A set without splits serves any use."""
    clips: dict[Path, Clip] = {}
    skipped_roots = []
    for root in roots:
        if not root.is_dir():
            raise DatasetError(f"{root} is not a folder. Check the path.")
        everything = list(_clips_under(root.resolve(), groups))
        tested = {clip.set for split, clip in everything if split == "test"}
        found = [
            clip
            for split, clip in everything
            if use == "all"
            or split in (use, None)
            or (use == "test" and split == "val" and clip.set not in tested)
        ]
        if everything and not found and root.resolve().name.casefold() in _SPLITS:
            skipped_roots.append(root)
        elif not found:
            raise DatasetError(
                f"No {'test' if use == 'test' else 'training'} clips in {root}. It should hold one "
                "folder of videos for each class, such as Fight/ and NonFight/, either directly "
                f"or under {'test/ or val/' if use == 'test' else 'train/'}."
            )
        clips |= {clip.path: clip for clip in found}
    if skipped_roots and not clips:
        purpose = "evaluation" if use == "test" else "training"
        raise DatasetError(
            f"{skipped_roots[0]} is a split that is never used for {purpose}. "
            "Give its parent directory, or rename it."
        )
    for root in skipped_roots:
        log.info("Skipped %s, which is another split.", root)
    if groups and not any(path.resolve() in groups for path in clips):
        raise DatasetError(
            f"No path in the --groups file names one of these clips; its first is "
            f"{next(iter(groups))}. Write paths relative to that file."
        )
    return list(clips.values())


def compute_digest(path: Path) -> str:
    """Identifies a clip by its content, whatever it is called."""
    return hash_file(path)[:16]


def read_groups(table: Path) -> dict[Path, str]:
    """A CSV file with `path` (relative to the file) and `group` columns."""
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, skipinitialspace=True)
            rows.fieldnames = [class_name(name) for name in rows.fieldnames or ()]
            groups = {
                (table.parent / row["path"].strip()).resolve(): row["group"].strip()
                for row in rows
                if any(row.values())
            }
    except (OSError, UnicodeError, KeyError, AttributeError, csv.Error) as error:
        raise DatasetError(
            f"Cannot read groups from {table} ({error}). "
            "It should be a comma-separated UTF-8 file whose first line names `path` and `group`."
        ) from error
    if not groups:
        raise DatasetError(f"{table} lists no clips. Add rows of `path` and `group`.")
    return groups


def hold_back(clips: Sequence[Clip]) -> set[Clip]:
    """Whole groups that make up the validation share of each set and class.

    The choice depends only on the groups' names, so every model is validated on the same clips.
    """
    by_group: dict[tuple[str, str], list[Clip]] = defaultdict(list)
    for clip in clips:
        by_group[clip.set, clip.group].append(clip)
    totals = Counter((clip.set, clip.label) for clip in clips)
    taken: Counter[tuple[str, str]] = Counter()
    held: set[Clip] = set()
    for key in sorted(by_group, key=lambda key: hashlib.sha256(key[1].encode()).digest()):
        adds = Counter((clip.set, clip.label) for clip in by_group[key])
        wanted = any(taken[kind] < VALIDATION_SHARE * totals[kind] for kind in adds)
        fits = all(taken[kind] + adds[kind] <= 2 * VALIDATION_SHARE * totals[kind] for kind in adds)
        if wanted and fits:
            taken += adds
            held.update(by_group[key])
    return held


def split_at_random(clips: Sequence[Clip], number: int) -> Parts:
    """SpikeConvFlowNet's protocol: 70, 10 and 20% of each class, by clip and not by group."""
    parts = Parts([], [], [])
    for label in sorted({clip.label for clip in clips}):
        members = sorted(
            (clip for clip in clips if clip.label == label),
            key=lambda c: hashlib.sha256(ascii((number, c.set, c.path.name)).encode()).digest(),
        )
        ends = [round(share * len(members)) for share in (0, 0.7, 0.8, 1)]
        for part, (start, end) in zip(parts, pairwise(ends), strict=True):
            part += members[start:end]
    return parts


def _clips_under(root: Path, groups: Mapping[Path, str]) -> Iterator[tuple[str | None, Clip]]:
    """Each clip with the split that its folder names, if any."""
    # A root that is itself a split, as in `RWF-2000/*`, keeps that split's meaning.
    base = root.parent if root.name.casefold() in _SPLITS else root
    for path in videos_under(root):
        folders = [base.name, *path.relative_to(base).parts[:-1]]
        splits = {
            at: _SPLITS[name.casefold()]
            for at, name in enumerate(folders)
            if at and name.casefold() in _SPLITS
        }
        split = next((name for name in ("test", "val", "train") if name in splits.values()), None)
        named = [at for at, name in enumerate(folders) if at and class_name(name) in (FIGHT, CALM)]
        if splits and min(splits) < len(folders) - 1:
            set_name, label = folders[min(splits) - 1], folders[min(splits) + 1]
        elif len(folders) > 1:
            at = min(named, default=1)
            set_name, label = folders[at - 1], folders[at]
        else:
            continue
        yield split, Clip(path, set_name, class_name(label), groups.get(path.resolve(), path.name))
