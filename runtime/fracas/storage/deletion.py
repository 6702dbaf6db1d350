"""The only module that deletes records and media. Every deletion is audited and logged."""

import logging
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from fracas.errors import StoreError
from fracas.evidence.record import Record
from fracas.storage.copies import FEATURES_DIRECTORY, StoreCopy, find_copies
from fracas.storage.repository import Ledger

log = logging.getLogger(__name__)

RETENTION_USER = "retention"


class Deleter:
    def __init__(self, repository: Ledger, on_deleted: Callable[[str], None]) -> None:
        """`on_deleted` receives each deleted record's id, to drop what memory holds of it."""
        self._repository = repository
        self._store = repository.store
        self._on_deleted = on_deleted

    def erase(self, record: Record, user: str) -> None:
        """Delete an incident at a person's request, kept or not. No restore brings it back."""
        self._repository.hide(record.id)
        try:
            # The record goes last, so that an erasure that fails can be repeated.
            self._delete_copies([record.id], find_copies(self._store))
        except (StoreError, OSError):
            self._repository.unhide(record.id)
            raise
        with self._repository.lock:
            self._repository.store_erasure(record.id)
            self._repository.remove(record.id)
            self._audit(user, "erased", f"incident {record.number}")
        self._on_deleted(record.id)

    def expire(self, record_ids: Iterable[str], cause: str) -> list[str]:
        """Delete those of the records that are not kept. Return their ids."""
        expired: dict[str, Record] = {}
        for record_id in record_ids:
            record = self._repository.get(record_id)
            with self._repository.lock:
                # A verdict of real may have arrived since the record was read.
                record = self._repository.remembered(record_id) or record
                if record and not record.kept:
                    self._repository.hide(record_id)
                    expired[record_id] = record
        if not expired:
            return []
        try:
            self._delete_copies(expired, find_copies(self._store))
        except (StoreError, OSError) as error:
            log.error("Part of an expired incident stays until its file expires: %s", error)
        for record in expired.values():
            with self._repository.lock:
                self._repository.remove(record.id)
                self._audit(RETENTION_USER, "deleted", f"incident {record.number}: {cause}")
            self._on_deleted(record.id)
        return list(expired)

    def delete_media(self, record_id: str, cause: str, is_cache: bool = False) -> None:
        """Delete the clip and the snapshot unless the record is kept. The record stays.

        `is_cache` says that the originals are on another machine.
        """
        record = self._repository.get(record_id)
        with self._repository.lock:
            record = self._repository.remembered(record_id) or record
            if record is None or record.kept:
                return
            if not is_cache:
                changes = {"clip": "none", "snapshot": False, "bytes": 0, "media_deleted": True}
                self._repository.change(record, **changes)
            detail = f"incident {record.number}: {cause}"
            self._audit(RETENTION_USER, "deleted the media of", detail, record_id)
        self._delete_media_files([record_id], find_copies(self._store))

    def delete_late_files(self, record_id: str) -> None:
        """Delete what a writer that was still running has created for a deleted record."""
        if self._repository.is_erased(record_id):
            self._delete_media_files([record_id], [])
            self._on_deleted(record_id)

    def delete_orphan(self, path: Path, cause: str) -> None:
        """Delete a media file that has no record."""
        path.unlink(missing_ok=True)
        self._audit(RETENTION_USER, "deleted", f"a {path.suffix} file with no record: {cause}")

    def expire_copy(self, copy: StoreCopy, cause: str) -> None:
        """Delete a copy of the store, except the kept incidents that exist only in it."""
        kept_flags = copy.read_kept_flags(self._store)
        spared_ids = {
            record_id
            for record_id, is_kept in kept_flags.items()
            if is_kept and self._repository.get(record_id) is None
        }
        for directory in (copy.media_directory, copy.features_directory):
            for path in list(directory.glob("*")):
                if path.stem not in spared_ids:
                    path.unlink()
            with suppress(OSError):
                directory.rmdir()
        detail = f"{copy.name}: {cause}"
        if spared_ids:
            copy.delete_rows(self._store, kept_flags.keys() - spared_ids)
            detail += f"; {len(spared_ids)} real fights that exist only there stay"
        else:
            copy.delete_database()
        self._audit(RETENTION_USER, "deleted the incidents in", detail)

    def _delete_copies(self, record_ids: Collection[str], copies: list[StoreCopy]) -> None:
        self._delete_media_files(record_ids, copies)
        directories = [copy.features_directory for copy in copies]
        for directory in (self._store.data / FEATURES_DIRECTORY, *directories):
            for record_id in record_ids:
                _delete_file(directory / f"{record_id}.npz")
        for copy in copies:
            copy.delete_rows(self._store, record_ids)

    def _delete_media_files(self, record_ids: Iterable[str], copies: list[StoreCopy]) -> None:
        directories = [self._store.folder, *(copy.media_directory for copy in copies)]
        for record_id in record_ids:
            for path in self._store.get_media_paths(record_id):
                for directory in directories:
                    _delete_file(directory / path.name)

    def _audit(self, user: str, action: str, detail: str, record_id: str | None = None) -> None:
        log.info("%s %s %s.", user, action, detail)
        self._repository.note(user, action, record_id, detail, optional=False)


def _delete_file(path: Path) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        path.unlink()
