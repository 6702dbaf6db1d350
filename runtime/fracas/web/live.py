"""Routes for what is happening now: health, cameras, pictures and mutes."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from fracas import wall_clock
from fracas.desk.silence import LONGEST_MUTE_MINUTES
from fracas.desk.site import Site
from fracas.web.gate import Guard, TheGate, TheSite, Viewer

_MOST_SHOWN = 50

router = APIRouter()


class MuteWish(BaseModel):
    minutes: float = Field(ge=0, le=LONGEST_MUTE_MINUTES)
    camera: str | None = None


@router.get("/healthz")
def healthz(request: Request, site: TheSite, gate: TheGate) -> Response:
    """200 only while every camera is watched, and alerts and evidence are getting through."""
    health = site.health()
    status = health.phase if health.phase != "watching" else "degraded" if health.problems else "ok"
    content: dict[str, object] = {"status": status}
    if _from_this_box(request) or ((visitor := gate.visitor(request)) and visitor.role):
        content |= {key: getattr(health, key) for key in ("problems", "warnings", "on_trial")}
    return JSONResponse(content, 200 if status == "ok" else 503)


@router.get("/livez")
def livez(site: TheSite) -> Response:
    """503 only when a restart would help."""
    alive = site.health().alive
    return JSONResponse({"alive": alive}, 200 if alive else 503)


@router.get("/readyz")
def readyz(site: TheSite) -> Response:
    """200 once the model has passed its check, whatever the cameras do."""
    phase = site.health().phase
    return JSONResponse({"status": phase}, 200 if phase == "watching" else 503)


@router.get("/metrics")
def metrics(_: Viewer, site: TheSite) -> Response:
    return Response(generate_latest(site.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/api/cameras")
def cameras(_: Viewer, site: TheSite) -> Response:
    return JSONResponse(site.cameras())


@router.get("/api/picture")
def picture(
    _: Viewer, site: TheSite, camera: str, side: Annotated[int, Query(ge=64, le=1920)] = 640
) -> Response:
    if jpeg := site.picture(camera, side):
        return Response(jpeg, media_type="image/jpeg")
    raise HTTPException(404, "That camera has no picture now.")


@router.get("/api/state")
def state(_: Viewer, site: TheSite) -> Response:
    return JSONResponse(_state(site) | {"cameras": site.cameras()})


@router.get("/api/stream")
def stream(_: Viewer, request: Request, site: TheSite, gate: TheGate) -> Response:
    cameras_due = 0.0

    def latest() -> str | None:
        nonlocal cameras_due
        if not gate.visitor(request):
            return None
        if time.monotonic() < cameras_due:
            return json.dumps(_state(site))
        cameras_due = time.monotonic() + site.camera_seconds
        return json.dumps(_state(site) | {"cameras": site.cameras()})

    async def states() -> AsyncIterator[str]:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The server has stopped.
                loop.call_soon_threadsafe(changed.set)

        site.listeners.add(wake)
        try:
            # The whole state each time, so that a console which missed one is still right.
            while not site.crew.stop.is_set() and (text := await run_in_threadpool(latest)):
                yield f"data: {text}\n\n"
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(changed.wait(), 1)
                changed.clear()
        finally:
            site.listeners.discard(wake)

    return StreamingResponse(
        states(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )


@router.post("/api/mute", status_code=204)
def mute(wish: MuteWish, visitor: Guard, site: TheSite) -> None:
    site.mute(wish.camera, wish.minutes, visitor.name)


def _state(site: Site) -> dict[str, Any]:
    waiting = [record for record in site.ledger.unfinished() if record.waiting]
    # Fights before blind cameras, and the newest first.
    waiting.sort(key=lambda record: (record.kind != "fight", -record.number))
    zone = site.settings.time_zone
    return site.overview() | {
        "time": wall_clock.iso(time.time()),
        "time_zone": zone and zone.key,
        "waiting": [r.model_dump(mode="json", exclude={"curve"}) for r in waiting[:_MOST_SHOWN]],
        "waiting_count": len(waiting),
        "latest": [r.model_dump(mode="json", exclude={"curve"}) for r in site.ledger.latest(5)],
    }


def _from_this_box(request: Request) -> bool:
    forwarded = "x-forwarded-for" in request.headers
    return bool(request.client and ip_address(request.client.host).is_loopback and not forwarded)
