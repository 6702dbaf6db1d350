"""MP4 files that every browser plays and seeks: H.264 in 4:2:0, with the index first."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from io import BytesIO
from itertools import groupby
from pathlib import Path
from threading import Event
from typing import cast

import av
import numpy as np

from fracas.errors import VideoError
from fracas.files import writing
from fracas.video.feed import Format, Packet
from fracas.video.files import decoded_frames, picture_of

LONGEST_SIDE = 1280
"""Of a clip that has to be encoded again."""

_TICK = Fraction(1, 90_000)
_START_CODE = b"\0\0\0\1"
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}
_PLAYABLE = {"yuv420p", "yuvj420p"}


class CancelledError(Exception):
    """The encoding was stopped on request, and wrote nothing."""


def write_clip(packets: Sequence[Packet], path: Path, cancelled: Event | None = None) -> None:
    """The camera's own H.264 is copied untouched. Anything else is encoded again."""
    first = packets[0].format
    alike = all(packet.format == first for packet in packets)
    if not (alike and first.codec == "h264" and not first.quarter_turns and _copy(packets, path)):
        _encode(_decoded(packets, cancelled), path)


def write_excerpt(source: Path, path: Path, start: float = 0, end: float = math.inf) -> float:
    """Returns its length in seconds."""

    def frames() -> Iterator[tuple[float, av.VideoFrame, int]]:
        for time, frame in decoded_frames(source):
            if time > end:
                return
            if time >= start:
                yield time, frame, picture_of(frame).quarter_turns

    return _encode(frames(), path)


@contextmanager
def _mp4(path: Path) -> Iterator[av.container.OutputContainer]:
    try:
        with (
            writing(path, 0o600) as partial,
            av.open(str(partial), "w", "mp4", {"movflags": "faststart"}) as file,
        ):
            yield file
    except av.FFmpegError as error:
        if isinstance(error, OSError):  # It is the disk, so encoding the video again is no use.
            raise OSError(error.errno, error.strerror) from error
        raise VideoError(f"the clip could not be written: {error.strerror}.") from error


def _copy(packets: Sequence[Packet], path: Path) -> bool:
    opening = BytesIO(b"".join(map(_raw, packets[:3])))
    with suppress(av.FFmpegError, VideoError), av.open(opening, "r", "h264") as model:
        if model.streams.video[0].codec_context.pix_fmt not in _PLAYABLE:
            return False
        shown = np.array([round((p.time - packets[0].time) / _TICK) for p in packets])
        # With B-frames, pictures are decoded in another order than they are shown, and earlier.
        decoded = np.sort(shown) + np.arange(len(shown))
        decoded -= (decoded - shown).max()
        with _mp4(path) as file:
            stream = file.add_stream_from_template(model.streams.video[0])
            for packet, pts, dts in zip(packets, shown.tolist(), decoded.tolist(), strict=True):
                copy = av.Packet(_raw(packet))
                copy.stream, copy.time_base, copy.is_keyframe = stream, _TICK, packet.keyframe
                copy.pts, copy.dts = pts, dts
                file.mux(copy)
        return True
    return False


def _raw(packet: Packet) -> bytes:
    """With start codes and parameter sets, in place of MP4's lengths and separate header."""
    if not (header := packet.format.header):
        return packet.data
    digits, data = 1 + header[_LENGTH_SIZE_AT[packet.format.codec]] % 4, BytesIO(packet.data)
    units = list(_parameter_sets(packet.format)) if packet.keyframe else []
    while length := _number(data, digits):
        units.append(data.read(length))
    return b"".join(_START_CODE + unit for unit in units)


def _parameter_sets(form: Format) -> Iterator[bytes]:
    """From an avcC or hvcC record (ISO/IEC 14496-15)."""
    header, h264 = BytesIO(form.header[_LENGTH_SIZE_AT[form.codec] + 1 :]), form.codec == "h264"
    for _ in range(2 if h264 else _number(header, 1)):
        for _ in range(_number(header, 1) % 32 if h264 else _number(header, 3) % 2**16):
            yield header.read(_number(header, 2))


def _number(source: BytesIO, digits: int) -> int:
    return int.from_bytes(source.read(digits), "big")


def _decoded(
    packets: Sequence[Packet], cancelled: Event | None
) -> Iterator[tuple[float, av.VideoFrame, int]]:
    for form, run in groupby(packets, lambda packet: packet.format):
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(form.codec, "r"))
        decoder.thread_count = 1
        for packet in [*map(_for_decoder, run), None]:
            if cancelled and cancelled.is_set():
                raise CancelledError
            with suppress(av.InvalidDataError):  # A damaged picture must not cost the rest.
                for frame in decoder.decode(packet):
                    yield float((frame.pts or 0) * _TICK), frame, form.quarter_turns


def _for_decoder(packet: Packet) -> av.Packet:
    copy = av.Packet(_raw(packet))
    copy.pts = round(packet.time / _TICK)
    return copy


def _encode(frames: Iterable[tuple[float, av.VideoFrame, int]], path: Path) -> float:
    with _mp4(path) as file:
        stream = file.add_stream("h264", options={"preset": "superfast", "crf": "23", "g": "30"})
        encoder, origin, pts = stream.codec_context, None, -1
        encoder.time_base, encoder.thread_count = _TICK, 1
        for time, frame, quarter_turns in frames:
            picture = picture_of(frame, quarter_turns)
            if origin is None:
                origin, (encoder.width, encoder.height) = time, picture.fitted(LONGEST_SIDE)
            copy = av.VideoFrame.from_ndarray(picture.to_rgb((encoder.width, encoder.height)))
            copy.pts = pts = max(round((time - origin) / _TICK), pts + 1)
            copy.time_base = _TICK
            file.mux(stream.encode(copy))
        if origin is None:
            raise VideoError("there is no picture in that stretch. Check the file and the times.")
        file.mux(stream.encode())
    return float(pts * _TICK)
