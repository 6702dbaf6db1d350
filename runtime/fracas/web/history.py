"""Routes for incidents: finding them, their evidence, and what people decide about them."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from typing import Annotated
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Depends, HTTPException, Response
from fastapi import Query as Parameter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel, Field

from fracas.access.passes import Visitor
from fracas.desk.site import Site
from fracas.errors import StoreError
from fracas.evidence import exports, review
from fracas.evidence.record import MAX_NOTE, Action, Handling, Record, Verdict
from fracas.evidence.store import Query
from fracas.storage.repository import Entry
from fracas.web.gate import Admin, Guard, GuardOrLink, TheSite, Viewer, ViewerOrLink

MAX_NUMBER = 2**63 - 1
_EXPORT_CPU_FRACTION = 0.2
_AUDIT_INTERVAL_SECONDS = 600.0

router = APIRouter(prefix="/api")
_export_locks: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


def _record(record_id: str, site: TheSite) -> Record:
    if record := site.ledger.get(record_id):
        return record
    raise HTTPException(404, "There is no such incident. It may have been erased.")


def _validate_query(query: Annotated[Query, Depends()]) -> Query:
    if query.before is not None and not 0 <= query.before <= MAX_NUMBER:
        raise HTTPException(422, f"before: give an incident's number, from 0 to {MAX_NUMBER}.")
    for name, moment in (("since", query.since), ("until", query.until)):
        if moment and not 1900 <= moment.year <= 9000:
            raise HTTPException(422, f"{name}: give a time between the years 1900 and 9000.")
    return query


TheRecord = Annotated[Record, Depends(_record)]
Filter = Annotated[Query, Depends(_validate_query)]
Limit = Annotated[int, Parameter(ge=1, le=1000)]


class Judgement(BaseModel):
    verdict: Verdict | None = None
    note: str | None = Field(default=None, max_length=MAX_NOTE)


@router.get("/incidents", response_model_exclude={"__all__": {"curve"}})
def incidents(_: Viewer, site: TheSite, query: Filter, limit: Limit = 1000) -> list[Record]:
    site.ledger.writer.wait(1)
    return site.ledger.store.find(query, limit)


@router.get("/incidents.csv")
def incidents_as_csv(visitor: Admin, site: TheSite, query: Filter) -> Response:
    site.ledger.note(visitor.name, "exported the list")
    lines = exports.as_csv(site.ledger.store.each(query), site.settings.time_zone)
    headers = saved_as("incidents.csv")
    return StreamingResponse(_throttle_export(lines), media_type="text/csv", headers=headers)


@router.post("/acknowledge-all", status_code=204)
def acknowledge_all(visitor: Guard, site: TheSite, through: int) -> None:
    """Only up to the newest that the guard has seen, so that a new one still sounds."""
    seen = [r for r in site.ledger.unfinished() if r.waiting and r.number <= through]
    site.handle(seen, Handling(action=Action.now(visitor.name)))


@router.get("/incidents/{record_id}")
def incident(visitor: ViewerOrLink, record: TheRecord, site: TheSite) -> Record:
    return _restrict_record(record, visitor, site)


@router.get("/incidents/{record_id}/snapshot.jpg")
def snapshot(visitor: ViewerOrLink, record: TheRecord, site: TheSite) -> Response:
    _require_media_access(visitor, site)
    if jpeg := site.snapshot(record):
        return Response(jpeg, media_type="image/jpeg")
    raise HTTPException(404, "This incident has no snapshot.")


@router.get("/incidents/{record_id}/clip.mp4")
def clip(visitor: ViewerOrLink, record: TheRecord, site: TheSite) -> Response:
    _require_media_access(visitor, site)
    if record.clip == "ready" and (path := site.clip(record)):
        # A player asks for one clip in many byte ranges.
        site.ledger.note_once(
            visitor.name, "downloaded the clip", record.id, _AUDIT_INTERVAL_SECONDS
        )
        return FileResponse(path, media_type="video/mp4")
    raise HTTPException(404, "This incident has no clip, or not yet.")


@router.post("/incidents/{record_id}/acknowledge")
def acknowledge(visitor: GuardOrLink, record: TheRecord, site: TheSite) -> Record:
    _check_link(visitor, site)
    (record,) = site.handle([record], Handling(action=Action.now(visitor.name)))
    return _restrict_record(record, visitor, site)


@router.post("/incidents/{record_id}/verdict")
def judge(judgement: Judgement, visitor: Guard, record: TheRecord, site: TheSite) -> Record:
    if judgement.verdict and (record.kind != "fight" or record.drill):
        raise HTTPException(422, "Only a fight takes a verdict.")
    note_count = sum(entry.kind == "noted" for entry in record.history)
    if judgement.note and note_count >= review.MAX_NOTES_PER_RECORD:
        raise HTTPException(422, f"This incident has {note_count} notes, which is the limit.")
    return site.handle([record], Handling(action=Action.now(visitor.name), **dict(judgement)))[0]


@router.post("/incidents/{record_id}/release")
def release(visitor: Admin, record: TheRecord, site: TheSite) -> Record:
    return site.release(record, visitor.name)


@router.delete("/incidents/{record_id}", status_code=204)
def erase(visitor: Admin, record: TheRecord, site: TheSite) -> None:
    site.erase(record, visitor.name)
    if not site.ledger.writer.wait(5):
        raise StoreError("Its pictures are erased. Its record will be, once the disk works again.")


@router.get("/journal")
def journal(
    _: Admin, site: TheSite, incident: str | None = None, limit: Limit = 200
) -> list[Entry]:
    return site.ledger.journal(incident, limit)


def _check_link(visitor: Visitor, site: Site) -> bool:
    """Refuse a link whose destination is not for people now. Return whether media are allowed."""
    if visitor.role:
        return True
    for destination in getattr(site.settings, "destinations", ()):
        if destination.name == visitor.destination and destination.kind == "apprise":
            return destination.snapshot
    raise HTTPException(401, "This link is no longer valid. Log in.")


def _require_media_access(visitor: Visitor, site: Site) -> None:
    if not _check_link(visitor, site):
        raise HTTPException(403, "This link's destination lacks `snapshot: true`. Log in.")


def _restrict_record(record: Record, visitor: Visitor, site: Site) -> Record:
    """A link shows no notes, and offers pictures only if its destination gets them."""
    if visitor.role:
        return record
    hidden: dict[str, object] = {"note": "", "history": ()}
    if not _check_link(visitor, site):
        hidden |= {"snapshot": False, "clip": "none"}
    return record.model_copy(update=hidden)


async def _throttle_export(chunks: Iterator[str]) -> AsyncIterator[str]:
    """Give all exports together a fraction of one core, so that scoring keeps the interpreter."""
    lock = _export_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock())
    while True:
        async with lock:
            chunk, cpu_seconds = await run_in_threadpool(_read_chunk, chunks)
            await asyncio.sleep(cpu_seconds * (1 / _EXPORT_CPU_FRACTION - 1))
        if chunk is None:
            return
        yield chunk


def _read_chunk(chunks: Iterator[str]) -> tuple[str | None, float]:
    start = time.thread_time()
    return next(chunks, None), time.thread_time() - start


def saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
