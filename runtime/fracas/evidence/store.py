"""Records, undelivered alerts and the journal of who did what, in one SQLite file."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from fracas.database import DamagedStoreError, Database
from fracas.evidence.record import Record

Statement = tuple[str, Sequence[Any]]

_PAGE_SIZE = 200

_SCHEMA = """
CREATE TABLE IF NOT EXISTS records (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, fight INTEGER, camera TEXT,
    started REAL, verdict TEXT, unfinished INTEGER, kept INTEGER, bytes INTEGER,
    synchronised INTEGER, running_seconds REAL, document TEXT
);
CREATE INDEX IF NOT EXISTS by_camera ON records (camera, fight, number, verdict, started);
CREATE INDEX IF NOT EXISTS by_kind ON records (fight, number, verdict, started);
CREATE INDEX IF NOT EXISTS by_age ON records (kept, started, running_seconds, synchronised, bytes);
CREATE INDEX IF NOT EXISTS open ON records (number) WHERE unfinished;
CREATE TABLE IF NOT EXISTS outbox (
    destination TEXT, id TEXT, record TEXT, document TEXT, UNIQUE (destination, id)
);
CREATE TABLE IF NOT EXISTS journal (at REAL, user TEXT, action TEXT, record TEXT, detail TEXT);
CREATE INDEX IF NOT EXISTS about ON journal (record);
CREATE TABLE IF NOT EXISTS totals (name TEXT PRIMARY KEY, value REAL)
"""
_MIGRATIONS = (
    """
    CREATE TABLE state (name TEXT PRIMARY KEY, updated REAL, document TEXT);
    CREATE TABLE erasures (digest TEXT PRIMARY KEY)
    """,
)


@dataclass(frozen=True)
class Query:
    kind: Literal["fight", "blind"] = "fight"
    camera: str | None = None
    verdict: Literal["real", "false", "none"] | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: int | None = None
    """Only records with a lower `number`, for the next page."""


class Store:
    def __init__(self, data: Path, name: str = "incidents.db", more_schema: str = "") -> None:
        self.database = Database(data / name, f"{_SCHEMA};{more_schema}", _MIGRATIONS)
        self.data = data
        self.folder = data / "evidence"
        self.damaged = False

    def snapshot_of(self, record_id: str) -> Path:
        return self.folder / f"{record_id}.jpg"

    def clip_of(self, record_id: str) -> Path:
        return self.folder / f"{record_id}.mp4"

    def get_spool_path(self, record_id: str) -> Path:
        return self.folder / f"{record_id}.packets"

    def get_media_paths(self, record_id: str) -> list[Path]:
        return [
            self.snapshot_of(record_id),
            self.clip_of(record_id),
            self.get_spool_path(record_id),
        ]

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self._opened() as database:
            return database.execute(query, values).fetchall()

    def run(self, statements: Sequence[Statement]) -> None:
        with self._opened() as database:
            for statement in statements:
                database.execute(*statement)

    def records(self, condition: str, *values: Any) -> list[Record]:
        rows = self.rows(f"SELECT document FROM records WHERE {condition}", *values)
        try:
            return [Record.model_validate_json(document) for (document,) in rows]
        except ValidationError:
            self.damaged = True
            raise DamagedStoreError(f"Cannot use {self.database.path}: it is damaged.") from None

    def find(self, query: Query, limit: int) -> list[Record]:
        """Newest first."""
        wanted = {
            "fight = ?": query.kind == "fight",
            "camera = ?": query.camera,
            "verdict = ?": query.verdict,
            "started >= ?": query.since and query.since.timestamp(),
            "started < ?": query.until and query.until.timestamp(),
            "number < ?": query.before,
        }
        given = {test: value for test, value in wanted.items() if value is not None}
        condition = f"{' AND '.join(given)} ORDER BY number DESC LIMIT ?"
        return self.records(condition, *given.values(), limit)

    def each(self, query: Query) -> Iterator[Record]:
        while page := self.find(query, _PAGE_SIZE):
            yield from page
            query = replace(query, before=page[-1].number)

    def identity(self, proposed: int) -> int:
        """Tells this history from one that it replaced."""
        self.run([("INSERT OR IGNORE INTO totals VALUES ('identity', ?)", [proposed])])
        return int(self.rows("SELECT value FROM totals WHERE name = 'identity'")[0][0])

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with self.database.opened() as database:
                yield database
        except DamagedStoreError:
            self.damaged = True
            raise


def saving(record: Record) -> Statement:
    values = [
        *(record.number, record.id, record.kind == "fight", record.camera),
        *(record.started.timestamp(), record.verdict or "none", record.unfinished, record.kept),
        *(record.bytes, record.clock_synchronised, record.running_seconds),
        record.model_dump_json(),
    ]
    # REPLACE would delete another record that has this number, so SQLite picks a free one then.
    number = "(SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM records WHERE number = ?1 AND id != ?2))"
    others = ", ".join(f"?{index}" for index in range(2, len(values) + 1))
    return f"REPLACE INTO records VALUES ({number}, {others})", values


def erasing(record_id: str) -> list[Statement]:
    return [
        ("DELETE FROM records WHERE id = ?", [record_id]),
        ("DELETE FROM outbox WHERE record = ?", [record_id]),
        ("DELETE FROM journal WHERE record = ?", [record_id]),
    ]


def hash_record_id(record_id: str) -> str:
    """Return the key under which an erasure is stored, so that the id itself is not."""
    return hashlib.sha256(record_id.encode()).hexdigest()[:32]


def journalling(at: float, user: str, action: str, record: str | None, detail: str) -> Statement:
    return "INSERT INTO journal VALUES (?, ?, ?, ?, ?)", [at, user, action, record, detail]
