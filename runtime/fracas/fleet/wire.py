"""What boxes and the fleet's console say to each other.

Nothing relies on the broker to keep a message. A box's pulse carries a digest of its records; when
the console's copy gives another, it lists what it has, and the box sends the difference.
"""

import zlib
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from fracas.config.settings import MAX_CAMERAS
from fracas.desk.silence import LONGEST_MUTE_MINUTES
from fracas.evidence.record import Handling, Record, ReviewEntry

ROOT = "fracas-fleet"
CONSOLE_TOPIC = f"{ROOT}/console"
PROTOCOL = 2
"""Boxes of protocol 1, which is release 0.3.0, take neither `MergeOrder` nor `EraseOrder`."""
PULSE_SECONDS = 2.0
PIECE_BYTES = 128 * 1024
"""A clip goes in pieces, so that an alert never waits behind much of one."""
MOST_CAUGHT_UP = 200
"""Records for each request."""

RecordId = Annotated[str, Field(pattern="^[0-9a-f]{1,32}$")]


def up(box: str, *subject: str) -> str:
    return "/".join((ROOT, box, "up", *subject))


def down(box: str) -> str:
    return f"{ROOT}/{box}/down"


def version_of(record: Record) -> int:
    return zlib.crc32(record.model_dump_json().encode())


class CameraRow(TypedDict):
    name: str
    state: str
    problem: str | None
    score: float | None
    threshold: float
    calibration: str
    in_incident: bool
    silenced: str | None


class MuteRow(TypedDict):
    camera: str | None
    by: str
    seconds_left: int


class Pulse(BaseModel):
    format: Literal[1] = 1
    store: int | None
    """Tells a restored or new history from the one before. None until the box has read its own."""
    count: int
    digest: int
    cameras: list[CameraRow] = Field(max_length=MAX_CAMERAS)
    problems: list[str] = Field(max_length=100)
    mutes: list[MuteRow] = Field(max_length=MAX_CAMERAS + 1)
    protocol: int = 1
    erasure_count: int = 0
    instance: str | None = Field(default=None, max_length=32)
    """Random for each process, to tell apart two boxes that share a login."""
    host: str | None = Field(default=None, max_length=255)


class Change(BaseModel):
    id: RecordId
    store: int | None
    version: int
    record: Record | None
    """None if the box does not have it."""
    protocol: int = 1
    erased: bool = False
    """A person erased it. Otherwise retention deleted it, or the box lost it."""


class Erasures(BaseModel):
    """All that people have erased on a box. Comparing records misses those of an earlier store."""

    store: int
    digests: list[RecordId]


class Presence(BaseModel):
    screens: int


class Claim(BaseModel):
    """A console retains this at each connection, where the next console to connect finds it."""

    instance: str = Field(max_length=32)
    host: str = Field(max_length=255)


class CatchUp(BaseModel):
    op: Literal["catch up"] = "catch up"
    have: dict[RecordId, int]


class ListErasures(BaseModel):
    op: Literal["list erasures"] = "list erasures"


class Order(BaseModel):
    op: Literal["handle"] = "handle"
    record: RecordId
    handlings: list[Handling]


class MergeOrder(BaseModel):
    op: Literal["merge"] = "merge"
    record: RecordId
    history: tuple[ReviewEntry, ...]


class EraseOrder(BaseModel):
    op: Literal["erase"] = "erase"
    record: RecordId


class MuteOrder(BaseModel):
    op: Literal["mute"] = "mute"
    camera: str | None
    minutes: float = Field(ge=0, le=LONGEST_MUTE_MINUTES)
    user: str


class Look(BaseModel):
    op: Literal["picture"] = "picture"
    camera: str
    side: int = Field(ge=64, le=1920)


class Fetch(BaseModel):
    op: Literal["snapshot", "clip"]
    record: RecordId
    offset: int = Field(ge=0)


RecordOrder = Order | MergeOrder | EraseOrder
Wish = CatchUp | ListErasures | RecordOrder | MuteOrder | Look | Fetch


class Request(BaseModel):
    """Its answer is plain bytes under `answer/ID`, or nothing under `refusal/ID`."""

    id: RecordId
    wish: Wish = Field(discriminator="op")
