"""Routes for what only a box holds: its evidence files and its undelivered alerts."""

from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi import Query as Parameter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from fracas.desk import actions
from fracas.evidence import exports
from fracas.evidence.record import Record
from fracas.files import create_temporary_file
from fracas.web.gate import Admin, TheDesk
from fracas.web.history import TheRecord, saved_as

router = APIRouter(prefix="/api")


@router.post("/incidents", status_code=201)
async def add_missed_fight(
    visitor: Admin,
    request: Request,
    desk: TheDesk,
    camera: str,
    start: Annotated[float, Parameter(ge=0)],
    end: float,
) -> Record:
    if camera not in desk.feeds or not 1 <= end - start <= actions.LONGEST_ADDED_SECONDS:
        longest = actions.LONGEST_ADDED_SECONDS
        raise HTTPException(422, f"Name one of the cameras, and a stretch of 1 to {longest} s.")
    with create_temporary_file(desk.settings.data / "upload") as path, path.open("wb") as file:
        async for piece in request.stream():
            await run_in_threadpool(file.write, piece)
        file.flush()
        return await run_in_threadpool(
            actions.add_missed, desk, path, camera, start, end, visitor.name
        )


@router.get("/dead-letters")
def list_dead_letters(_: Admin, desk: TheDesk) -> list[dict[str, Any]]:
    outboxes = desk.dispatch.outboxes.values()
    return [letter for outbox in outboxes for letter in outbox.list_dead_letters()]


@router.post("/dead-letters/retry", status_code=202)
def retry_dead_letters(visitor: Admin, desk: TheDesk, destination: str) -> None:
    actions.resolve_dead_letters(desk, destination, visitor.name, is_retried=True)


@router.delete("/dead-letters", status_code=204)
def discard_dead_letters(visitor: Admin, desk: TheDesk, destination: str) -> None:
    actions.resolve_dead_letters(desk, destination, visitor.name, is_retried=False)


@router.get("/incidents/{record_id}/archive.zip")
def archive(visitor: Admin, record: TheRecord, desk: TheDesk) -> Response:
    if record.clip == "recording":
        raise HTTPException(409, "Its clip is still being recorded. Try again in a moment.")
    desk.ledger.note(visitor.name, "exported", record.id)
    entries = desk.ledger.journal(record.id, 10_000)

    def pieces() -> Iterator[bytes]:
        with TemporaryFile() as file:
            exports.write_archive(file, record, desk.ledger.store, entries, desk.settings.time_zone)
            file.seek(0)
            yield from iter(lambda: file.read(2**20), b"")

    headers = saved_as(f"incident-{record.number}.zip")
    return StreamingResponse(pieces(), media_type="application/zip", headers=headers)
