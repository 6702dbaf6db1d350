"""The records as they stand now. Recent ones are in memory, so a failed disk hides nothing."""

import heapq
import json
import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import chain
from typing import Any

from fracas import wall_clock
from fracas.database import DamagedStoreError
from fracas.errors import StoreError
from fracas.evidence import review
from fracas.evidence.record import Record, ReviewEntry
from fracas.evidence.store import Store, erasing, hash_record_id, journalling, saving
from fracas.storage import recovery
from fracas.storage.writer import Writer

log = logging.getLogger(__name__)

REMEMBERED = 1000
JOURNAL_ENTRIES = 200_000
_DAMAGE_STATE = "last_damage"
_DAMAGE_REPORT_SECONDS = 86400
_TRIM_JOURNAL = """
DELETE FROM journal WHERE record IS NULL AND rowid < (SELECT max(rowid) FROM journal) - ?
"""


@dataclass(frozen=True)
class Entry:
    at: datetime
    user: str
    action: str
    record: str | None
    detail: str


@dataclass(frozen=True)
class Backlog:
    """What earlier runs left to do."""

    unfinished: list[Record]
    undelivered: list[tuple[str, str]]
    """A destination's name, and the stored message."""


class Ledger:
    def __init__(self, store: Store, writer: Writer) -> None:
        self.store, self.writer = store, writer
        self.lock = writer.together
        """Changes made while it is held are stored together or not at all."""
        self.changed: Callable[[str], None] = lambda _: None
        """Hears the id of each record that is changed or erased."""
        self.emptied: Callable[[], None] = lambda: None
        """Is told, with the lock held, that a new store has taken a damaged one's place."""
        self.is_loaded = False
        self._backlog = Backlog([], [])
        self._recent: OrderedDict[str, Record] = OrderedDict()
        self._erased: OrderedDict[str, None] = OrderedDict()
        self._erasure_digests: set[str] = set()
        self._state: dict[str, Any] = {}
        self._noted_until: dict[tuple[str, str, str], float] = {}
        self._ids_created_before_load: list[str] = []
        self._number, self._ran_before, self._began = 0, 0.0, time.monotonic()

    @property
    def problems(self) -> list[str]:
        problems = [self.writer.problem]
        damage = self.get_state(_DAMAGE_STATE)
        if damage and self.running_seconds - damage["running_seconds"] < _DAMAGE_REPORT_SECONDS:
            problems.append(f"{damage['summary']} Check the disk.")
        return [problem for problem in problems if problem]

    def load(self) -> Backlog:
        """Read what the last run left. If this raises, nothing is written until it succeeds."""
        try:
            try:
                if not self.is_loaded:
                    self.writer.reserve.run(self._read_store)
            except DamagedStoreError:
                self._rebuild_store()
        except (StoreError, OSError) as error:
            # Numbers and ages continue from the stored ones, so they are not valid yet.
            self.writer.pause_reason = str(error)
            raise
        self.writer.reserve.refill()
        self.writer.resume()
        backlog = self._backlog
        self._backlog = Backlog([], [])
        return backlog

    def recover_if_damaged(self) -> None:
        if self.store.damaged and self.is_loaded:
            self._rebuild_store()

    def _read_store(self) -> None:
        # The other queries use indexes, and would not notice damage to the table itself.
        self.store.records("1 ORDER BY number DESC LIMIT 1")
        undelivered = self.store.rows("SELECT destination, document FROM outbox ORDER BY rowid")
        ((last_number, ran_before),) = self.store.rows(
            "SELECT (SELECT coalesce(max(seq), 0) FROM sqlite_sequence),"
            " max((SELECT total(value) FROM totals WHERE name = 'running_seconds'),"
            " (SELECT coalesce(max(running_seconds), 0) FROM records))"
        )
        unfinished = self.store.records("unfinished ORDER BY number DESC LIMIT ?", REMEMBERED)
        state_rows = self.store.rows("SELECT name, document FROM state")
        erasure_rows = self.store.rows("SELECT digest FROM erasures")
        with self.lock:
            self._state = {name: json.loads(value) for name, value in state_rows} | self._state
            self._erasure_digests.update(digest for (digest,) in erasure_rows)
            for record in unfinished:
                if record.id not in self._recent and record.id not in self._erased:
                    self._recent[record.id] = record
                    self._recent.move_to_end(record.id, last=False)
            self._number += last_number
            self._ran_before = ran_before
            self._backlog = Backlog(unfinished[::-1], undelivered)
            self.is_loaded = True
            for record_id in self._ids_created_before_load:
                if early := self._recent.get(record_id):
                    number = early.number + last_number
                    age = early.running_seconds + ran_before
                    self.change(early, number=number, running_seconds=age)

    def _rebuild_store(self) -> None:
        """Continue with the readable rows, what memory holds, and the media of lost records."""
        with self.writer.flush_lock:
            damaged_path = recovery.rebuild_store(self.store)
        if not self.is_loaded:
            self._read_store()
        lost_records = recovery.describe_lost_records(self.store, {*self._recent, *self._erased})
        with self.lock:
            for record in list(self._recent.values()):
                self._keep(record)
            for name, value in list(self._state.items()):
                self.set_state(name, value)
            for digest in self._erasure_digests:
                self._write_erasure(digest)
            for fields in lost_records:
                record = self.create(**fields)
                if record.unfinished:
                    self._backlog.unfinished.append(record)
            summary = (
                f"{self.store.database.path.name} was damaged, and was rebuilt from what could be "
                f"read. Incidents of which only the pictures remain: {len(lost_records)}."
            )
            report = {"summary": summary, "running_seconds": self.running_seconds}
            self.set_state(_DAMAGE_STATE, report)
            self.note("storage", "recovered", detail=summary, optional=False)
            self.save_running_time()
            self.emptied()
        log.error("%s The damaged file is now %s.", summary, damaged_path)

    def get_state(self, name: str) -> Any:
        return self._state.get(name)

    def set_state(self, name: str, value: Any) -> None:
        """Store a JSON value that must survive a restart."""
        with self.lock:
            self._state[name] = value
            row = [name, time.time(), json.dumps(value)]
            self.writer.write(("REPLACE INTO state VALUES (?, ?, ?)", row), key=("state", name))

    @property
    def running_seconds(self) -> float:
        return self._ran_before + time.monotonic() - self._began

    def save_running_time(self) -> None:
        query = "REPLACE INTO totals SELECT ?1, max(?2, total(value)) FROM totals WHERE name = ?1"
        self.writer.write((query, ["running_seconds", self.running_seconds]), key=query)

    def trim_journal(self) -> None:
        self.writer.write((_TRIM_JOURNAL, [JOURNAL_ENTRIES]), key=_TRIM_JOURNAL)

    def create(self, **fields: Any) -> Record:
        with self.lock:
            self._number += 1
            if not self.is_loaded:
                self._ids_created_before_load.append(fields["id"])
            times = {
                "clock_synchronised": wall_clock.is_synchronised(),
                "running_seconds": self.running_seconds,
            }
            return self._keep(Record.model_validate({"number": self._number} | times | fields))

    def adopt(self, record: Record, number: int | None) -> Record:
        """Another box's record, under the number that it has here, or else the next."""
        with self.lock:
            self._erased.pop(record.id, None)
            self._number += number is None
            own = {"number": number or self._number, "running_seconds": self.running_seconds}
            return self._keep(record.model_copy(update=own))

    def add_entries(self, record: Record, entries: Iterable[ReviewEntry]) -> Record:
        """Merge `entries` into the record's history, and audit those that are new."""
        with self.lock:
            record = self.get_current(record)
            merged = review.apply_entries(record, entries)
            if merged is record or self.is_erased(record.id):
                return merged
            known_ids = {entry.id for entry in review.get_history(record)}
            for entry in merged.history:
                if entry.id not in known_ids and entry.by:
                    self.note(entry.by, entry.kind, record.id, entry.value)
            return self._keep(merged)

    def get_current(self, record: Record) -> Record:
        """Return the latest version of a record that was read before the lock was acquired."""
        return self._recent.get(record.id, record)

    def get(self, record_id: str) -> Record | None:
        """An older one comes from the disk, so do not hold the lock for the first look at it."""
        if record_id in self._erased:
            return None
        if record := self._recent.get(record_id):
            return record
        return next(iter(self.store.records("id = ?", record_id)), None)

    def change(self, record: Record, **changes: Any) -> Record:
        with self.lock:
            record = self.get_current(record).model_copy(update=changes)
            return record if record.id in self._erased else self._keep(record)

    def remembered(self, record_id: str) -> Record | None:
        return self._recent.get(record_id)

    def unfinished(self) -> list[Record]:
        """Oldest first."""
        with self.lock:
            return [record for record in self._recent.values() if record.unfinished]

    def latest(self, count: int) -> list[Record]:
        with self.lock:
            return heapq.nlargest(count, self._recent.values(), lambda record: record.number)

    def hide(self, record_id: str) -> None:
        """Make the record unavailable while the `Deleter` removes its files."""
        with self.lock:
            self._erased[record_id] = None
            if len(self._erased) > 10 * REMEMBERED:
                self._erased.popitem(last=False)

    def unhide(self, record_id: str) -> None:
        with self.lock:
            self._erased.pop(record_id, None)

    def remove(self, record_id: str) -> None:
        """Delete the rows of a hidden record. Only the `Deleter` calls this."""
        with self.lock:
            self._recent.pop(record_id, None)
            self.writer.write(*erasing(record_id))
            self.changed(record_id)

    def store_erasure(self, record_id: str) -> None:
        """Remember for good that a person erased the record."""
        digest = hash_record_id(record_id)
        with self.lock:
            self._erasure_digests.add(digest)
            self._write_erasure(digest)

    def get_erasure_digests(self) -> list[str]:
        with self.lock:
            return list(self._erasure_digests)

    @property
    def erasure_count(self) -> int:
        return len(self._erasure_digests)

    def has_erasure(self, record_id: str) -> bool:
        return hash_record_id(record_id) in self._erasure_digests

    def is_erased(self, record_id: str) -> bool:
        """Return whether this run has recently deleted the record, for any cause."""
        return record_id in self._erased

    def size_of(self, record_id: str) -> int:
        total = 0
        for path in self.store.get_media_paths(record_id):
            with suppress(OSError):
                total += path.stat().st_size
        return total

    def note(
        self,
        user: str,
        action: str,
        record: str | None = None,
        detail: str = "",
        optional: bool = True,
    ) -> None:
        """Append an audit entry. One about a record is never optional."""
        statement = journalling(time.time(), user, action, record, detail)
        self.writer.write(statement, optional=optional and record is None)

    def note_once(self, user: str, action: str, record_id: str, interval_seconds: float) -> None:
        """Append an audit entry unless the same one was appended within `interval_seconds`."""
        now = time.monotonic()
        with self.lock:
            self._noted_until = {key: end for key, end in self._noted_until.items() if end > now}
            if (user, action, record_id) not in self._noted_until:
                self._noted_until[user, action, record_id] = now + interval_seconds
                self.note(user, action, record_id)

    def journal(self, record_id: str | None, limit: int) -> list[Entry]:
        """Newest first."""
        if not self.writer.wait(2) and (problem := self.writer.problem):
            raise StoreError(problem)
        about, values = ("WHERE record = ?", [record_id]) if record_id else ("", [])
        query = f"SELECT * FROM journal {about} ORDER BY rowid DESC LIMIT ?"
        rows = self.store.rows(query, *values, limit)
        return [Entry(datetime.fromtimestamp(at, timezone.utc), *rest) for at, *rest in rows]

    def _write_erasure(self, digest: str) -> None:
        self.writer.write(("REPLACE INTO erasures VALUES (?)", [digest]))

    def _keep(self, record: Record) -> Record:
        self._recent[record.id] = record
        if len(self._recent) > REMEMBERED and not self.writer.pause_reason:
            recent = self._recent.values()
            finished = (other for other in recent if not other.unfinished)
            over = (other for other in recent if other.ended and other.clip != "recording")
            del self._recent[next(chain(finished, over, recent)).id]
        self.writer.write(saving(record), key=("record", record.id))
        self.changed(record.id)
        return record
