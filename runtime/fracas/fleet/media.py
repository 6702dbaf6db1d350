"""The console's copies of snapshots and clips: replicas of real fights, and a cache of the rest."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Literal

from fracas.errors import FracasError, NotFoundError, UnreachableError
from fracas.evidence.record import Record
from fracas.files import writing
from fracas.fleet import wire
from fracas.fleet.mirror import origin_of
from fracas.storage.deletion import Deleter
from fracas.storage.repository import Ledger
from fracas.storage.retention import measure_media
from fracas.video.feed import TAPE_BYTES

log = logging.getLogger(__name__)

CACHED_BYTES = 10**9
_REPLICATION_SECONDS = 2.0
_ROUNDS_BETWEEN_RETRIES = 30

MediaKind = Literal["snapshot", "clip"]


class MediaReplica:
    def __init__(
        self, repository: Ledger, deleter: Deleter, ask: Callable[[str, wire.Wish], bytes]
    ) -> None:
        self._repository = repository
        self._store = repository.store
        self._deleter = deleter
        self._ask = ask
        self._skipped_ids: set[str] = set()

    def fetch(self, record: Record, kind: MediaKind) -> Path:
        """Return the local file, after downloading it from the box if it is missing."""
        box, record_id = origin_of(record.id)
        if not (box and record.kind == "fight"):
            raise NotFoundError("This incident has no pictures.")
        is_clip = kind == "clip"
        path = self._store.clip_of(record.id) if is_clip else self._store.snapshot_of(record.id)
        if path.exists():
            return path
        checksum = hashlib.sha256()
        with writing(path, 0o600) as partial, partial.open("wb") as file:
            while file.tell() % wire.PIECE_BYTES == 0 and file.tell() < 2 * TAPE_BYTES:
                piece = self._ask(box, wire.Fetch(op=kind, record=record_id, offset=file.tell()))
                checksum.update(piece)
                if not file.write(piece):
                    break
            expected = record.clip_sha256 if is_clip else record.snapshot_sha256
            if expected and expected != checksum.hexdigest():
                raise NotFoundError(
                    f"The {kind} on {box} differs from the one that was recorded. Check its disk."
                )
        self._deleter.delete_late_files(record.id)
        return path

    def run(self, stop: Event) -> None:
        while True:
            for _ in range(_ROUNDS_BETWEEN_RETRIES):
                if stop.wait(_REPLICATION_SECONDS):
                    return
                with suppress(FracasError, OSError):  # The writer reports a failing disk.
                    self.replicate_kept()
            self._skipped_ids.clear()

    def replicate_kept(self) -> None:
        """Download the media of real fights, so that they outlive their box."""
        unreachable_boxes = set()
        for record_id in self._read_kept_ids() - self._skipped_ids:
            box = origin_of(record_id)[0]
            record = None if box in unreachable_boxes else self._repository.get(record_id)
            if record is None or record.clip == "recording":
                continue
            try:
                if record.clip == "ready":
                    self.fetch(record, "clip")
                if record.snapshot:
                    self.fetch(record, "snapshot")
            except UnreachableError:
                unreachable_boxes.add(box)
                continue
            except NotFoundError as error:
                log.debug("Incident %s is not replicated: %s", record.number, error)
            self._skipped_ids.add(record_id)

    def trim_cache(self) -> None:
        sizes = measure_media(self._store)
        modified_times = {path.stem: path.stat().st_mtime for path in self._store.folder.glob("*")}
        cached_ids = sizes.keys() - self._read_kept_ids()
        remaining_bytes = CACHED_BYTES
        for record_id in sorted(cached_ids, key=lambda key: -modified_times.get(key, 0)):
            remaining_bytes -= sizes[record_id]
            if remaining_bytes < 0:
                self._deleter.delete_media(record_id, "the cache is full", is_cache=True)

    def _read_kept_ids(self) -> set[str]:
        return {key for (key,) in self._store.rows("SELECT id FROM records WHERE kept = 1")}
