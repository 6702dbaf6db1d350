"""The settings of a box's link to its fleet, and of the fleet's console."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from fracas.config.sections import BrokerSettings, ConsoleSettings, Name, require_host

BOX_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}"


class FleetBroker(BrokerSettings):
    username: str
    """A box goes by this name in the fleet, since the broker vouches for it."""
    password: SecretStr

    @field_validator("url")
    @classmethod
    def _encrypted(cls, url: SecretStr) -> SecretStr:
        parts = urlsplit(require_host(url.get_secret_value(), ("mqtts", "mqtt")))
        try:
            local = parts.hostname == "localhost" or ip_address(parts.hostname or "").is_loopback
        except ValueError:
            local = False
        if parts.scheme == "mqtt" and not local:
            raise ValueError("pictures and passwords go this way, so use mqtts://.")
        return url

    @field_validator("username")
    @classmethod
    def _fits_a_topic(cls, username: str) -> str:
        if not re.fullmatch(BOX_NAME, username):
            raise ValueError("use up to 63 letters, digits, `-` and `_`.")
        return username


class FleetSettings(ConsoleSettings):
    broker: FleetBroker
    name: Name = "Fleet"
    silent_seconds: float = Field(default=15, ge=8, le=600)
