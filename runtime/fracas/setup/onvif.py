"""Finding cameras and their streams by ONVIF."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from fracas.errors import LoginRefusedError, MissingPartError, VideoError
from fracas.video.address import Address, parse_address
from fracas.video.knock import unreachable

try:
    from onvif import CacheMode, ONVIFClient, ONVIFDiscovery
    from onvif.operator import ONVIFOperator
except ImportError as error:
    raise MissingPartError(
        'ONVIF needs its extra. In the checkout: pip install ".[onvif]"'
    ) from error

_LISTEN_SECONDS, _ANSWER_SECONDS = 3, 5
_SCOPE = "onvif://www.onvif.org/"
_RTSP = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}
_MEDIA2_NAMESPACE = "http://www.onvif.org/ver20/media/wsdl"
_ENOUGH_PIXELS = 352 * 240

# Their log lines can repeat a request.
for _library in ("onvif", "zeep"):
    logging.getLogger(_library).propagate = False
    logging.getLogger(_library).addHandler(logging.NullHandler())


def _direct_session(*given: Any, usual: Any = ONVIFOperator._create_session, **more: Any) -> Any:
    session = usual(*given, **more)
    session.trust_env = False
    return session


# The library has no setting to keep a camera's login away from the site's web proxy.
ONVIFOperator._create_session = _direct_session


@dataclass(frozen=True)
class Device:
    name: str
    address: str


@dataclass(frozen=True)
class Stream:
    profile: str
    name: str
    codec: str
    width: int
    height: int
    url: str = field(repr=False)


def discover(interface: str | None) -> list[Device]:
    """Sends one probe, with no login, from the address `interface` or else the default route's."""
    devices = {}
    for found in ONVIFDiscovery(_LISTEN_SECONDS, interface).discover():
        scopes = dict(scope.removeprefix(_SCOPE).partition("/")[::2] for scope in found["scopes"])
        name = " ".join(dict.fromkeys(filter(None, map(scopes.get, ("name", "hardware")))))
        host = f"[{found['host']}]" if ":" in found["host"] else found["host"]
        address = f"{'https' if found['use_https'] else 'http'}://{host}:{found['port']}"
        devices[address] = Device(unquote(name) or host, address)
    return sorted(devices.values(), key=lambda device: device.address)


def streams(device: Address) -> list[Stream]:
    """The best to watch comes first: the smallest that still shows people well."""
    if error := unreachable(device):
        raise error
    # Makers differ in which kind of login they take.
    with suppress(LoginRefusedError):
        return _streams(device, http_digest=False)
    return _streams(device, http_digest=True)


def _streams(device: Address, http_digest: bool) -> list[Stream]:
    host, port = device.endpoint or ("", 0)
    try:
        client = ONVIFClient(
            *(host, port, device.username, device.password, http_digest, _ANSWER_SECONDS),
            cache=CacheMode.NONE,
            use_https=device.uses_tls,
        )
        found = _list_media2_streams(client, host) or _list_media1_streams(client.media(), host)
    except Exception as error:  # The library's, zeep's and requests' share no narrower base.
        if _is_login_refusal(error):
            raise LoginRefusedError(
                "the camera refused the login. Check the password, that this user may use ONVIF, "
                "and the camera's clock."
            ) from None
        raise VideoError("it does not answer ONVIF. Turn that on, or add it by address.") from None
    if not found:
        raise VideoError("it lists no video stream over ONVIF. Add one there, or use its address.")
    return sorted(found, key=lambda s: (s.width * s.height < _ENOUGH_PIXELS, s.width * s.height))


def _is_login_refusal(error: Exception) -> bool:
    return "authoriz" in str(error).lower() or bool(re.search(r"\b401\b", str(error)))


def _list_media2_streams(client: Any, host: str) -> list[Stream]:
    """Only Media2 can describe H.265. The list is empty if the camera lacks that service."""
    if not any(service.Namespace == _MEDIA2_NAMESPACE for service in client.services or []):
        return []
    found = []
    try:
        media = client.media2()
        for profile in media.GetProfiles(Type=["VideoEncoder"]) or []:
            encoder = profile.Configurations and profile.Configurations.VideoEncoder
            if encoder:
                uri = media.GetStreamUri(Protocol="RTSP", ProfileToken=profile.token)
                found.append(_create_stream(profile, encoder, uri, host))
    except Exception as error:
        # Trying Media1 with a refused login would count against the account again.
        if _is_login_refusal(error):
            raise
        return []
    return found


def _list_media1_streams(media: Any, host: str) -> list[Stream]:
    found = []
    for profile in media.GetProfiles() or []:
        if profile.VideoEncoderConfiguration:
            uri = media.GetStreamUri(StreamSetup=_RTSP, ProfileToken=profile.token).Uri
            found.append(_create_stream(profile, profile.VideoEncoderConfiguration, uri, host))
    return found


def _create_stream(profile: Any, video: Any, uri: str, host: str) -> Stream:
    given = parse_address(uri)
    # The login goes only to the host that was chosen, whatever address it believes it has.
    parts, host = urlsplit(given.location), f"[{host}]" if ":" in host else host
    url = parts._replace(netloc=f"{host}:{parts.port}" if parts.port else host).geturl()
    size = video.Resolution.Width, video.Resolution.Height
    return Stream(profile.token, profile.Name, video.Encoding, *size, url)
