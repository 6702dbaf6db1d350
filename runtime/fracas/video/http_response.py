"""The response to souphttpsrc's request: redirects, content that is no video, and MJPEG framing."""

import re
from email.message import Message
from typing import Any
from urllib.parse import urljoin

from fracas.errors import VideoError
from fracas.video.gst import Gst
from fracas.video.redirects import RedirectError

_MAX_PREAMBLE_BYTES = 8 * 2**20
_WEB_PAGE_TYPES = re.compile(r"html|xml|json")
_SNAPSHOT = "the address gives a single picture, not a stream. Use the RTSP or MJPEG address."


class HttpResponse:
    """Its callbacks run on the source's streaming thread, which sends the headers first."""

    def __init__(self, location: str) -> None:
        self.failure: VideoError | None = None
        """Set as soon as the response shows that no video will come."""
        self.is_successful = False
        self._location = location
        self._headers = Message()
        self._skipped_byte_count = 0
        self._is_aligned = False

    def on_element_message(self, _bus: Any, message: Any) -> None:
        structure = message.get_structure()
        if structure.get_name() != "http-headers":
            return
        fields = structure.get_value("response-headers")
        self._headers = Message()
        for index in range(fields.n_fields()):
            name = fields.nth_field_name(index)
            self._headers[name] = fields.get_string(name) or ""
        status = structure.get_uint("http-status-code")[1]
        self.is_successful = status // 100 == 2
        if status // 100 == 3 and "location" in self._headers:
            self.failure = RedirectError(urljoin(self._location, self._headers["location"]))
        elif self._is_image() and "content-length" in self._headers:
            self.failure = VideoError(_SNAPSHOT)

    def on_buffer(self, pad: Any, info: Any) -> Any:
        """Drop what precedes the first multipart boundary, which GStreamer needs at the start."""
        boundary = self._headers.get_boundary()
        if self._is_aligned or not boundary:
            return Gst.PadProbeReturn.OK
        buffer = info.get_buffer()
        content = buffer.extract_dup(0, buffer.get_size())
        # Some cameras send another boundary than they declare. GStreamer reads it from the body.
        if not self._skipped_byte_count and content.lstrip().startswith(b"--"):
            self._is_aligned = True
            return Gst.PadProbeReturn.OK
        match = re.search(b"--+" + re.escape(boundary.lstrip("-").encode()), content)
        if match:
            self._is_aligned = True
            remainder = Gst.Buffer.new_wrapped(content[match.start() :])
            remainder.pts = buffer.pts
            remainder.dts = buffer.dts
            pad.get_peer().chain(remainder)
        else:
            self._skipped_byte_count += len(content.strip())
            if self._skipped_byte_count > _MAX_PREAMBLE_BYTES:
                self.failure = self.diagnose_content()
        return Gst.PadProbeReturn.DROP

    def diagnose_content(self) -> VideoError | None:
        """After a failure, the cause if it is in what the server sent."""
        if self._is_image():
            return VideoError(_SNAPSHOT)
        if self.is_successful and _WEB_PAGE_TYPES.search(self._headers.get_content_subtype()):
            return VideoError(
                "the address is a web page, not a stream. Use the camera's RTSP or MJPEG address, "
                "or list its ONVIF streams."
            )
        if self._skipped_byte_count and not self._is_aligned:
            return VideoError(
                "its MJPEG stream lacks the boundary that it declares. Use its RTSP address."
            )
        return None

    def _is_image(self) -> bool:
        return self.is_successful and self._headers.get_content_maintype() == "image"
