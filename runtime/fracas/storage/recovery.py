"""Replacing a damaged database with what can be salvaged from it."""

from collections.abc import Collection
from datetime import datetime, timezone
from pathlib import Path

from fracas.evidence.record import Record
from fracas.evidence.store import Store
from fracas.files import writing
from fracas.storage.copies import DAMAGED_PREFIX, link_or_copy
from fracas.storage.salvage import salvage_database


def rebuild_store(store: Store) -> Path:
    """Return the path at which the damaged file is kept."""
    path = store.database.path
    damaged_path = path.with_name(f"{DAMAGED_PREFIX}{datetime.now():%Y%m%d-%H%M%S-%f}-{path.name}")
    with writing(path, 0o600) as partial:
        salvage_database(path, store.database, partial)
        link_or_copy(path, damaged_path)
        for suffix in ("-wal", "-shm"):
            side_file = Path(f"{path}{suffix}")
            if side_file.exists():
                side_file.replace(f"{damaged_path}{suffix}")
    store.damaged = False
    return damaged_path


def describe_lost_records(store: Store, known_ids: Collection[str]) -> list[dict[str, object]]:
    """Return the fields of a `Record` for each incident that has media but no record.

    Its verdict is unknown, so it is kept until an admin releases it.
    """
    stored_ids = {record_id for (record_id,) in store.rows("SELECT id FROM records")}
    modified_times = {
        path.stem: datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
        for path in sorted(store.folder.glob("[!.]*"))
        if path.stem not in stored_ids and path.stem not in known_ids
    }
    return [
        {
            "id": record_id,
            "kind": "fight",
            "box": "",
            "camera": "an unknown camera",
            "started": modified,
            "ended": modified,
            "clock_synchronised": False,
            "silenced": "added",
            "kept": True,
            "reconstructed": True,
            "snapshot": store.snapshot_of(record_id).exists(),
            "clip": _get_clip_state(store, record_id),
        }
        for record_id, modified in modified_times.items()
    ]


def choose_facts(newer: Record, older: Record) -> Record:
    """Return the one of two versions of a record that knows more about the incident."""
    return older if newer.reconstructed and not older.reconstructed else newer


def _get_clip_state(store: Store, record_id: str) -> str:
    if store.get_spool_path(record_id).exists():
        return "recording"
    return "ready" if store.clip_of(record_id).exists() else "none"
