"""Telling a file that was cut off from a whole one, as far as its format can show."""

import re
from pathlib import Path

import av

from fracas.errors import VideoError

_SHORTFALL_SECONDS = 0.5
_SYNC_BYTE = 0x47
# Longer than the padding that muxers put in a header.
_ZERO_RUN = bytes(32 * 1024)
_MAX_HEAD_BYTES = 16 * 2**20
_TRANSPORT_PACKETS = {188: 0, 192: 4}
"""Their sizes, and where the sync byte stands."""


class Extent:
    """Is shown every packet, of any stream, up to the file's end."""

    def __init__(self, stream: av.VideoStream) -> None:
        self.packets = 0
        self._stream, self.start = stream, _start_of(stream)
        self._video_end = self._any_end = self.start
        self._torn = False
        self._first_position: int | None = None

    def see(self, packet: av.Packet) -> None:
        if not packet.size:
            return
        if self._first_position is None:
            self._first_position = packet.pos
        self._torn, stamp = packet.is_corrupt, packet.dts if packet.pts is None else packet.pts
        end = float(((stamp or 0) + (packet.duration or 0)) * (packet.time_base or 0))
        self._any_end = max(self._any_end, end)
        if packet.stream is self._stream:
            self.packets, self._video_end = self.packets + 1, max(self._video_end, end)

    def require_whole(self) -> None:
        stream, file = self._stream, self._stream.container
        reached, promised = self._video_end - self.start, promised_seconds(stream)
        # An edit list shortens a whole file too, but then every frame is still there.
        short = reached < promised - _SHORTFALL_SECONDS and not 0 < stream.frames <= self.packets
        if not promised and file.format.name.startswith(("matroska", "flv")):
            # Without a length for the video alone, the sound may be what runs on.
            promised = (getattr(file, "duration", None) or 0) / av.time_base
            short = self._any_end < promised - _SHORTFALL_SECONDS
        if short:
            raise VideoError(f"cut off at {reached:.1f} s of {promised:.1f} s. Copy it again.")
        # A demuxer skips a destroyed beginning, which then looks like a late first timestamp.
        starts_late = self.start > _SHORTFALL_SECONDS and not file.format.name.startswith("mov")
        if starts_late and _has_zero_run(Path(file.name), self._first_position):
            raise VideoError("its beginning is damaged: the data is zeroed. Copy it again.")
        if self._torn or (file.format.name == "mpegts" and _ends_within_a_packet(Path(file.name))):
            raise VideoError(f"cut off at {reached:.1f} s, within a frame. Copy it again.")


def promised_seconds(stream: av.VideoStream) -> float:
    """How long the file's header says its video is; 0 in a format that does not say."""
    if stream.container.format.name == "avi":
        return stream.frames * float(stream.time_base or 0)
    if tagged := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        hours, minutes, seconds = map(float, tagged.groups())  # Matroska gives the end's time.
        return 3600 * hours + 60 * minutes + seconds - _start_of(stream)
    return float((stream.duration or 0) * (stream.time_base or 0)) if stream.frames else 0


def _start_of(stream: av.VideoStream) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


def _has_zero_run(path: Path, end_position: int | None) -> bool:
    with path.open("rb") as file:
        return _ZERO_RUN in file.read(min(end_position or 0, _MAX_HEAD_BYTES))


def _ends_within_a_packet(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(2048)
    return any(
        set(head[at::size]) == {_SYNC_BYTE} and path.stat().st_size % size
        for size, at in _TRANSPORT_PACKETS.items()
    )
