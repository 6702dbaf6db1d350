"""Where a camera is, as people type it, with its login kept apart."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

Kind = Literal["rtsp", "http", "usb", "csi", "file"]

_KINDS: dict[str, Kind] = {"rtsp": "rtsp", "rtsps": "rtsp", "http": "http", "https": "http"}
_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
# An IP address, or a name that is local or has a port. Other names could be files.
_BARE_HOST = re.compile(r"(.*@)?((\d+(\.\d+){3}|[\w.-]+\.(local|lan))(:\d+)?|[\w.-]+:\d+)(/.*)?")
_EXPECTED = "Give an rtsp:// or http:// address, /dev/videoN, csi://N or a video file."


@dataclass(frozen=True)
class Address:
    kind: Kind
    label: str
    """Safe to show. It leaves out a URL's path and query, where some cameras take the password."""
    location: str = field(repr=False)
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    fingerprint: str | None = None
    """The SHA-256 of a certificate to trust, though nobody has signed it."""

    @property
    def uses_tls(self) -> bool:
        return self.location.startswith(("rtsps://", "https://"))

    @property
    def endpoint(self) -> tuple[str, int] | None:
        """The host and port of a camera on the network."""
        if self.kind not in _KINDS:
            return None
        parts = urlsplit(self.location)
        return parts.hostname or "", parts.port or _PORTS[parts.scheme]


def parse_address(text: str, folder: Path = Path()) -> Address:
    """Raises ValueError, whose message never repeats what may be a password."""
    text = text.strip()
    scheme, separator, rest = text.partition("://")
    scheme = scheme.lower()
    if separator and scheme in _KINDS:
        rest, pinned, digits = rest.partition("#sha256=")
        address = _parse_url(scheme, rest)
        return replace(address, fingerprint=_fingerprint(scheme, digits)) if pinned else address
    if separator and scheme == "csi" and rest.isdecimal():
        return Address("csi", f"csi{int(rest)}", rest)
    if text.startswith(("/dev/video", "/dev/v4l/")):
        return Address("usb", Path(text).name, text)
    path = folder / Path(text).expanduser()
    if not separator and path.is_file():
        return Address("file", path.stem, str(path))
    if not separator and _BARE_HOST.fullmatch(text):
        raise ValueError(
            "this host has no rtsp:// or http:// before it. Write the stream's whole address, "
            "such as rtsp://192.0.2.10/stream2, or list the camera's ONVIF streams under Setup."
        )
    if re.search("[:@=]", text):
        raise ValueError(f"this is neither a known kind of address nor a file. {_EXPECTED}")
    raise ValueError(f"there is no file {path}. {_EXPECTED}")


def _fingerprint(scheme: str, written: str) -> str:
    digits = re.sub("[: ]", "", written).lower()  # As browsers and openssl show it.
    if scheme != "rtsps" or not re.fullmatch("[0-9a-f]{64}", digits):
        raise ValueError("#sha256= ends an rtsps:// address, with 64 hexadecimal digits.")
    return digits


def _parse_url(scheme: str, rest: str) -> Address:
    # People paste passwords with @, / and # unescaped, so the login ends at the last @.
    login, _, place = rest.rpartition("@")
    username, _, password = login.partition(":")
    if "/" in username:
        username, password, place = "", "", rest
    elif re.match(r"\d{1,5}/", password) or re.search(r"@.*[/?].*=", password):
        raise ValueError(
            "it is unclear where the login in this address ends. Write each @ in the path as %40 "
            "and each / in the password as %2F, or use the username and password settings."
        )
    try:
        parts = urlsplit(url := f"{scheme}://{place}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or not url.isprintable():
        raise ValueError(f"the host or port is not valid. Write {scheme}://host:port/path.")
    label = f"{host}:{port}" if port else host
    return Address(_KINDS[scheme], label, url, unquote(username) or None, unquote(password) or None)
