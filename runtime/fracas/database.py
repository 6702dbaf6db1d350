"""Opening and migrating one of the data directory's SQLite files."""

import logging
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fracas.errors import StoreError
from fracas.files import writing

log = logging.getLogger(__name__)

MIGRATION_BACKUP_PREFIX = "before-migration-"

_DAMAGE = ("malformed", "not a database", "Could not decode")
# Sharing a database takes a file of its own, so on a full disk it can be read only alone.
_SHARING_BYTES = 2**18


class DamagedStoreError(StoreError):
    """The file itself is broken, so trying again will not help."""


@dataclass(frozen=True)
class Database:
    path: Path
    schema: str
    """The statements that create format 1. They never change after a release."""
    migrations: Sequence[str] = ()
    """`migrations[0]` turns format 1 into format 2, and so on. Only append to it."""

    @property
    def format(self) -> int:
        return 1 + len(self.migrations)

    @contextmanager
    def opened(self) -> Iterator[sqlite3.Connection]:
        """One transaction. Any thread or process may open its own."""
        try:
            if not self.path.exists():
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.path.touch(0o600)
            with closing(connect(self.path)) as database, database:
                if self._read_format(database) < self.format:
                    self._migrate(database)
                yield database
        except (sqlite3.Error, OSError) as error:
            if is_damage(error):
                raise DamagedStoreError(
                    f"Cannot use {self.path}: it is damaged. Move it away to start afresh."
                ) from error
            raise StoreError(
                f"Cannot use {self.path} ({error}). Check the disk's space and permissions."
            ) from error

    def _read_format(self, database: sqlite3.Connection) -> int:
        (stored_format,) = database.execute("PRAGMA user_version").fetchone()
        if stored_format > self.format:
            raise StoreError(f"{self.path} is from a newer release. Upgrade Fracas.")
        return stored_format

    def _migrate(self, database: sqlite3.Connection) -> None:
        """Back the file up, and then apply all missing migrations in one transaction."""
        database.execute("PRAGMA journal_mode = WAL")
        stored_format = self._read_format(database)
        if 0 < stored_format < self.format:
            name = f"{MIGRATION_BACKUP_PREFIX}v{stored_format}-{self.path.name}"
            with writing(self.path.with_name(name), 0o600) as partial:
                copy_database(database, partial)
            log.info("Migrating %s to format %d. Its backup is %s.", self.path, self.format, name)
        database.execute("BEGIN IMMEDIATE")
        # Another connection may have migrated it while this one waited for the lock.
        for script in [self.schema, *self.migrations][self._read_format(database) :]:
            for statement in _split_statements(script):
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {self.format}")
        database.commit()


def connect(path: Path) -> sqlite3.Connection:
    """Open the file as it is, without a migration."""
    is_disk_full = shutil.disk_usage(path.parent).free < _SHARING_BYTES
    database = sqlite3.connect(path)
    if is_disk_full:
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
    database.execute("PRAGMA secure_delete = ON")
    return database


def is_damage(error: Exception) -> bool:
    return any(text in str(error) for text in _DAMAGE)


def copy_database(source: sqlite3.Connection, target_path: Path) -> None:
    """Write a consistent copy, even while another connection writes to `source`."""
    with closing(sqlite3.connect(target_path)) as target:
        target.execute("PRAGMA journal_mode = OFF")
        source.backup(target)


def _split_statements(script: str) -> Iterator[str]:
    """`executescript` would commit the open transaction."""
    statement = ""
    for part in script.split(";"):
        statement += f"{part};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
