"""A box's side of replication: what it reports of its records, and the orders that it applies."""

import secrets
from collections.abc import Callable, Sequence
from typing import Protocol

from fracas.errors import NotFoundError, StoreError
from fracas.evidence import review
from fracas.evidence.record import Record, ReviewEntry
from fracas.evidence.store import Query
from fracas.fleet import wire
from fracas.storage.repository import Ledger


class RecordOwner(Protocol):
    ledger: Ledger

    def merge_reviews(self, record: Record, entries: Sequence[ReviewEntry]) -> Record: ...

    def erase(self, record: Record, user: str) -> None: ...


class RecordSync:
    """It has no transport. One thread reports, and another may call `apply_order`."""

    def __init__(self, owner: RecordOwner) -> None:
        self.store_identity: int | None = None
        self.versions: dict[str, int] = {}
        self._owner = owner
        self._repository = owner.ledger

    def load_versions(self, on_record: Callable[[], None] = lambda: None) -> None:
        """Raises StoreError. `on_record` lets the caller work while a long history is read."""
        stored = {}
        for kind in ("fight", "blind"):
            for record in self._repository.store.each(Query(kind)):
                stored[record.id] = record.number, wire.version_of(record)
                on_record()
        oldest_first = sorted(stored.items(), key=lambda item: item[1])
        versions = {
            record_id: version
            for record_id, (_, version) in oldest_first
            if not self._repository.is_erased(record_id)
        }
        identity = self._repository.store.identity(secrets.randbits(48))
        self.versions = versions | self.versions
        self.store_identity = identity

    def find_differing(self, console_versions: dict[str, int]) -> list[str]:
        """Return the ids to send next, unfinished records first."""
        if self.store_identity is None:
            return []
        urgent_ids = [record.id for record in self._repository.unfinished()]
        all_ids = dict.fromkeys([*urgent_ids, *self.versions, *console_versions])
        differing = [key for key in all_ids if console_versions.get(key) != self.versions.get(key)]
        return differing[: wire.MOST_CAUGHT_UP]

    def create_change(self, record_id: str) -> wire.Change:
        record = self._repository.get(record_id)
        if record:
            version = self.versions[record_id] = wire.version_of(record)
        else:
            version = self.versions.pop(record_id, 0)
        return wire.Change(
            id=record_id,
            store=self.store_identity,
            version=version,
            record=record,
            protocol=wire.PROTOCOL,
            erased=record is None and self._repository.has_erasure(record_id),
        )

    def list_erasures(self) -> wire.Erasures:
        digests = self._repository.get_erasure_digests()
        return wire.Erasures(store=self.store_identity or 0, digests=digests)

    def apply_order(self, order: wire.RecordOrder) -> None:
        """Applying an order twice changes nothing."""
        record = self._repository.get(order.record)
        if record is None:
            raise NotFoundError
        if isinstance(order, wire.EraseOrder):
            self._owner.erase(record, "the fleet")
        elif isinstance(order, wire.MergeOrder):
            self._owner.merge_reviews(record, order.history)
        else:
            for handling in order.handlings:
                known_ids = {entry.id for entry in review.get_history(record)}
                # A console of release 0.3.0 does not say which verdicts its guard had seen.
                entries = [
                    entry.model_copy(update={"supersedes": ()})
                    for entry in review.create_entries(record, handling)
                    if entry.id not in known_ids
                ]
                record = self._owner.merge_reviews(record, entries)
        if self._repository.writer.problem:
            raise StoreError("its order is carried out, and will be confirmed once stored.")
