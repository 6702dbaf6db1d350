"""GStreamer's errors, as causes and things to try."""

from typing import Any

from fracas.errors import LoginRefusedError, VideoError
from fracas.video.address import Address
from fracas.video.diagnosis import diagnose_protocol
from fracas.video.gst import INSTALL, Gst
from fracas.video.knock import unreachable, untrusted

REFUSED = "the camera refused the login. Check the username and password."


def explain_timeout(address: Address, timeout_seconds: float) -> VideoError:
    message = f"no video within {timeout_seconds:.0f} s. Check the address, power and network."
    return unreachable(address) or diagnose_protocol(address) or VideoError(message)


def explain(address: Address, error: Any, details: str | None) -> VideoError:
    """Our own words only: GStreamer's can repeat the address, and a password with it."""
    resource, stream, details = Gst.ResourceError, Gst.StreamError, details or ""
    if error.matches(resource.quark(), resource.NOT_AUTHORIZED):
        return LoginRefusedError(REFUSED)
    if error.matches(Gst.CoreError.quark(), Gst.CoreError.MISSING_PLUGIN) or error.matches(
        stream.quark(), stream.CODEC_NOT_FOUND
    ):
        return VideoError(
            f"there is no decoder for this video. Send H.264, H.265 or MJPEG. {INSTALL}"
        )
    if address.kind == "file":
        return VideoError("the file is not a video, or is damaged. Copy or export it again.")
    if address.kind == "csi":
        return VideoError("the camera did not start. Check its ribbon; restart nvargus-daemon.")
    if address.kind == "usb":
        if "No space left" in details + error.message:
            return VideoError("its USB bus is full. Move it to another controller, or use MJPEG.")
        return VideoError(
            "cannot be opened. Check the plug, the video group, and who else uses it."
        )
    if error.matches(resource.quark(), resource.NOT_FOUND) and "(404)" in details:
        return VideoError("the camera has no stream at that path. Check the address.")
    if error.matches(stream.quark(), stream.TYPE_NOT_FOUND) or error.matches(
        stream.quark(), stream.WRONG_TYPE
    ):
        return VideoError("the address gives something other than video. Check its path.")
    return (
        unreachable(address)
        or untrusted(address)
        or diagnose_protocol(address)
        or VideoError(
            "the camera answers, but sends no video or broke off. Check the path, and its limit "
            "on viewers."
        )
    )
