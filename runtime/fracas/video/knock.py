"""Connecting to a camera ourselves, to learn what GStreamer does not tell."""

import hashlib
import socket
import ssl
from contextlib import suppress

from fracas.errors import VideoError
from fracas.video.address import Address

_KNOCK_SECONDS = 1.5


def fingerprint_of(certificate: bytes) -> str:
    return hashlib.sha256(certificate).hexdigest()


def unreachable(address: Address) -> VideoError | None:
    """GStreamer has one message for every way of not connecting."""
    if address.endpoint is None:
        return None
    try:
        socket.create_connection(address.endpoint, _KNOCK_SECONDS).close()
    except (socket.gaierror, UnicodeError):
        cause = "its name is unknown here. Check the spelling, or use its IP address."
    except ConnectionRefusedError:
        cause = "nothing listens on that port. Check the port, and that the stream is turned on."
    except OSError:
        cause = "there is no route to it. Check its power, its cable and its address."
    else:
        return None
    return VideoError(f"cannot connect: {cause}")


def untrusted(address: Address) -> VideoError | None:
    if not address.uses_tls:
        return None
    with suppress(OSError):
        try:
            connect(address).close()
        except ssl.SSLCertVerificationError:
            with _connect(address, _KNOCK_SECONDS, verified=False) as line:
                pin = f"#sha256={_shown(line)}"
            remedy = f"If it is the camera's own, end the address with {pin}"
            return VideoError(
                "its certificate is not trusted. "
                + (remedy if address.kind == "rtsp" else "Use its rtsps:// address.")
            )
    return None


def connect(address: Address, seconds: float = _KNOCK_SECONDS) -> socket.socket:
    """Raises OSError. It trusts the certificates that a pipeline does."""
    if address.fingerprint:
        line = _connect(address, seconds, verified=False)
        if _shown(line) == address.fingerprint:
            return line
        line.close()
    return _connect(address, seconds, verified=True)


def _connect(address: Address, seconds: float, verified: bool) -> socket.socket:
    assert address.endpoint
    line = socket.create_connection(address.endpoint, seconds)
    if not address.uses_tls:
        return line
    context = ssl.create_default_context()
    if not verified:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(line, server_hostname=address.endpoint[0])


def _shown(line: socket.socket) -> str:
    assert isinstance(line, ssl.SSLSocket)
    return fingerprint_of(line.getpeercert(binary_form=True) or b"")
