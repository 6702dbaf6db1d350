"""The settings for evidence, destinations and a console."""

import base64
import logging
import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    StringConstraints,
    ValidationInfo,
    model_validator,
)
from typing_extensions import Self

from fracas.errors import ConfigError
from fracas.files import data_folder

DEFAULT_LISTEN = ("127.0.0.1", 8470)
CONTROL_CHARACTERS = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]"

_KINDS: dict[str, Literal["webhook", "mqtt"]] = {"http": "webhook", "https": "webhook"}
_KINDS |= {"mqtt": "mqtt", "mqtts": "mqtt"}


def folder_of(info: ValidationInfo) -> Path:
    """Paths in a configuration file are relative to that file."""
    return (info.context or {}).get("folder", Path())


def _printable(name: str) -> str:
    if re.search(CONTROL_CHARACTERS, name):
        raise ValueError("use one line of ordinary text.")
    return name


def _zone(name: object) -> ZoneInfo:
    known = {zone.lower(): zone for zone in available_timezones()}
    if not (zone := known.get(str(name).strip().lower().replace(" ", "_"))):
        raise ValueError("name a time zone such as Europe/Madrid or America/New_York.")
    return ZoneInfo(zone)


def parse_listen(text: object) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text}".strip())
        if parts.hostname and parts.port is not None and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError("write HOST:PORT, such as 127.0.0.1:8470.")


def require_host(url: str, schemes: tuple[str, ...] = ("http", "https")) -> str:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")  # As looking it up will.
        if parts.scheme in schemes and host and parts.port != 0 and url.isprintable():
            return url
    except ValueError:
        pass
    raise ValueError(
        f"write an address such as {schemes[0]}://host:port. Percent-encode its login."
    )


Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=255),
    AfterValidator(_printable),
]
Zone = Annotated[ZoneInfo, PlainValidator(_zone)]
PathBesideFile = Annotated[
    Path, AfterValidator(lambda path, info: folder_of(info) / path.expanduser())
]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True
    )


class EvidenceSettings(Section):
    record: bool = True
    days: float = Field(default=30, gt=0, le=3650)
    max_gigabytes: float = Field(default=5, gt=0)
    min_free_gigabytes: float = Field(default=1, ge=0)


def _authority(path: Path) -> Path:
    try:
        ssl.create_default_context(cafile=path)
    except OSError:
        raise ValueError("this is not a readable certificate in PEM. Check the path.") from None
    return path


class BrokerSettings(Section):
    url: SecretStr
    username: str | None = None
    password: SecretStr | None = None
    ca: Annotated[PathBesideFile, AfterValidator(_authority)] | None = None
    """The certificate of the site's own authority. Left out, the system's are trusted."""


class DestinationSettings(BrokerSettings):
    name: Name
    secret: SecretStr | None = None
    snapshot: bool = False
    after_seconds: float = Field(default=0, ge=0, le=86400)

    @property
    def kind(self) -> Literal["webhook", "mqtt", "apprise"]:
        return _KINDS.get(self.url.get_secret_value().partition(":")[0].lower(), "apprise")

    @property
    def signing_key(self) -> bytes:
        text = self.secret.get_secret_value().removeprefix("whsec_") if self.secret else ""
        try:
            key = base64.b64decode(
                text.rstrip("=") + "=" * (-len(text.rstrip("=")) % 4), validate=True
            )
        except ValueError:
            key = b""
        if not 24 <= len(key) <= 64:
            raise ValueError(
                "a webhook needs a `secret`: whsec_ and 24 to 64 bytes in base64. "
                'Make one with: echo "whsec_$(openssl rand -base64 32)"'
            )
        return key

    @model_validator(mode="after")
    def _suits_its_kind(self) -> "DestinationSettings":
        own = {
            "webhook": {"secret"},
            "mqtt": {"username", "password", "ca"},
            "apprise": {"snapshot"},
        }
        if stray := self.model_fields_set - {"name", "url", "after_seconds"} - own[self.kind]:
            raise ValueError(f"`{min(stray)}` does not apply to this kind of url. Remove it.")
        if self.name == "heartbeat":
            raise ValueError("that name is the heartbeat's. Choose another.")
        if self.kind == "mqtt":
            require_host(self.url.get_secret_value(), ("mqtt", "mqtts"))
        elif self.kind == "webhook":
            require_host(self.url.get_secret_value())
            _ = self.signing_key
        else:
            import apprise

            # Its log lines can repeat the address, and so the password.
            logging.getLogger("apprise").disabled = True
            if apprise.Apprise.instantiate(self.url.get_secret_value()) is None:
                raise ValueError(
                    "the url is not one that Apprise knows, or lacks a part. "
                    "See docs/alerts.md for examples."
                )
        return self


class HeartbeatSettings(Section):
    url: SecretStr
    seconds: float = Field(default=60, ge=1, le=3600)

    @model_validator(mode="after")
    def _is_http(self) -> "HeartbeatSettings":
        require_host(self.url.get_secret_value())
        return self


class WebSettings(Section):
    url: Annotated[str, AfterValidator(require_host)] | None = None
    login: bool = True
    https: bool | None = None
    """Left out, it is on for any address but loopback."""
    certificate: PathBesideFile | None = None
    key: PathBesideFile | None = None

    @model_validator(mode="after")
    def _whole_certificate(self) -> "WebSettings":
        if bool(self.certificate) != bool(self.key) or (self.certificate and self.https is False):
            raise ValueError("`certificate` and `key` go together, and not with `https: false`.")
        return self


class ConsoleSettings(Section):
    """What a box and the fleet's console have in common."""

    listen: Annotated[tuple[str, int], PlainValidator(parse_listen)] = DEFAULT_LISTEN
    data: PathBesideFile = Field(default_factory=data_folder)
    time_zone: Zone | None = None
    web: WebSettings = WebSettings()

    def overridden(self, listen: str | None = None, **options: Any) -> Self:
        """With those of the command line's options that were given."""
        try:
            options["listen"] = listen and parse_listen(listen)
        except ValueError as error:
            raise ConfigError(f"--listen: {error}") from None
        return self.model_copy(update={key: value for key, value in options.items() if value})
