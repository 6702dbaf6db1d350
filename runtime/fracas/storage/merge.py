"""Merging the history that a restore replaces into the restored one, so that newer state wins."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from fracas.database import connect, copy_database
from fracas.evidence import review
from fracas.evidence.record import Record
from fracas.evidence.store import Query, Statement, Store, erasing, hash_record_id, saving
from fracas.storage.copies import FEATURES_DIRECTORY, link_or_copy
from fracas.storage.recovery import choose_facts
from fracas.storage.retention import POLICY_STATE
from fracas.storage.salvage import is_intact, salvage_database

_RUNNING_SECONDS_QUERY = """
SELECT max(total(value), (SELECT coalesce(max(running_seconds), 0) FROM records))
FROM totals WHERE name = 'running_seconds'
"""


def merge_history(replaced: Store, restored: Store, scratch_directory: Path) -> None:
    """Add the records, reviews, erasures and media of `replaced` to `restored`.

    `replaced` is only read.
    """
    # Without its old identity, a fleet does not take what the backup lacks for deleted.
    restored.run([("DELETE FROM totals WHERE name = 'identity'", [])])
    if not replaced.database.path.exists():
        _link_missing_files(replaced.data, restored)
        return
    current = Store(scratch_directory, replaced.database.path.name)
    if is_intact(replaced.database.path):
        with closing(connect(replaced.database.path)) as database:
            copy_database(database, current.database.path)
    else:
        salvage_database(replaced.database.path, current.database, current.database.path)
    restored.run([*_merge_records(current, restored), *_merge_other_tables(current, restored)])
    _link_missing_files(replaced.data, restored)
    _apply_erasures(restored)


def _merge_records(current: Store, restored: Store) -> list[Statement]:
    ((current_seconds,),) = current.rows(_RUNNING_SECONDS_QUERY)
    ((restored_seconds,),) = restored.rows(_RUNNING_SECONDS_QUERY)
    # The two may have counted run time separately. Each record keeps the age that it had.
    running_seconds = max(current_seconds, restored_seconds)
    records = _read_records(restored, running_seconds - restored_seconds)
    used_numbers = {record.number for record in records.values()}
    newer_records = _read_records(current, running_seconds - current_seconds)
    last_number = max([0, *used_numbers, *(record.number for record in newer_records.values())])
    statements: list[Statement] = []
    for newer in sorted(newer_records.values(), key=lambda record: record.number):
        older = records.get(newer.id)
        if older:
            facts = older if newer.media_deleted else choose_facts(newer, older)
            entries = [*review.get_history(older), *review.get_history(newer)]
            newer = review.apply_entries(facts, entries).model_copy(update={"number": older.number})
            statements.append(("DELETE FROM outbox WHERE record = ?", [newer.id]))
        elif newer.number in used_numbers:
            last_number += 1
            newer = newer.model_copy(update={"number": last_number})
        records[newer.id] = newer
    statements += map(saving, records.values())
    statements.append(("REPLACE INTO totals VALUES ('running_seconds', ?)", [running_seconds]))
    return statements


def _read_records(store: Store, added_seconds: float) -> dict[str, Record]:
    return {
        record.id: record.model_copy(
            update={"running_seconds": record.running_seconds + added_seconds}
        )
        for kind in ("fight", "blind")
        for record in store.each(Query(kind))
    }


def _merge_other_tables(current: Store, restored: Store) -> list[Statement]:
    statements: list[Statement] = []
    known_entries = set(restored.rows("SELECT * FROM journal"))
    for row in current.rows("SELECT * FROM journal ORDER BY rowid"):
        if row not in known_entries:
            statements.append(("INSERT INTO journal VALUES (?, ?, ?, ?, ?)", row))
    for row in current.rows("SELECT * FROM outbox ORDER BY rowid"):
        statements.append(("REPLACE INTO outbox VALUES (?, ?, ?, ?)", row))
    for row in current.rows("SELECT * FROM erasures"):
        statements.append(("REPLACE INTO erasures VALUES (?)", row))
    # The result holds all that the replaced history did, so it continues that history.
    for row in current.rows("SELECT * FROM totals WHERE name = 'identity'"):
        statements.append(("REPLACE INTO totals VALUES (?, ?)", row))
    current_policy = _read_policy(current)
    restored_policy = _read_policy(restored)
    if current_policy and restored_policy:
        for name in ("days", "max_gigabytes"):
            limits = [current_policy[name], restored_policy[name]]
            restored_policy[name] = None if None in limits else max(limits)
        query = "UPDATE state SET document = ? WHERE name = ?"
        statements.append((query, [json.dumps(restored_policy), POLICY_STATE]))
    statements.append(("DELETE FROM state WHERE name != ?", [POLICY_STATE]))
    return statements


def _read_policy(store: Store) -> dict[str, Any] | None:
    rows = store.rows("SELECT document FROM state WHERE name = ?", POLICY_STATE)
    return json.loads(rows[0][0]) if rows else None


def _link_missing_files(data: Path, restored: Store) -> None:
    for name in (restored.folder.name, FEATURES_DIRECTORY):
        for path in (data / name).glob("[!.]*"):
            target = restored.data / name / path.name
            if not target.exists():
                target.parent.mkdir(0o700, exist_ok=True)
                link_or_copy(path, target)


def _apply_erasures(restored: Store) -> None:
    """Keep erased incidents out of the staged files. Their erasure was audited at the time."""
    digests = {digest for (digest,) in restored.rows("SELECT digest FROM erasures")}
    for (record_id,) in restored.rows("SELECT id FROM records"):
        if hash_record_id(record_id) in digests:
            restored.run(erasing(record_id))
            features_path = restored.data / FEATURES_DIRECTORY / f"{record_id}.npz"
            for path in (*restored.get_media_paths(record_id), features_path):
                path.unlink(missing_ok=True)
