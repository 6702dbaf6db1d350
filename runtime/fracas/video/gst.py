"""GStreamer, loaded once. Importing this is what needs the `gstreamer` extra."""

import ctypes
import os
from typing import Any

from fracas.errors import MissingPartError

INSTALL = (
    "Run: sudo apt-get install gstreamer1.0-plugins-base gstreamer1.0-plugins-good "
    "gstreamer1.0-plugins-bad gstreamer1.0-libav gir1.2-gst-plugins-base-1.0 "
    "libgirepository1.0-dev libcairo2-dev pkg-config && pip install 'PyGObject<3.51'"
)

# GStreamer brings libunwind into the process. If its symbols are found before GCC's own, a
# C++ exception in another library, such as ONNX Runtime 1.20, can crash it.
ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
# Else http_proxy would send video and cameras' logins through the site's web proxy.
os.environ["GIO_USE_PROXY_RESOLVER"] = "dummy"

try:
    import gi

    gi.require_version("Gst", "1.0")
    gi.require_version("GstRtsp", "1.0")
    gi.require_version("GstVideo", "1.0")
    from gi.repository import Gst, GstRtsp, GstVideo
except (ImportError, ValueError) as error:
    raise MissingPartError(f"Live video needs GStreamer ({error}). {INSTALL}") from error

Gst.init(None)
# A Jetson's hardware JPEG decoders rank higher, and are reported to stall on USB cameras.
if _jpeg := Gst.ElementFactory.find("jpegdec"):
    _jpeg.set_rank(4 * Gst.Rank.PRIMARY)

__all__ = [
    "INSTALL",
    "Gst",
    "GstRtsp",
    "GstVideo",
    "caps_filter",
    "element",
    "get_pts_seconds",
    "has_element",
]


def has_element(kind: str) -> bool:
    return Gst.ElementFactory.find(kind) is not None


def element(kind: str, **properties: object) -> Any:
    """Values are set as properties, never parsed from a launch string, so text stays text."""
    made = Gst.ElementFactory.make(kind, None)
    if made is None:
        raise MissingPartError(f"GStreamer's {kind} element is not installed. {INSTALL}")
    for name, value in properties.items():
        if value is not None:
            made.set_property(name, value)
    return made


def get_pts_seconds(buffer: Any) -> float | None:
    return None if buffer.pts == Gst.CLOCK_TIME_NONE else buffer.pts / Gst.SECOND


def caps_filter(caps: str) -> Any:
    return element("capsfilter", caps=Gst.Caps.from_string(caps))
