"""The limits of a Jetson's decoder and scaler."""

import math
from typing import Any

from fracas.video.gst import Gst, caps_filter, element
from fracas.video.picture import Size
from fracas.video.view import View

DECODER_NAME = "nvv4l2decoder"

_MAX_DOWNSCALE = 16
"""The limit of the VIC, which nvvidconv runs on."""
_MAX_SCALED_SIDE = 1920
_OUTPUT_CAPS = "video/x-raw,format=I420"


def compute_scaled_size(decoded_size: Size, view: View) -> Size:
    """The size at which frames leave the GPU. It has the camera's aspect ratio.

    The scaler does not average, so it stops at twice the size that `view` needs.
    """
    left, top, right, bottom = view.region
    required_size = 2 * view.size[0] / (right - left), 2 * view.size[1] / (bottom - top)
    if view.quarter_turns % 2:
        required_size = required_size[::-1]
    width, height = decoded_size
    scale = max(required_size[0] / width, required_size[1] / height)
    scale = min(scale, 1, _MAX_SCALED_SIDE / max(width, height))
    scale = max(scale, 1 / _MAX_DOWNSCALE)
    return 2 * math.ceil(round(width * scale / 2, 6)), 2 * math.ceil(round(height * scale / 2, 6))


def create_scaler(view: View | None) -> list[Any]:
    """Elements that copy frames out of GPU memory; at the decoder's size if `view` is None."""
    scaler = element("nvvidconv", interpolation_method=1)
    output_filter = caps_filter(_OUTPUT_CAPS)
    if view:
        pad = scaler.get_static_pad("sink")
        pad.add_probe(Gst.PadProbeType.EVENT_DOWNSTREAM, _set_output_size, output_filter, view)
    return [scaler, output_filter]


def drop_until_keyframe(decoder: Any) -> None:
    """The hardware decoder is reported to hang on delta frames before its first keyframe."""
    decoder.get_static_pad("sink").add_probe(Gst.PadProbeType.BUFFER, _drop_delta_unit)


def _set_output_size(_pad: Any, info: Any, output_filter: Any, view: View) -> Any:
    event = info.get_event()
    if event.type == Gst.EventType.CAPS:
        caps = event.parse_caps()
        fields = caps.get_structure(0)
        decoded_size = fields.get_int("width")[1], fields.get_int("height")[1]
        width, height = compute_scaled_size(decoded_size, view)
        output_caps = Gst.Caps.from_string(f"{_OUTPUT_CAPS},width={width},height={height}")
        output_filter.set_property("caps", output_caps)
    return Gst.PadProbeReturn.OK


def _drop_delta_unit(_pad: Any, info: Any) -> Any:
    if info.get_buffer().has_flags(Gst.BufferFlags.DELTA_UNIT):
        return Gst.PadProbeReturn.DROP
    return Gst.PadProbeReturn.REMOVE
