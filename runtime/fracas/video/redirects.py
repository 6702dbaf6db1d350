"""RTSP and HTTP redirects. GStreamer would send the camera's login to whichever host they name."""

from dataclasses import replace
from urllib.parse import urlsplit

from fracas.errors import VideoError
from fracas.video.address import Address, parse_address

MAX_REDIRECTS = 5


class RedirectError(VideoError):
    """Ends a connection so that a new one is made to `location`, which may hold a password."""

    def __init__(self, location: str) -> None:
        super().__init__("the camera redirects to another address.")
        self.location = location


def resolve_redirect(configured: Address, location: str) -> Address:
    """The address to try next. It has the login only on the configured host, and never less TLS."""
    try:
        is_network_url = urlsplit(location).scheme in (configured.kind, f"{configured.kind}s")
        target = parse_address(location) if is_network_url else None
    except ValueError:
        target = None
    if target is None:
        raise VideoError("the camera redirects to an invalid address. Give the stream's own.")
    assert target.endpoint and configured.endpoint
    if target.endpoint[0] != configured.endpoint[0] or (
        configured.uses_tls and not target.uses_tls
    ):
        return replace(target, fingerprint=None)
    return replace(
        target,
        username=configured.username or target.username,
        password=configured.password or target.password,
        fingerprint=configured.fingerprint,
    )
