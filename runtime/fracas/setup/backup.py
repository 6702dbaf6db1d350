"""One ZIP file with all that a box would need again: settings, logins, history and evidence."""

import json
import os
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

from fracas.config.loading import data_folder_of, files_named_in
from fracas.database import MIGRATION_BACKUP_PREFIX, copy_database
from fracas.errors import ConfigError, StoreError
from fracas.evidence.store import Store
from fracas.files import create_temporary_file, remove_temporary_files, sole_use_of, swap, writing
from fracas.storage.copies import DAMAGED_PREFIX, FEATURES_DIRECTORY, RESTORE_PREFIX
from fracas.storage.merge import merge_history

FORMAT = 1
_MANIFEST, _CONFIG, _PASSWORD = "fracas-backup.json", "fracas.yaml", "first-password.txt"
_HISTORY_DATABASES = ("incidents.db", "fleet.db")


def back_up(archive: Path, config: Path | None, data: Path, evidence: bool) -> list[Path]:
    """The service may be running. Returns the files that the settings name outside their folder."""
    if swap.has_interrupted_swap(data):
        with sole_use_of(data):
            pass  # Taking the lock finishes the restore.
    databases = [path for path in _find_databases(data) if path.suffix == ".db"]
    if not (config or databases):
        raise ConfigError(f"There is nothing to back up in {data}. Check --data or --config.")
    if archive.exists():
        raise ConfigError(f"{archive} already exists. Choose another name.")
    remove_temporary_files(archive.parent)
    patterns = ["*.pem", _PASSWORD, f"{FEATURES_DIRECTORY}/[!.]*"]
    if evidence:
        patterns.append("evidence/[!.]*")
    with (
        writing(archive, 0o600, link_directory=data) as partial,
        ZipFile(partial, "w", strict_timestamps=False) as output,
    ):
        output.writestr(_MANIFEST, json.dumps({"format": FORMAT}))
        outside = _add_configuration(output, config) if config else []
        for path in databases:
            with create_temporary_file(archive, link_directory=data) as copy:
                _copy_live_database(path, copy)
                output.write(copy, f"data/{path.name}")
        for pattern in patterns:
            for path in sorted(data.glob(pattern)):
                with suppress(FileNotFoundError):  # Retention has just taken it.
                    output.write(path, f"data/{path.relative_to(data)}")
    return outside


def restore(archive: Path, config: Path | None, data: Path | None) -> tuple[Path, Path | None]:
    """Returns the data folder, and the folder to which all that it replaced was moved."""
    try:
        with ZipFile(archive) as source:
            if (found := json.loads(source.read(_MANIFEST))["format"]) > FORMAT:
                raise StoreError(f"{archive} is in format {found}, from a newer release. Upgrade.")
            return _restore(source, config, data)
    except (BadZipFile, KeyError, ValueError, TypeError, EOFError, zlib.error) as error:
        raise StoreError(
            f"{archive} is not a Fracas back-up, or is damaged. Nothing was changed. Copy it again."
        ) from error


def _add_configuration(output: ZipFile, config: Path) -> list[Path]:
    output.write(config, _CONFIG)
    outside = []
    for path in files_named_in(config):
        relative_path = os.path.relpath(path, config.parent)
        if relative_path.startswith("../"):
            outside.append(path)
        else:
            output.write(path, f"beside/{relative_path}")
    return outside


def _restore(source: ZipFile, config: Path | None, data: Path | None) -> tuple[Path, Path | None]:
    names = source.namelist()
    if any(PurePosixPath(name).is_absolute() or ".." in name.split("/") for name in names):
        raise ValueError
    if (_CONFIG in names) != bool(config):
        raise ConfigError(
            "This back-up holds no configuration. Leave out --config."
            if config
            else "This back-up holds a configuration. Say where it goes, with --config."
        )
    data = data or data_folder_of(config, source.read(_CONFIG) if config else None)
    with sole_use_of(data), swap.create_staging_directory(data) as staging:
        if sum(part.file_size for part in source.infolist()) > shutil.disk_usage(data).free:
            raise StoreError(f"{data} has too little room for this back-up. Free some disk.")
        members = [name for name in names if name.split("/")[0] in (_CONFIG, "data", "beside")]
        source.extractall(staging, members)
        _merge_histories(data, staging)
        for path in staging.glob("data/**/*"):
            path.chmod(0o700 if path.is_dir() else 0o600)
        plan = _create_plan(staging, config, data)
        swap.swap_files(staging, plan)
    previous = data / plan.previous_name
    return data, previous if previous.exists() else None


def _merge_histories(data: Path, staging: Path) -> None:
    for name in _HISTORY_DATABASES:
        if (staging / "data" / name).exists():
            try:
                merge_history(Store(data, name), Store(staging / "data", name), staging)
            except sqlite3.Error as error:
                raise StoreError(
                    f"Cannot read {data / name} ({error}). Nothing was changed. Check the disk."
                ) from error
    # The archive itself is the backup of a database that was migrated here.
    for path in staging.glob(f"data/{MIGRATION_BACKUP_PREFIX}*"):
        path.unlink()


def _create_plan(staging: Path, config: Path | None, data: Path) -> swap.SwapPlan:
    replaced_names = {path.name for path in (*_find_databases(data), *staging.glob("data/*"))}
    external_files = {}
    if config:
        directory = config.absolute().parent
        for path in filter(Path.is_file, staging.glob("beside/**/*")):
            target = directory / path.relative_to(staging / "beside")
            external_files[str(path.relative_to(staging))] = str(target)
        external_files[_CONFIG] = str(config.absolute())
    previous_name = f"{RESTORE_PREFIX}{datetime.now():%Y%m%d-%H%M%S-%f}"
    return swap.SwapPlan(previous_name, sorted({*replaced_names, _PASSWORD}), external_files)


def _find_databases(data: Path) -> list[Path]:
    """Return the databases in use, with their write-ahead logs."""
    ignored_prefixes = (".", DAMAGED_PREFIX, MIGRATION_BACKUP_PREFIX)
    return sorted(path for path in data.glob("*.db*") if not path.name.startswith(ignored_prefixes))


def _copy_live_database(path: Path, copy: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as database:
            copy_database(database, copy)
    except sqlite3.Error as error:
        raise StoreError(f"Cannot copy {path} ({error}). Check both disks.") from error
