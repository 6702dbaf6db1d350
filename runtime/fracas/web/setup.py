"""Routes for setting the box up. They edit its configuration file, and never show a secret."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from ipaddress import IPv4Address
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fracas.config import editing
from fracas.config.loading import describe_fault
from fracas.config.settings import MAX_CAMERAS, CameraSettings
from fracas.desk import actions
from fracas.errors import ConfigError, VideoError
from fracas.evidence.record import Record
from fracas.setup.keeper import Keeper
from fracas.video.jpeg import jpeg_of
from fracas.video.probe import look_at
from fracas.web.gate import Admin, TheDesk

Part = Literal["cameras", "recorders", "destinations"]

router = APIRouter(prefix="/api")


def _keeper(request: Request, _: Admin) -> Keeper:
    if keeper := request.app.state.keeper:
        return keeper
    raise HTTPException(409, "There is no file to save to. Start the service with --config.")


TheKeeper = Annotated[Keeper, Depends(_keeper)]


class Wish(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Place(Wish):
    """An address, a recorder's channel, or an ONVIF device's address and one of its profiles."""

    source: str | None = None
    username: str | None = None
    password: str | None = None
    profile: str | None = None
    recorder: str | None = None
    channel: int | None = None
    rotate: int | str | None = None


class Search(Wish):
    interface: IPv4Address | None = None


class CameraName(Wish):
    camera: str


class DestinationName(BaseModel):
    destination: str


class CalibrationWish(CameraName):
    per_day: float = Field(default=1, ge=0.01, le=1000)


class LearningRequest(CameraName):
    apply: bool = False


@router.get("/setup")
def settings(keeper: TheKeeper) -> dict[str, Any]:
    """An address is shown as its host alone, since its path can hold a password."""
    now = keeper.settings
    shown = ("name", "recorder", "channel", "sensitivity", "threshold", "rotate")
    return {
        "cameras": [
            {key: getattr(camera, key) for key in (*shown, "region", "masks", "trial_hours")}
            | {"place": camera.source.label, "schedule": written.get("schedule", [])}
            for camera, written in zip(now.cameras, keeper.entries("cameras"), strict=False)
        ],
        "recorders": [{"name": r.name, "make": r.make, "host": r.host} for r in now.recorders],
        "destinations": [
            {"name": d.name, "kind": d.kind, "after_seconds": d.after_seconds}
            for d in now.destinations
        ],
    }


@router.post("/setup/look")
def look(place: Place, keeper: TheKeeper) -> dict[str, str]:
    with _in_plain_words():
        camera = _parse_camera(_resolved(place.model_dump(), keeper), keeper)
        seen = look_at(camera.address, camera.quarter_turns)
    return {"detail": str(seen), "jpeg": base64.b64encode(jpeg_of(seen.picture, 640)).decode()}


@router.post("/setup/discover")
def discover(search: Search, _: Admin) -> list[dict[str, str]]:
    from fracas.setup import onvif

    interface = str(search.interface) if search.interface else None
    return [asdict(device) for device in onvif.discover(interface)]


@router.post("/setup/streams")
def streams(place: Place, keeper: TheKeeper) -> list[dict[str, Any]]:
    from fracas.setup import onvif

    with _in_plain_words():
        found = onvif.streams(_parse_camera(place.model_dump(exclude={"profile"}), keeper).address)
    return [{key: value for key, value in asdict(s).items() if key != "url"} for s in found]


@router.post("/setup/calibrate")
def calibrate(wish: CalibrationWish, visitor: Admin, desk: TheDesk) -> dict[str, Any]:
    found = desk.watch.calibrate(wish.camera, wish.per_day)
    if stored := found.outcome == "found":
        desk.ledger.note(visitor.name, "calibrated", detail=wish.camera)
    return {"set": stored, "threshold": found.threshold, "detail": found.explain()}


@router.post("/setup/learn")
def fit_head(request: LearningRequest, visitor: Admin, desk: TheDesk) -> dict[str, Any]:
    adaptation = desk.watch.fit_head(request.camera, request.apply)
    is_applied = request.apply and adaptation.outcome == "improved"
    if is_applied:
        desk.ledger.note(visitor.name, "applied learning", detail=request.camera)
    return adaptation.to_dict() | {"applied": is_applied, "detail": adaptation.explain()}


@router.post("/setup/learn/undo", status_code=204)
def undo_head(request: CameraName, visitor: Admin, desk: TheDesk) -> None:
    desk.watch.undo_head(request.camera)
    desk.ledger.note(visitor.name, "undid learning", detail=request.camera)


@router.post("/setup/{part}", status_code=204)
def add(
    part: Part,
    entries: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=MAX_CAMERAS)],
    visitor: Admin,
    keeper: TheKeeper,
    desk: TheDesk,
) -> None:
    keeper.edit(editing.added, part, [_resolved(entry, keeper) for entry in entries])
    names = ", ".join(str(entry["name"]) for entry in entries)
    desk.ledger.note(visitor.name, f"added to {part}", detail=names)


@router.patch("/setup/{part}", status_code=204)
def change(
    part: Part, name: str, changes: dict[str, Any], visitor: Admin, keeper: TheKeeper, desk: TheDesk
) -> None:
    if changes.keys() & {"source", "host", "url"}:
        # Else a stored password could be sent to any other host.
        changes = dict.fromkeys(("username", "password")) | changes
    keeper.edit(editing.changed, part, name, _resolved(changes, keeper))
    desk.ledger.note(visitor.name, "changed", detail=f"{name}: {', '.join(changes)}")


@router.delete("/setup/{part}", status_code=204)
def remove(part: Part, name: str, visitor: Admin, keeper: TheKeeper, desk: TheDesk) -> None:
    keeper.edit(editing.removed, part, name)
    desk.ledger.note(visitor.name, f"removed from {part}", detail=name)


@router.post("/test-alert", status_code=202)
def test_alert(wish: DestinationName, visitor: Admin, desk: TheDesk) -> None:
    if wish.destination not in desk.dispatch.outboxes:
        raise HTTPException(404, "There is no such destination.")
    actions.send_test(desk, wish.destination, visitor.name)


@router.post("/drill", status_code=201)
def drill(wish: CameraName, visitor: Admin, desk: TheDesk) -> Record:
    if wish.camera not in desk.feeds:
        raise HTTPException(404, "There is no such camera.")
    return actions.drill(desk, wish.camera, visitor.name)


def _resolved(entry: dict[str, Any], keeper: Keeper) -> dict[str, Any]:
    """An empty box counts as left out, and an ONVIF profile becomes its stream's address."""
    entry = {key: None if value in ("", []) else value for key, value in entry.items()}
    if profile := entry.pop("profile", None):
        from fracas.setup import onvif

        with _in_plain_words():
            urls = {s.profile: s.url for s in onvif.streams(_parse_camera(entry, keeper).address)}
        if str(profile) not in urls:
            raise HTTPException(404, "The camera no longer has that stream. List them again.")
        entry["source"] = urls[profile]
    return entry


def _parse_camera(entry: dict[str, Any], keeper: Keeper) -> CameraSettings:
    given = {key: value for key, value in entry.items() if value not in (None, "")}
    context = {"folder": keeper.path.parent, "recorders": keeper.settings.recorders}
    try:
        return CameraSettings.model_validate({"name": "new"} | given, context=context)
    except ValidationError as error:
        raise ConfigError(describe_fault(error.errors()[0], CameraSettings)) from None


@contextmanager
def _in_plain_words() -> Iterator[None]:
    try:
        yield
    except VideoError as error:
        raise VideoError(f"No picture: {error}") from None
