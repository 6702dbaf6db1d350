"""The copies of incidents that a damaged database, a restore or a migration leaves behind."""

import os
import shutil
import sqlite3
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from fracas.database import MIGRATION_BACKUP_PREFIX, connect
from fracas.errors import StoreError
from fracas.evidence.store import Store, erasing
from fracas.files import writing
from fracas.storage.salvage import is_intact, salvage_database

DAMAGED_PREFIX = "damaged-"
RESTORE_PREFIX = "before-restore-"
FEATURES_DIRECTORY = "features"


@dataclass(frozen=True)
class StoreCopy:
    name: str
    database_path: Path
    media_directory: Path
    features_directory: Path
    """Any of the three may be missing."""

    def read_kept_flags(self, store: Store) -> dict[str, bool]:
        """Return `kept` by record id. A damaged file is first replaced by its readable rows."""
        if not self.database_path.exists():
            return {}
        try:
            self._repair(store)
            with closing(connect(self.database_path)) as database:
                return dict(database.execute("SELECT id, kept FROM records"))
        except sqlite3.Error as error:
            raise StoreError(f"Cannot read {self.database_path} ({error}).") from error

    def delete_rows(self, store: Store, record_ids: Collection[str]) -> None:
        if not self.database_path.exists():
            return
        try:
            self._repair(store)
            with closing(connect(self.database_path)) as database, database:
                query = "SELECT 1 FROM sqlite_master WHERE name = 'orders'"
                has_fleet_orders = database.execute(query).fetchone()
                for record_id in record_ids:
                    for statement in erasing(record_id):
                        database.execute(*statement)
                    if has_fleet_orders:
                        query = "DELETE FROM orders WHERE box || '.' || id = ?"
                        database.execute(query, [record_id])
        except sqlite3.Error as error:
            raise StoreError(f"Cannot delete from {self.database_path} ({error}).") from error

    def delete_database(self) -> None:
        self.database_path.unlink(missing_ok=True)
        self._delete_side_files()

    def _repair(self, store: Store) -> None:
        if not is_intact(self.database_path):
            with writing(self.database_path, 0o600) as partial:
                salvage_database(self.database_path, store.database, partial)
                self._delete_side_files()

    def _delete_side_files(self) -> None:
        for suffix in ("-wal", "-shm"):
            Path(f"{self.database_path}{suffix}").unlink(missing_ok=True)


def find_copies(store: Store) -> list[StoreCopy]:
    data = store.data
    parts = (store.database.path.name, store.folder.name, FEATURES_DIRECTORY)
    prefixes = {
        path.name.removesuffix(part)
        for prefix in (DAMAGED_PREFIX, MIGRATION_BACKUP_PREFIX)
        for part in parts
        for path in data.glob(f"{prefix}*-{part}")
    }
    prefixes |= {
        f"{path.parent.name}/" for part in parts for path in data.glob(f"{RESTORE_PREFIX}*/{part}")
    }
    return [
        StoreCopy(prefix[:-1], *(data / f"{prefix}{part}" for part in parts))
        for prefix in sorted(prefixes)
    ]


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # The file system may have no hard links.
        shutil.copy2(source, target)
