"""The fleet's copy of its boxes' records, and guards' orders that a box has yet to confirm."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fracas.evidence import review
from fracas.evidence.record import Handling, Record, ReviewEntry
from fracas.evidence.store import Store, hash_record_id
from fracas.fleet import legacy, wire
from fracas.service.events import new_id
from fracas.storage.deletion import Deleter
from fracas.storage.recovery import choose_facts
from fracas.storage.repository import Ledger
from fracas.storage.writer import Writer

_SCHEMA = """
CREATE TABLE IF NOT EXISTS copies (
    box TEXT, id TEXT, store INTEGER, version INTEGER, number INTEGER, PRIMARY KEY (box, id)
);
CREATE TABLE IF NOT EXISTS orders (box TEXT, id TEXT, document TEXT, PRIMARY KEY (box, id));
CREATE TABLE IF NOT EXISTS boxes (name TEXT PRIMARY KEY, document TEXT)
"""
_SEPARATOR = " / "
_NO_STORE = -1
"""Takes the place of a store's identity for a record that its box no longer has."""
_REVIEW_FIELDS = ("history", "acknowledged", "verdict", "judged", "note", "kept")
_MEDIA_FIELDS = ("clip", "snapshot", "bytes", "media_deleted")


def camera_name(box: str, camera: str | None) -> str:
    return box if camera is None else f"{box}{_SEPARATOR}{camera}"


def camera_parts(name: str) -> tuple[str, str | None]:
    box, _, camera = name.partition(_SEPARATOR)
    return box, camera or None


def origin_of(record_id: str) -> tuple[str, str]:
    """Its box, and its id there. The console's own records have no box."""
    box, _, own_id = record_id.rpartition(".")
    return box, own_id


@dataclass(frozen=True, slots=True)
class _Copy:
    store: int | None
    version: int
    number: int


class Mirror:
    def __init__(self, data: Path) -> None:
        store = Store(data, "fleet.db", _SCHEMA)
        self.ledger = Ledger(store, Writer(store))
        self.deleter = Deleter(self.ledger, self._on_deleted)
        self._copies: defaultdict[str, dict[str, _Copy]] = defaultdict(dict)
        self._digests: dict[str, tuple[int, int, int]] = {}
        """For each box: a store, and the count and digest of our copies from it."""
        self._orders: defaultdict[str, dict[str, wire.Request]] = defaultdict(dict)
        self._confirmed_ids: set[str] = set()
        self._listed_erasures: dict[str, tuple[int, int]] = {}

    def load(self) -> None:
        for box, record_id, *copy in self.ledger.store.rows("SELECT * FROM copies"):
            self._copies[box][record_id] = _Copy(*copy)
        for box, record_id, document in self.ledger.store.rows("SELECT * FROM orders"):
            self._orders[box][record_id] = wire.Request.model_validate_json(document)
        self._reconcile_copies()

    def store_again(self) -> None:
        """Write what memory holds into a rebuilt store."""
        self._reconcile_copies()
        for box, copies in list(self._copies.items()):
            for record_id, copy in copies.items():
                self._keep_copy(box, record_id, copy)
            for record_id, request in self._orders[box].items():
                self._keep_order(box, record_id, request)

    def take(self, box: str, change: wire.Change) -> None:
        """Merge what a box reports, and order what the box lacks. Raises StoreError."""
        key = f"{box}.{change.id}"
        copy = self._copies[box].get(change.id)
        known = self.ledger.get(key) if copy else None
        if change.record is None:
            self._take_deletion(box, change, known)
            return
        with self.ledger.lock:
            listed_key = f"{box}.{hash_record_id(change.id)}"
            if self.ledger.has_erasure(key) or self.ledger.has_erasure(listed_key):
                self._keep_copy(box, change.id, _Copy(change.store, change.version, 0))
                if change.protocol >= wire.PROTOCOL:
                    self._order(box, wire.EraseOrder(record=change.id))
                return
            own = change.record
            camera = camera_name(box, None if own.kind == "stopped" else own.camera)
            reported = own.model_copy(update={"id": key, "box": box, "camera": camera})
            known = known and self.ledger.get_current(known)
            merged = self._merge(box, change, reported, known) if known else reported
            merged = self.ledger.adopt(merged, known.number if known else None)
            self._keep_copy(box, change.id, _Copy(change.store, change.version, merged.number))
            self._update_order(box, change, reported, merged)

    def should_list_erasures(self, box: str, pulse: wire.Pulse) -> bool:
        is_known = self._listed_erasures.get(box) == (pulse.store, pulse.erasure_count)
        return bool(pulse.erasure_count and pulse.store is not None and not is_known)

    def take_erasures(self, box: str, erasures: wire.Erasures) -> None:
        digests = set(erasures.digests)
        for digest in digests:
            if not self.ledger.has_erasure(f"{box}.{digest}"):
                self.ledger.store_erasure(f"{box}.{digest}")
        for record_id, copy in list(self._copies[box].items()):
            if copy.store != erasures.store and hash_record_id(record_id) in digests:
                record = self.ledger.get(f"{box}.{record_id}")
                if record:
                    self.deleter.erase(record, f"an admin of {box}")
        self._listed_erasures[box] = erasures.store, len(digests)

    def add_entries(
        self, record: Record, entries: Sequence[ReviewEntry], protocol: int
    ) -> tuple[Record, wire.Request | None]:
        """Apply a review here. Return the record, and the order that takes it to its box."""
        box, record_id = origin_of(record.id)
        with self.ledger.lock:
            before = self.ledger.get_current(record)
            after = self.ledger.add_entries(before, entries)
            if after is before or record_id not in self._copies[box]:
                return after, None
            if protocol >= wire.PROTOCOL:
                order = wire.MergeOrder(record=record_id, history=after.history)
                return after, self._order(box, order)
            handlings = self._unconfirmed(box, record_id) + legacy.create_handlings(before, after)
            return after, self._order(box, wire.Order(record=record_id, handlings=handlings))

    def versions(self, box: str, store: int | None) -> dict[str, int]:
        """What came from a history that the box no longer has is left alone."""
        with self.ledger.lock:
            return {key: c.version for key, c in self._copies[box].items() if c.store == store}

    def behind(self, box: str, pulse: wire.Pulse) -> int:
        """About how many records differ."""
        if pulse.store is None:
            return 0
        with self.ledger.lock:
            if self._digests.get(box, (None,))[0] != pulse.store:
                versions = self.versions(box, pulse.store)
                self._digests[box] = pulse.store, len(versions), sum(versions.values())
            _, count, digest = self._digests[box]
        return (digest != pulse.digest) + abs(count - pulse.count)

    def is_orphan(self, box: str, record_id: str, store: int) -> bool:
        return (copy := self._copies[box].get(record_id)) is None or copy.store != store

    def orders(self, box: str) -> list[wire.Request]:
        return list(self._orders[box].values())

    def confirm(self, box: str, request_id: str) -> None:
        """The order stays until the box's next report shows its effect."""
        with self.ledger.lock:
            if any(request.id == request_id for request in self._orders[box].values()):
                self._confirmed_ids.add(request_id)

    def _merge(self, box: str, change: wire.Change, reported: Record, known: Record) -> Record:
        if known.reconstructed and not known.history:
            return reported
        entries: Sequence[ReviewEntry] = review.get_history(reported)
        if change.protocol < wire.PROTOCOL:
            is_in_sync = self._has_same_store(box, change) and change.id not in self._orders[box]
            entries = review.import_entries(known, reported, is_in_sync)
        own_fields = {name: getattr(known, name) for name in _REVIEW_FIELDS}
        merged = choose_facts(reported, known).model_copy(update=own_fields)
        merged = review.apply_entries(merged, entries)
        if merged.kept and known.clip == "ready" and self.ledger.store.clip_of(known.id).exists():
            # The replica of a real fight's clip outlives the original.
            return merged.model_copy(update={name: getattr(known, name) for name in _MEDIA_FIELDS})
        return merged

    def _update_order(
        self, box: str, change: wire.Change, reported: Record, merged: Record
    ) -> None:
        pending = self._orders[box].get(change.id)
        if change.protocol >= wire.PROTOCOL:
            history = review.get_history(merged)
            if history == review.get_history(reported):
                self._cancel_order(box, change.id)
            else:
                self._order(box, wire.MergeOrder(record=change.id, history=history))
        elif handlings := legacy.create_handlings(reported, merged):
            self._order(box, wire.Order(record=change.id, handlings=handlings))
        elif pending and pending.id in self._confirmed_ids:
            self._cancel_order(box, change.id)
        elif pending and self._unconfirmed(box, change.id):
            # The box has the state. Its answer to an empty order shows that it has stored it.
            self._order(box, wire.Order(record=change.id, handlings=[]))

    def _take_deletion(self, box: str, change: wire.Change, known: Record | None) -> None:
        key = f"{box}.{change.id}"
        has_order = change.id in self._orders[box]
        is_legacy = change.protocol < wire.PROTOCOL
        if known is None:
            if change.erased:
                self.ledger.store_erasure(key)
            self._on_deleted(key)
        elif change.erased:
            self.deleter.erase(known, f"an admin of {box}")
        elif not self._has_same_store(box, change):
            self._cancel_order(box, change.id)
        elif is_legacy and known.kept and not has_order:
            # That box knew that the record is kept, so only an admin can have removed it.
            self.deleter.erase(known, f"an admin of {box}")
        else:
            # The box may have lost the record, or expired it before a review reached it.
            is_needed = has_order or (known.ended is None and not is_legacy)
            if is_needed or not self.deleter.expire([key], "its box deleted it"):
                with self.ledger.lock:
                    self._keep_copy(box, change.id, _Copy(_NO_STORE, 0, known.number))
                    self._cancel_order(box, change.id)

    def _has_same_store(self, box: str, change: wire.Change) -> bool:
        copy = self._copies[box].get(change.id)
        return bool(copy and change.store is not None and copy.store == change.store)

    def _reconcile_copies(self) -> None:
        """After damage or a restore, the tables of records and of copies can disagree."""
        numbers = dict(self.ledger.store.rows("SELECT id, number FROM records"))
        for box, copies in list(self._copies.items()):
            for record_id in list(copies):
                key = f"{box}.{record_id}"
                if key not in numbers and not self.ledger.remembered(key):
                    self._on_deleted(key)
        for key, number in numbers.items():
            box, record_id = origin_of(key)
            if box and record_id not in self._copies[box]:
                self._keep_copy(box, record_id, _Copy(_NO_STORE, 0, number))

    def _on_deleted(self, key: str) -> None:
        box, record_id = origin_of(key)
        with self.ledger.lock:
            self._digests.pop(box, None)
            if self._copies[box].pop(record_id, None):
                self._delete("copies", box, record_id)
            self._cancel_order(box, record_id)

    def _order(self, box: str, order: wire.RecordOrder) -> wire.Request:
        """A record has one order at a time."""
        self._cancel_order(box, order.record)
        request = wire.Request(id=new_id(), wish=order)
        self._keep_order(box, order.record, request)
        return request

    def _cancel_order(self, box: str, record_id: str) -> None:
        with self.ledger.lock:
            if request := self._orders[box].pop(record_id, None):
                self._confirmed_ids.discard(request.id)
                self._delete("orders", box, record_id)

    def _unconfirmed(self, box: str, record_id: str) -> list[Handling]:
        request = self._orders[box].get(record_id)
        return request.wish.handlings if request and isinstance(request.wish, wire.Order) else []

    def _keep_copy(self, box: str, record_id: str, copy: _Copy) -> None:
        self._copies[box][record_id] = copy
        self._digests.pop(box, None)
        row = [box, record_id, copy.store, copy.version, copy.number]
        statement = "REPLACE INTO copies VALUES (?, ?, ?, ?, ?)", row
        self.ledger.writer.write(statement, key=("copies", box, record_id))

    def _keep_order(self, box: str, record_id: str, request: wire.Request) -> None:
        self._orders[box][record_id] = request
        row = [box, record_id, request.model_dump_json()]
        statement = "REPLACE INTO orders VALUES (?, ?, ?)", row
        self.ledger.writer.write(statement, key=("orders", box, record_id))

    def _delete(self, table: str, box: str, record_id: str) -> None:
        statement = f"DELETE FROM {table} WHERE box = ? AND id = ?", [box, record_id]
        self.ledger.writer.write(statement, key=(table, box, record_id))


def is_safe_to_send(request: wire.Request, is_box_in_sync: bool) -> bool:
    """An order for protocol 1 overwrites, so it waits until the box's own changes are merged."""
    order = request.wish
    return is_box_in_sync or not (
        isinstance(order, wire.Order) and legacy.can_overwrite(order.handlings)
    )
