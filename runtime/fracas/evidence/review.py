"""Acknowledgements, verdicts, notes and releases as an append-only history. Pure.

Merging is a set union, so replicas converge in any order of arrival. A verdict names the verdicts
that it replaces, so clocks decide only between verdicts whose authors had not seen each other's.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from datetime import timezone
from typing import Any

from fracas import wall_clock
from fracas.evidence.record import Action, Handling, Record, ReviewEntry

MAX_NOTES_PER_RECORD = 200

History = tuple[ReviewEntry, ...]


def get_history(record: Record) -> History:
    """Return the history, derived from the other fields if the record has none."""
    if record.history:
        return record.history
    unknown = Action(by="", at=record.started)
    entries = []
    if record.acknowledged:
        entries.append(_create_entry("acknowledged", record.acknowledged))
    if record.note:
        entries.append(_create_entry("noted", unknown, record.note))
    if record.verdict:
        entries.append(_create_entry("judged", record.judged or unknown, record.verdict))
    if record.verdict == "real" and not record.kept:
        entries.append(_create_release(unknown, entries))
    if record.verdict != "real" and record.kept:
        entries.append(_create_entry("kept", unknown))
    return merge_histories(entries)


def create_entries(record: Record, handling: Handling) -> list[ReviewEntry]:
    """Return the entries that `handling` adds. The first acknowledgement is the only one."""
    history = get_history(record)
    action = handling.action
    entries = []
    if not record.acknowledged:
        entries.append(_create_entry("acknowledged", action, "", history))
    if handling.note and handling.note.strip():
        entries.append(_create_entry("noted", action, handling.note, history))
    keeps_again = handling.verdict == "real" and not record.kept
    if handling.verdict and (handling.verdict != record.verdict or keeps_again):
        replaced = _get_current_verdicts(history)
        entries.append(_create_entry("judged", action, handling.verdict, history, replaced))
    return entries


def create_release_entries(record: Record, action: Action) -> list[ReviewEntry]:
    return [_create_release(action, get_history(record))] if record.kept else []


def import_entries(known: Record, reported: Record, is_in_sync: bool) -> list[ReviewEntry]:
    """Return what is new in `reported`, a record from a box that keeps no history.

    `is_in_sync` says that the box had received all of `known`, so its changes are newer.
    """
    history = get_history(known)
    known_ids = {entry.id for entry in history}
    known_lines = set(known.note.split("\n"))
    entries = []
    for entry in get_history(reported):
        if entry.id in known_ids or (entry.kind == "kept" and known.kept):
            continue
        value = entry.value
        replaced = [other for other in history if other.id in entry.supersedes]
        if entry.kind == "noted":
            # Such a box has one text field, which holds the known notes too.
            value = "\n".join(line for line in value.split("\n") if line not in known_lines)
            if not value.strip():
                continue
        elif entry.kind == "judged" and is_in_sync:
            replaced = _get_current_verdicts(history)
        if entry.kind == "released":
            entries.append(entry)
        else:
            entries.append(_create_entry(entry.kind, entry.action, value, history, replaced))
    if is_in_sync and known.kept and not reported.kept:
        entries.append(_create_release(Action(by="", at=reported.started), history))
    return entries


def merge_histories(*histories: Iterable[ReviewEntry]) -> History:
    """Return the union in a canonical order. It is commutative, associative and idempotent."""
    merged: dict[str, ReviewEntry] = {}
    for history in histories:
        for entry in history:
            other = merged.get(entry.id, entry)
            supersedes = tuple(sorted({*entry.supersedes, *other.supersedes}))
            sequence = max(entry.sequence, other.sequence)
            merged[entry.id] = entry.model_copy(
                update={"sequence": sequence, "supersedes": supersedes}
            )
    return tuple(sorted(merged.values(), key=lambda e: (e.sequence, e.at, e.kind, e.id)))


def apply_entries(record: Record, entries: Iterable[ReviewEntry]) -> Record:
    """Return `record` with `entries` merged in, and the fields that follow from its history."""
    previous = get_history(record)
    history = merge_histories(previous, entries)
    if history == previous:
        return record
    acknowledgements = [entry for entry in history if entry.kind == "acknowledged"]
    verdict = _choose_verdict(_get_current_verdicts(history))
    fields: dict[str, Any] = {
        "history": history,
        "acknowledged": acknowledgements[0].action if acknowledgements else None,
        "verdict": verdict and verdict.value,
        "judged": verdict and verdict.action,
        "note": "\n".join(entry.value for entry in history if entry.kind == "noted"),
        "kept": bool(get_keeping_entries(history)),
    }
    return record.model_copy(update=fields)


def get_keeping_entries(history: Sequence[ReviewEntry]) -> list[ReviewEntry]:
    """Return the entries that protect the record from retention and are not released."""
    released_ids = {key for e in history if e.kind == "released" for key in e.supersedes}
    return [
        entry
        for entry in history
        if entry.kind == "kept" or (entry.kind, entry.value) == ("judged", "real")
        if entry.id not in released_ids
    ]


def _get_current_verdicts(history: Sequence[ReviewEntry]) -> list[ReviewEntry]:
    verdicts = [entry for entry in history if entry.kind == "judged"]
    replaced_ids = {key for entry in verdicts for key in entry.supersedes}
    return [entry for entry in verdicts if entry.id not in replaced_ids]


def _choose_verdict(concurrent: Sequence[ReviewEntry]) -> ReviewEntry | None:
    """The latest wins. If a clock was not set, the order is unknown, and `real` wins."""
    is_ordered = all(wall_clock.is_plausible(entry.at.timestamp()) for entry in concurrent)
    return max(
        concurrent,
        key=lambda entry: (is_ordered or entry.value == "real", entry.at, entry.id),
        default=None,
    )


def _create_release(action: Action, history: Sequence[ReviewEntry]) -> ReviewEntry:
    return _create_entry("released", action, "", history, get_keeping_entries(history))


def _create_entry(
    kind: Any,
    action: Action,
    value: str = "",
    history: Sequence[ReviewEntry] = (),
    replaced: Sequence[ReviewEntry] = (),
) -> ReviewEntry:
    """The id depends only on what release 0.3.0 stores, so an entry that returns is recognised."""
    identity = json.dumps([kind, action.by, action.at.astimezone(timezone.utc).isoformat(), value])
    return ReviewEntry(
        id=hashlib.sha256(identity.encode()).hexdigest()[:16],
        kind=kind,
        by=action.by,
        at=action.at,
        value=value,
        sequence=max((entry.sequence + 1 for entry in history), default=0),
        supersedes=tuple(sorted(entry.id for entry in replaced)),
    )
