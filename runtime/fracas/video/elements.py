"""The GStreamer elements that each kind of camera needs."""

from itertools import pairwise
from typing import Any

from fracas.errors import MissingPartError
from fracas.video import hardware
from fracas.video.address import Address
from fracas.video.gst import Gst, caps_filter, element, has_element
from fracas.video.knock import fingerprint_of
from fracas.video.view import View

_TCP = 4
# The other modes adjust timestamps by arrival time, which reorders those of B-frames.
_RTP_TIMESTAMPS_ONLY = 0
_JITTER_MILLISECONDS = 100
# MJPEG first: uncompressed video from two cameras fills a USB 2 bus.
_USB_CAPS = (
    "image/jpeg,width=[320,1280],framerate=[10/1,30/1];"
    "video/x-raw,width=[320,1280],framerate=[10/1,30/1];image/jpeg;video/x-raw"
)
_CSI_CAPS = "video/x-raw(memory:NVMM),format=NV12,width=1280,height=720,framerate=30/1"
_DECODER_SETTINGS = {
    # More threads would add a frame of delay each, and cameras already share the cores.
    "max-threads": 1,
    "max-errors": -1,
    "output-corrupt": False,
    "enable-max-performance": True,
    # Else MJPEG over HTTP is held back for ten seconds, in case a second stream follows.
    "single-stream": True,
}
PLANAR_CAPS = "video/x-raw,format={I420,Y42B,Y444}"
GPU_MEMORY = "memory:NVMM"


def source_elements(address: Address) -> list[Any]:
    login = {"user_id": address.username, "user_pw": address.password}
    if address.kind == "rtsp":
        source = element(
            "rtspsrc",
            location=address.location,
            protocols=_TCP,
            latency=_JITTER_MILLISECONDS,
            buffer_mode=_RTP_TIMESTAMPS_ONLY,
            **login,
        )
        source.connect("select-stream", _is_video_track)
        if address.fingerprint:
            source.connect("accept-certificate", _is_pinned, address.fingerprint)
        return [source]
    if address.kind == "http":
        live = {"is_live": True, "do_timestamp": True, "retries": 0, "proxy": ""}
        return [
            element(
                "souphttpsrc", location=address.location, automatic_redirect=False, **live, **login
            )
        ]
    if address.kind == "usb":
        return [element("v4l2src", device=address.location), caps_filter(_USB_CAPS)]
    if address.kind == "csi":
        if not has_element("nvarguscamerasrc"):
            raise MissingPartError(
                "CSI cameras need a Jetson's nvarguscamerasrc. In a container, use "
                "--runtime nvidia and mount /tmp/argus_socket; on the board, try: "
                "systemctl restart nvargus-daemon"
            )
        return [
            element("nvarguscamerasrc", sensor_id=int(address.location)),
            caps_filter(_CSI_CAPS),
        ]
    return [element("filesrc", location=address.location)]


def decoder(until: str | None = None) -> Any:
    """Picks the depayloader, parser and decoder that rank highest, or stops at those caps."""
    made = element("decodebin", caps=until and Gst.Caps.from_string(until))
    made.connect("deep-element-added", lambda _bin, _parent, child: _tune(child))
    return made


def converter(in_gpu_memory: bool, view: View | None) -> list[Any]:
    """From whatever the decoder gives to planar YUV in ordinary memory."""
    return hardware.create_scaler(view) if in_gpu_memory else [element("videoconvert")]


def _is_video_track(_source: Any, _index: int, caps: Any) -> bool:
    return caps.get_structure(0).get_string("media") == "video"


def _is_pinned(_source: Any, _line: Any, certificate: Any, _faults: Any, fingerprint: str) -> bool:
    return fingerprint_of(bytes(certificate.get_property("certificate"))) == fingerprint


def _tune(child: Any) -> None:
    for name, value in _DECODER_SETTINGS.items():
        if child.find_property(name):
            child.set_property(name, value)
    factory_name = child.get_factory() and child.get_factory().get_name()
    if factory_name == hardware.DECODER_NAME:
        hardware.drop_until_keyframe(child)
    if factory_name in ("h264parse", "h265parse"):
        child.get_static_pad("src").connect("notify::caps", _repeat_parameter_sets)


def _repeat_parameter_sets(pad: Any, _property: Any) -> None:
    """So that a clip can begin at any keyframe. In MP4's form, h265parse would garble them."""
    if (caps := pad.get_current_caps()) and "byte-stream" in caps.to_string():
        pad.get_parent_element().set_property("config-interval", -1)


def link_in_order(pipeline: Any, elements: list[Any]) -> None:
    """Add and link the elements, waiting for the pad of any that makes its pads later."""
    for made in elements:
        pipeline.add(made)
    for before, after in pairwise(elements):
        if before.get_static_pad("src"):
            before.link(after)
        else:
            before.connect("pad-added", _link_pad, after)


def _link_pad(_element: Any, pad: Any, after: Any) -> None:
    if not (sink := after.get_static_pad("sink")).is_linked():
        pad.link_full(sink, Gst.PadLinkCheck.NOTHING)
