"""Requests without a login that find causes which GStreamer's errors do not distinguish."""

import re
from contextlib import suppress

from fracas.errors import LoginRefusedError, VideoError
from fracas.video.address import Address
from fracas.video.knock import connect

_MAX_RESPONSE_BYTES = 8192


def diagnose_protocol(address: Address) -> VideoError | None:
    """Detect an rtsp:// address on a web port, or an http:// address on an RTSP port."""
    if address.endpoint is None:
        return None
    response = _send_rtsp_request(address, "OPTIONS", "*")
    if address.kind == "rtsp" and response.lstrip().startswith(("HTTP/", "<")):
        return VideoError(
            "that port is a web server's, not RTSP. Use the camera's RTSP port, usually 554."
        )
    if address.kind == "http" and response.startswith("RTSP/"):
        return VideoError("that port is an RTSP server's. Start the address with rtsp://.")
    return None


def diagnose_digest(address: Address) -> LoginRefusedError | None:
    """Detect an RTSP camera that offers only digest algorithms which GStreamer lacks."""
    if address.kind != "rtsp":
        return None
    response = _send_rtsp_request(address, "DESCRIBE", address.location)
    algorithms = set()
    for challenge in re.findall(r"^WWW-Authenticate:(.*)", response, re.I | re.M):
        match = re.search(r'algorithm="?([\w-]{1,20})', challenge, re.I)
        algorithms.add(match[1].upper() if match else "MD5")
    if not algorithms or "MD5" in algorithms:
        return None
    return LoginRefusedError(
        f"the camera accepts only {' or '.join(sorted(algorithms))} digest logins, and GStreamer "
        "sends MD5. Set the camera's RTSP digest algorithm to MD5."
    )


def _send_rtsp_request(address: Address, method: str, target: str) -> str:
    """Return as much of the response's headers as arrives before the timeout."""
    response = b""
    with suppress(OSError), connect(address) as connection:
        connection.sendall(f"{method} {target} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
        while b"\r\n\r\n" not in response and len(response) < _MAX_RESPONSE_BYTES:
            chunk = connection.recv(_MAX_RESPONSE_BYTES)
            if not chunk:
                break
            response += chunk
    return response.decode("latin-1")
