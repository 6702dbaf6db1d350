"""What a camera offers besides the model's frames: recent packets, and a picture on demand."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from typing import Literal

from fracas.video.picture import Picture

KEPT_SECONDS = 7.0
"""5 s before a fight, and the time that it takes to notice one."""
LONGEST_RUN_UP_SECONDS = 30.0
KEPT_BYTES, TAPE_BYTES = 24 * 2**20, 192 * 2**20


@dataclass(frozen=True)
class Format:
    codec: Literal["h264", "hevc", "mjpeg"]
    header: bytes = b""
    """MP4's decoder configuration, if the packets are in MP4's form."""
    quarter_turns: int = 0
    description: str = ""
    """Tells formats apart that differ in size."""


@dataclass(frozen=True, slots=True)
class Packet:
    time: float
    """When its picture is shown, on the monotonic clock."""
    data: bytes
    keyframe: bool
    format: Format


@dataclass(eq=False)
class Tape:
    packets: list[Packet] = field(default_factory=list)
    size: int = 0


class Reel:
    """The last few seconds of one stream, always from a keyframe."""

    def __init__(self) -> None:
        self._groups: deque[Tape] = deque()
        self._tapes: list[Tape] = []
        self._lock = Lock()

    def add(self, packet: Packet) -> None:
        with self._lock:
            groups = self._groups
            if packet.keyframe:
                groups.append(Tape())
            for tape in [*self._tapes, *([groups[-1]] if groups else [])]:
                if (tape.packets or packet.keyframe) and tape.size < TAPE_BYTES:
                    tape.packets.append(packet)
                    tape.size += len(packet.data)
            while groups and self._oldest_is_spare(packet.time):
                groups.popleft()

    @property
    def usable(self) -> bool:
        """False while nothing arrives, or if keyframes are too far apart to keep."""
        with self._lock:
            return bool(self._groups) and time.monotonic() - self._groups[-1].packets[-1].time < 2

    def record(self) -> Tape:
        """A tape that starts with what is kept, and grows until it is stopped."""
        with self._lock:
            recent = time.monotonic() - LONGEST_RUN_UP_SECONDS
            packets = [p for g in self._groups if g.packets[0].time > recent for p in g.packets]
            self._tapes.append(tape := Tape(packets, sum(len(p.data) for p in packets)))
            return tape

    def stop(self, tape: Tape) -> None:
        with self._lock:
            self._tapes.remove(tape)

    def _oldest_is_spare(self, now: float) -> bool:
        groups = self._groups
        return (
            (len(groups) > 1 and now - groups[1].packets[0].time >= KEPT_SECONDS)
            or now - groups[0].packets[0].time > LONGEST_RUN_UP_SECONDS
            or sum(group.size for group in groups) > KEPT_BYTES
        )


class Feed:
    def __init__(self, recorded: bool = True) -> None:
        self.recorded = recorded
        self.main, self.own, self.stills = Reel(), Reel(), Reel()
        """The main stream, the watched one, and JPEG pictures for when neither can be cut."""
        self.scores: deque[tuple[float, float]] = deque(maxlen=3000)
        self.awaiting_keyframe = False
        self._latest: tuple[float, Callable[[bool], Picture]] | None = None

    @property
    def reels(self) -> tuple[Reel, ...]:
        """The best first."""
        return self.main, self.own, self.stills

    def show(self, picture: Callable[[bool], Picture] | None) -> None:
        """It is called only when somebody looks, and is told whether they want colour."""
        self._latest = (time.monotonic(), picture) if picture else None

    def picture(self, colour: bool = True, within_seconds: float = 3.0) -> Picture | None:
        """Never a stale one: an unplugged camera must not seem to show a calm room."""
        latest = self._latest
        if latest is None or time.monotonic() - latest[0] > within_seconds:
            return None
        return latest[1](colour)
