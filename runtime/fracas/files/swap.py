"""Replacing a configuration and the contents of a data directory as one transaction.

The new files are staged, and a plan is written beside them. Replacing the configuration is the
commit point, because the service reads it before it can run a recovery. After a kill, the next
process rolls the swap forward if the configuration is the new one, and back if it is not.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import mkdtemp

from fracas.errors import StoreError
from fracas.files.atomic import remove_temporary_files, sync_path, write_atomically

_STAGING_PREFIX = ".restoring-"
_PLAN_NAME = "plan.json"
_OLD_FILES_COPIED = "old-files-copied"
_OLD_FILES_MOVED = "old-files-moved"


@dataclass(frozen=True)
class SwapPlan:
    previous_name: str
    """The subdirectory of the data directory that receives everything that is replaced."""
    replaced_names: list[str]
    """The entries of the data directory that give way to the staged `data/`."""
    external_files: dict[str, str]
    """Absolute target paths by staged relative path. The configuration is the last."""


@contextmanager
def create_staging_directory(data: Path) -> Iterator[Path]:
    """The caller holds the lock on `data`."""
    try:
        yield Path(mkdtemp(prefix=_STAGING_PREFIX, dir=data))
    finally:
        recover_interrupted_swap(data)


def swap_files(staging: Path, plan: SwapPlan) -> None:
    os.sync()
    write_atomically(staging / _PLAN_NAME, json.dumps(asdict(plan)).encode(), 0o600)
    _roll_forward(staging, plan)


def has_interrupted_swap(data: Path) -> bool:
    return any(data.glob(f"{_STAGING_PREFIX}*/{_PLAN_NAME}"))


def recover_interrupted_swap(data: Path) -> None:
    for staging in data.glob(f"{_STAGING_PREFIX}*"):
        if (staging / _PLAN_NAME).exists():
            plan = SwapPlan(**json.loads((staging / _PLAN_NAME).read_bytes()))
            try:
                for target in plan.external_files.values():
                    remove_temporary_files(Path(target).parent)
                if _is_committed(staging, plan):
                    _roll_forward(staging, plan)
                else:
                    _roll_back(staging, plan)
            except OSError as error:
                raise StoreError(
                    f"Cannot finish the interrupted restore in {staging} ({error}). "
                    "Check the disk's space and permissions, and run `fracas restore` again."
                ) from error
        shutil.rmtree(staging, ignore_errors=True)


def _is_committed(staging: Path, plan: SwapPlan) -> bool:
    if not plan.external_files:
        return True
    name, target = list(plan.external_files.items())[-1]
    return _has_same_content(staging / name, Path(target)) or (staging / _OLD_FILES_MOVED).exists()


def _has_same_content(source: Path, target: Path) -> bool:
    return target.exists() and target.read_bytes() == source.read_bytes()


def _roll_forward(staging: Path, plan: SwapPlan) -> None:
    """Each step can be repeated after a kill."""
    data = staging.parent
    previous = data / plan.previous_name
    if not (staging / _OLD_FILES_COPIED).exists():
        for name, target in plan.external_files.items():
            if Path(target).exists():
                previous.mkdir(0o700, exist_ok=True)
                write_atomically(previous / name, Path(target).read_bytes(), 0o600)
        write_atomically(staging / _OLD_FILES_COPIED, b"")
    if not (staging / _OLD_FILES_MOVED).exists():
        for name, target in plan.external_files.items():
            if not _has_same_content(staging / name, Path(target)):
                write_atomically(Path(target), (staging / name).read_bytes(), 0o600)
        for name in plan.replaced_names:
            if (data / name).exists():
                previous.mkdir(0o700, exist_ok=True)
                (data / name).replace(previous / name)
        sync_path(data)
        write_atomically(staging / _OLD_FILES_MOVED, b"")
    for path in sorted(staging.glob("data/*")):
        path.replace(data / path.name)
    sync_path(data)
    (staging / _PLAN_NAME).unlink()


def _roll_back(staging: Path, plan: SwapPlan) -> None:
    previous = staging.parent / plan.previous_name
    if (staging / _OLD_FILES_COPIED).exists():
        for name, target in plan.external_files.items():
            if not _has_same_content(staging / name, Path(target)):
                continue
            if (previous / name).exists():
                write_atomically(Path(target), (previous / name).read_bytes(), 0o600)
            else:
                Path(target).unlink()
    # Data files have moved already if someone edited the new configuration after the kill.
    for name in plan.replaced_names:
        if (previous / name).exists():
            (previous / name).replace(staging.parent / name)
    (staging / _PLAN_NAME).unlink()
    shutil.rmtree(previous, ignore_errors=True)
