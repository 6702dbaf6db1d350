"""Reading GStreamer's decoded samples as pictures."""

from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fracas.video.gst import Gst, GstVideo
from fracas.video.picture import Picture

_CHROMA_SHRINK = {"I420": (2, 2), "Y42B": (2, 1), "Y444": (1, 1)}
_QUARTER_TURNS = {"rotate-90": 3, "rotate-180": 2, "rotate-270": 1}


class _Format(NamedTuple):
    shapes: list[tuple[int, int]]
    offsets: list[int]
    strides: list[int]
    bt709: bool | None
    full_range: bool


def picture_of(sample: Any, quarter_turns: int, colour: bool = True) -> Picture:
    """Without `colour`, only the Y plane is copied out of GStreamer."""
    buffer, form = sample.get_buffer(), _format(sample.get_caps().to_string())
    # Rows are padded, and a decoder may say so on the buffer instead of in the caps.
    meta = GstVideo.buffer_get_video_meta(buffer)
    offsets, strides = (meta.offset, meta.stride) if meta else (form.offsets, form.strides)
    needed = buffer.get_size() if colour else offsets[0] + strides[0] * form.shapes[0][0]
    content = buffer.extract_dup(0, needed)
    planes = tuple(
        np.ndarray(shape, np.uint8, content, at, (row, 1))
        for shape, at, row in zip(form.shapes[: 3 if colour else 1], offsets, strides, strict=False)
    )
    return Picture(planes, form.bt709, form.full_range, quarter_turns)


@lru_cache(256)
def _format(description: str) -> _Format:
    caps = Gst.Caps.from_string(description)
    info = _video_info(caps)
    chroma = _CHROMA_SHRINK[info.finfo.name]
    # Read from the caps, since VideoInfo forgets a full range that comes without a matrix.
    colours = GstVideo.VideoColorimetry()
    colours.from_string(caps.get_structure(0).get_string("colorimetry") or "0:0:0:0")
    untagged = colours.matrix == GstVideo.VideoColorMatrix.UNKNOWN
    return _Format(
        [(-(-info.height // y), -(-info.width // x)) for x, y in ((1, 1), chroma, chroma)],
        info.offset,
        info.stride,
        bt709=None if untagged else colours.matrix == GstVideo.VideoColorMatrix.BT709,
        full_range=colours.range == getattr(GstVideo.VideoColorRange, "0_255"),
    )


def quarter_turns_at(pad: Any) -> int:
    """Phones store video as the sensor lay, and tag how to turn it."""
    for index in count():
        if (event := pad.get_sticky_event(Gst.EventType.TAG, index)) is None:
            break
        found, orientation = event.parse_tag().get_string("image-orientation")
        if found:
            return _QUARTER_TURNS.get(orientation, 0)
    return 0


def _video_info(caps: Any) -> Any:
    if hasattr(GstVideo.VideoInfo, "new_from_caps"):
        return GstVideo.VideoInfo.new_from_caps(caps)
    info = GstVideo.VideoInfo()  # GStreamer before 1.20, as on the Nano
    info.from_caps(caps)
    return info
