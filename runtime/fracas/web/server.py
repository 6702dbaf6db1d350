"""Serving the console and the API from a background thread."""

import errno
import ipaddress
import logging
import os
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import APIRouter

from fracas import pulse
from fracas.config.sections import ConsoleSettings
from fracas.errors import ConfigError
from fracas.web.api import make_app
from fracas.web.connections import TimeoutProtocol
from fracas.web.gate import Gate

log = logging.getLogger(__name__)


class AddressInUseError(ConfigError):
    """Another socket is bound to the `listen` address."""


def validate_server_settings(settings: ConsoleSettings) -> None:
    """Raise ConfigError if `serving` would fail. It writes no file.

    AddressInUseError is raised last, so a caller that expects it misses no other error.
    """
    host, port = settings.listen
    with closing(_listener(host, 0)) as listener:
        is_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    if not (is_loopback or settings.web.login):
        raise ConfigError("`login: false` is for loopback only. Remove it, or change `listen`.")
    if settings.web.certificate:
        _validate_certificate(settings.web.certificate, settings.web.key)
    elif _uses_https(settings, is_loopback):
        _validate_certificate_directory(settings.data)
    _listener(host, port).close()


@contextmanager
def serving(gate: Gate, own: Sequence[APIRouter], keeper: object = None) -> Iterator[str]:
    """Yields the console's address. Port 0 takes any free one."""
    settings = gate.site.settings
    validate_server_settings(settings)
    with closing(_listener(*settings.listen)) as listener:
        address, port = listener.getsockname()[:2]
        kind, web = ipaddress.ip_address(address), settings.web
        host = socket.gethostname() if kind.is_unspecified else address
        shown = f"[{host}]" if ":" in host else host
        names = [urlsplit(web.url or "").hostname or host, host, settings.listen[0], "localhost"]
        secure = _uses_https(settings, kind.is_loopback)
        url = f"{'https' if secure else 'http'}://{shown}:{port}"
        # On loopback, a web page must not reach us by pointing its own name at 127.0.0.1.
        config = uvicorn.Config(
            make_app(gate, own, [*names, shown] if kind.is_loopback else ["*"], keeper),
            log_config=None,
            access_log=False,
            lifespan="off",
            http=TimeoutProtocol,
            ws="none",
            callback_notify=_beat,
            timeout_notify=-(2**40),  # Else it would follow the time of day, which can go back.
            timeout_graceful_shutdown=1,
            **(_certificate(settings, [*names, "127.0.0.1"]) if secure else {}),
        )
        config.load()
        server = uvicorn.Server(config)
        thread = gate.site.crew.start("web", lambda: server.run([listener]))
        try:
            yield url
        finally:
            server.should_exit = True
            gate.site.listeners.wake()
            thread.join(2)


def log_console(url: str, gate: Gate) -> None:
    log.info("The console is at %s", url)
    if gate.accounts.first_password_file.exists():
        log.info("Log in as admin, with the password in %s", gate.accounts.first_password_file)


async def _beat() -> None:
    pulse.beat()


def _listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise AddressInUseError(
                f"Cannot listen on {host}:{port}: the port is in use. "
                "If Fracas is already running, stop it; or choose another --listen."
            ) from error
        raise ConfigError(
            f"Cannot listen on {host}: {error.strerror}. Set `listen` to one of this machine's "
            "addresses, or 0.0.0.0, and to a port above 1023."
        ) from error


def _uses_https(settings: ConsoleSettings, is_loopback: bool) -> bool:
    if settings.web.certificate:
        return True
    return not is_loopback if settings.web.https is None else settings.web.https


def _validate_certificate(certificate: Path, key: Path | None) -> None:
    try:
        # A password is given so that OpenSSL never prompts for one.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, "none")
    except OSError as error:
        raise ConfigError(
            f"Cannot use the certificate and key ({error}). Give PEM files that belong "
            "together, with no passphrase."
        ) from error


def _validate_certificate_directory(data: Path) -> None:
    """The self-signed certificate is stored in the data directory."""
    if os.access(data / "certificate-key.pem", os.R_OK):
        return
    existing = next(filter(os.path.exists, (data, *data.absolute().parents)))
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise ConfigError(
            f"Cannot store a certificate for HTTPS in {data}. Make it writable, or change `data`."
        )


def _certificate(settings: ConsoleSettings, names: list[str]) -> dict[str, Any]:
    certificate, key = settings.web.certificate, settings.web.key
    if certificate is None:
        from fracas.web.certificate import own_certificate

        certificate, key = own_certificate(settings.data, names)
    return {"ssl_certfile": certificate, "ssl_keyfile": key, "ssl_keyfile_password": "none"}
