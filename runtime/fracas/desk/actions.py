"""What guards and admins do. Each action goes in the journal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fracas.desk.desk import Desk, News
from fracas.errors import NotFoundError
from fracas.evidence import review
from fracas.evidence.clips import write_excerpt
from fracas.evidence.record import Action, Handling, Record, ReviewEntry
from fracas.files import hash_file
from fracas.service.events import new_id

LONGEST_ADDED_SECONDS = 120
STORE_WAIT_SECONDS = 2.0
"""A person waits longer for the disk than an alert does."""


def handle(desk: Desk, records: Sequence[Record], handling: Handling) -> list[Record]:
    with desk.announcing() as batch:
        handled = [
            _add_entries(desk, record, review.create_entries(record, handling), batch)
            for record in map(desk.ledger.get_current, records)
        ]
    desk.ledger.writer.wait(STORE_WAIT_SECONDS)
    return handled


def merge_reviews(desk: Desk, record: Record, entries: Sequence[ReviewEntry]) -> Record:
    with desk.announcing() as batch:
        record = _add_entries(desk, desk.ledger.get_current(record), entries, batch)
    desk.ledger.writer.wait(STORE_WAIT_SECONDS)
    return record


def release(desk: Desk, record: Record, user: str) -> Record:
    return merge_reviews(desk, record, review.create_release_entries(record, Action.now(user)))


def _add_entries(desk: Desk, record: Record, entries: Sequence[ReviewEntry], batch: News) -> Record:
    """Add the entries one by one, and announce each that changes the record's state."""
    for entry in entries:
        before = record
        record = desk.ledger.add_entries(record, [entry])
        data = {"id": record.id, "camera": record.camera, "by": entry.by}
        if record.acknowledged and not before.acknowledged:
            desk.handle(desk.watch.events.make("incident.acknowledged", data), batch)
        if record.verdict != before.verdict:
            data["verdict"] = str(record.verdict)
            desk.handle(desk.watch.events.make("incident.judged", data), batch)
    return record


def mute(desk: Desk, camera: str | None, minutes: float, user: str) -> None:
    desk.silences.mute(camera, minutes, user)
    which = camera or "every camera"
    action, detail = ("muted", f"{which}, {minutes:g} min") if minutes else ("unmuted", which)
    desk.store_mutes()
    desk.ledger.note(user, action, detail=detail)
    desk.ledger.writer.wait(STORE_WAIT_SECONDS)
    desk.listeners.wake()


def send_test(desk: Desk, destination: str, user: str) -> None:
    event = desk.watch.events.make(
        "test", {"by": user, "reason": f"{user} sent this. There is no fight."}
    )
    desk.ledger.note(user, "tested", detail=destination)
    with desk.announcing() as news:
        news.parcels += desk.dispatch.parcels(event, [destination])


def resolve_dead_letters(desk: Desk, destination: str, user: str, is_retried: bool) -> None:
    """Send the destination's dead letters again, or discard them."""
    outbox = desk.dispatch.outboxes.get(destination)
    if outbox is None:
        raise NotFoundError("There is no such destination.")
    detail = f"{outbox.dead_letter_count} undelivered alerts for {destination}"
    desk.ledger.note(user, "retried" if is_retried else "discarded", detail=detail)
    if is_retried:
        outbox.retry_dead_letters()
    else:
        outbox.discard_dead_letters()
    desk.listeners.wake()


def drill_data(camera: str, user: str) -> dict[str, Any]:
    about = {"id": new_id(), "camera": camera, "score": 0.0, "where": None, "drill": True}
    return about | {"reason": f"A drill by {user}. There is no fight."}


def drill(desk: Desk, camera: str, user: str) -> Record:
    """It takes a fight's whole way, to every destination at once and whatever is muted."""
    event = desk.watch.events.make("incident.started", drill_data(camera, user))
    with desk.announcing() as news:
        desk.handle(event, news)
        desk.ledger.note(user, "ran a drill", event.data["id"])
        record = desk.ledger.remembered(event.data["id"])
    assert record
    return record


def add_missed(desk: Desk, video: Path, camera: str, start: float, end: float, user: str) -> Record:
    """A fight that raised no alert, to train on. Raises VideoError."""
    record_id, now = new_id(), Action.now(user)
    seconds = write_excerpt(video, desk.ledger.store.clip_of(record_id), start, end)
    desk.ledger.note(user, "added", record_id)
    record = desk.ledger.create(
        **dict.fromkeys(("started", "ended"), now.at),
        **dict.fromkeys(("acknowledged", "judged"), now),
        id=record_id,
        kind="fight",
        box=desk.settings.box,
        camera=camera,
        seconds=round(seconds, 1),
        silenced="added",
        verdict="real",
        kept=True,
        clip="ready",
        clip_sha256=hash_file(desk.ledger.store.clip_of(record_id)),
        bytes=desk.ledger.size_of(record_id),
    )
    desk.ledger.writer.wait(STORE_WAIT_SECONDS)
    return record
