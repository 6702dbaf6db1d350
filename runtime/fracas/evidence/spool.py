"""An append-only file of an incident's original packets, from which its clip is made later.

It is a sequence of frames: a type, a length and a payload. A reader stops at a torn frame.
"""

import json
import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from fracas.files import sync_path
from fracas.video.feed import TAPE_BYTES, Format, Packet, Tape

_FRAME_HEADER = struct.Struct(">cI")
_PACKET_HEADER = struct.Struct(">BHd?")
"""The tape's index, the format's index, the seconds from the alert, and the keyframe flag."""
_FORMAT, _PACKET, _END = b"F", b"P", b"E"


@dataclass(frozen=True)
class Footage:
    tapes: list[Tape]
    """The camera's streams, the best first."""
    alert_time: float
    """On the clock of the packets' times."""
    is_complete: bool


class SpoolWriter:
    def __init__(self, path: Path, tapes: Sequence[Tape], alert_time: float) -> None:
        self._path = path
        self._tapes = tapes
        self._alert_time = alert_time
        self._formats: list[Format] = []
        self._packet_counts = [0] * len(tapes)
        self._size = 0

    def append(self, is_last: bool = False) -> None:
        """Write the packets that are new. After an OSError, the next call writes them again."""
        formats = list(self._formats)
        packet_counts = [len(tape.packets) for tape in self._tapes]
        frames = []
        for index, tape in enumerate(self._tapes):
            for packet in tape.packets[self._packet_counts[index] : packet_counts[index]]:
                if packet.format not in formats:
                    formats.append(packet.format)
                    fields = asdict(packet.format) | {"header": packet.format.header.hex()}
                    frames.append(_pack_frame(_FORMAT, json.dumps(fields).encode()))
                header = _PACKET_HEADER.pack(
                    index,
                    formats.index(packet.format),
                    packet.time - self._alert_time,
                    packet.keyframe,
                )
                frames.append(_pack_frame(_PACKET, header + packet.data))
        if is_last:
            frames.append(_pack_frame(_END, b""))
        self._path.parent.mkdir(0o700, exist_ok=True)
        with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(self._size)
            file.writelines(frames)
            size = file.truncate()
        self._formats, self._packet_counts, self._size = formats, packet_counts, size

    def sync(self) -> None:
        sync_path(self._path)
        sync_path(self._path.parent)


def read_spool(path: Path) -> Footage:
    formats: list[Format] = []
    tapes: dict[int, Tape] = {}
    is_complete = False
    try:
        for frame_type, payload in _read_frames(path):
            if frame_type == _FORMAT:
                fields = json.loads(payload)
                formats.append(Format(**fields | {"header": bytes.fromhex(fields["header"])}))
            elif frame_type == _PACKET:
                index, format_index, seconds, is_keyframe = _PACKET_HEADER.unpack_from(payload)
                data = payload[_PACKET_HEADER.size :]
                tape = tapes.setdefault(index, Tape())
                tape.packets.append(Packet(seconds, data, is_keyframe, formats[format_index]))
                tape.size += len(data)
            else:
                is_complete = frame_type == _END
                break
    except (ValueError, TypeError, LookupError, struct.error):
        pass  # A power cut can leave arbitrary bytes at the end.
    return Footage([tapes[index] for index in sorted(tapes)], 0.0, is_complete)


def _pack_frame(frame_type: bytes, payload: bytes) -> bytes:
    return _FRAME_HEADER.pack(frame_type, len(payload)) + payload


def _read_frames(path: Path) -> Iterator[tuple[bytes, bytes]]:
    with path.open("rb") as file:
        while header := file.read(_FRAME_HEADER.size):
            frame_type, size = _FRAME_HEADER.unpack(header)
            payload = file.read(min(size, TAPE_BYTES))
            if len(payload) < size:
                return
            yield frame_type, payload
