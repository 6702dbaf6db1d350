"""Copying compressed packets out of a GStreamer pipeline, for evidence."""

import time
from typing import Any

from fracas.video.feed import Format, Packet, Reel
from fracas.video.gst import Gst, get_pts_seconds
from fracas.video.samples import quarter_turns_at
from fracas.video.timestamps import ClockMapper, JumpCorrector, TimestampFiller

PARSED_CAPS = "video/x-h264,parsed=true;video/x-h265,parsed=true;image/jpeg"

_CODECS: dict[str, Any] = {"video/x-h264": "h264", "video/x-h265": "hevc", "image/jpeg": "mjpeg"}


class Tap:
    """A probe for the pad on which whole compressed pictures pass."""

    def __init__(self, reel: Reel, rotation: int) -> None:
        """`rotation` is in anticlockwise quarter turns, and adds to the stream's own tag."""
        self._reel = reel
        self._rotation = rotation
        self._format: Format | None = None
        self._clock = ClockMapper()
        self._timestamps = TimestampFiller()

    def __call__(self, pad: Any, info: Any) -> Any:
        buffer = info.get_buffer()
        keyframe = not buffer.has_flags(Gst.BufferFlags.DELTA_UNIT)
        if keyframe:
            self._format = _format_at(pad, self._rotation)
        if self._format:
            data = buffer.extract_dup(0, buffer.get_size())
            self._reel.add(Packet(self._time_of(buffer), data, keyframe, self._format))
        return Gst.PadProbeReturn.OK

    def _time_of(self, buffer: Any) -> float:
        now = time.monotonic()
        timestamp = self._timestamps.fill(get_pts_seconds(buffer), now)
        return self._clock.map_timestamp(timestamp, now)


def correct_jumps(corrector: JumpCorrector, _pad: Any, info: Any) -> Any:
    """A probe for the sink pad of an RTSP stream's decoder."""
    buffer = info.get_buffer()
    timestamp = get_pts_seconds(buffer)
    if timestamp is not None and (offset := corrector.get_offset(timestamp, time.monotonic())):
        buffer.pts = max(round((timestamp + offset) * Gst.SECOND), 0)
        buffer.dts = Gst.CLOCK_TIME_NONE
    return Gst.PadProbeReturn.OK


def is_video_decoder(element: Any) -> bool:
    factory = element.get_factory()
    kinds = set(factory.get_metadata("klass").split("/")) if factory else set()
    return "Decoder" in kinds and bool(kinds & {"Video", "Image"})


def _format_at(pad: Any, rotation: int) -> Format | None:
    caps = pad.get_current_caps()
    fields = caps.get_structure(0)
    if (codec := _CODECS.get(fields.get_name())) is None:
        return None
    header = fields.get_value("codec_data") if fields.has_field("codec_data") else None
    size = f"{fields.get_int('width')[1]}x{fields.get_int('height')[1]}"
    content = header.extract_dup(0, header.get_size()) if header else b""
    return Format(codec, content, (quarter_turns_at(pad) + rotation) % 4, size)
