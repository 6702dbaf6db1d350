"""Recorders, whose channels are cameras that share one host and login."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, SecretStr

from fracas.config.sections import Name, Section
from fracas.video.address import parse_address

MAX_CHANNEL = 256
_SUBSTREAMS = {
    "hikvision": "/Streaming/Channels/{}02",
    "dahua": "/cam/realmonitor?channel={}&subtype=1",
}


def _host(text: str) -> str:
    host = text.strip().removeprefix("rtsp://").rstrip("/")
    if set(host) & set("/@?# "):
        raise ValueError("write only the host, and its RTSP port if not 554: 192.0.2.20:8554.")
    parse_address(f"rtsp://{host}")
    return host


class RecorderSettings(Section):
    name: Name
    make: Annotated[Literal["hikvision", "dahua"], BeforeValidator(lambda word: str(word).lower())]
    host: Annotated[str, AfterValidator(_host)]
    username: str
    password: SecretStr


def with_recorders_address(camera: dict[str, Any], recorders: Sequence[RecorderSettings]) -> dict:
    """Raises ValueError."""
    recorder = next((r for r in recorders if r.name == str(camera["recorder"]).strip()), None)
    if recorder is None:
        raise ValueError("its `recorder` is not among the `recorders`. Check the name.")
    if stray := camera.keys() & {"source", "username", "password"}:
        raise ValueError(f"`{min(stray)}` comes from its recorder. Remove it.")
    if not (channel := str(camera.get("channel", ""))).isdecimal():
        raise ValueError("a camera on a recorder needs a `channel`, such as 1.")
    source = f"rtsp://{recorder.host}{_SUBSTREAMS[recorder.make].format(int(channel))}"
    return camera | {"source": source, "username": recorder.username, "password": recorder.password}
