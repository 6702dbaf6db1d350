"""A real Mosquitto on loopback, set up from the shipped files: TLS, and a login for each box."""

import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fracas.web.certificate import own_certificate

CONSOLE = "fleet-console"
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin") or "mosquitto"
_SHIPPED = Path(__file__).parents[1] / "deploy/fleet"


def free_port() -> int:
    """It is left in TIME_WAIT, so that for a minute only a server that asks for it gets it."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()),
    ):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def wait_until_listening(port: int) -> None:
    for _ in range(1200):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.05)
    raise TimeoutError(f"Nothing listens on port {port}.")


class Broker:
    def __init__(self, folder: Path, boxes: Sequence[str]) -> None:
        self._folder, self.port = folder, free_port()
        self._passwords = {name: secrets.token_hex() for name in (CONSOLE, *boxes)}
        made = own_certificate(folder, ["127.0.0.1"])
        for path, name in zip(made, ("broker.pem", "broker.key"), strict=True):
            path.rename(folder / name)
        logins = "".join(f"{name}:{password}\n" for name, password in self._passwords.items())
        (folder / "fleet.passwords").write_text(logins)
        subprocess.run(["mosquitto_passwd", "-U", folder / "fleet.passwords"], check=True)
        shutil.copy(_SHIPPED / "fleet.acl", folder)
        settings = (_SHIPPED / "mosquitto.conf").read_text().replace("/etc/mosquitto", str(folder))
        settings = settings.replace("listener 8883", f"listener {self.port} 127.0.0.1")
        (folder / "mosquitto.conf").write_text(f"user root\n{settings}")

    def login(self, name: str) -> dict[str, str]:
        place = {"url": f"mqtts://127.0.0.1:{self.port}", "ca": str(self._folder / "broker.pem")}
        return place | {"username": name, "password": self._passwords[name]}

    def __enter__(self) -> "Broker":
        command = [MOSQUITTO, "-c", str(self._folder / "mosquitto.conf")]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until_listening(self.port)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
