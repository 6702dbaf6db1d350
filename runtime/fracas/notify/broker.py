"""A connection to an MQTT broker that keeps coming back."""

import socket
import ssl
import sys
from collections.abc import Callable, Sequence
from threading import Event
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from fracas.config.sections import BrokerSettings

UNREACHED = "the broker does not answer. Check its address and the network."
_UNTRUSTED = "the broker's certificate is not trusted. Check `ca`, its name, and this clock."
_KEEPALIVE_SECONDS = 15


class Connection:
    def __init__(
        self,
        broker: BrokerSettings,
        identity: str,
        topics: Sequence[str],
        heard: Callable[[MQTTMessage], None],
        connected: Callable[[], None] = lambda: None,
    ) -> None:
        self.problem: str | None = None
        self.tried = Event()
        self._topics, self._connected = topics, connected
        self.client = client = Client(CallbackAPIVersion.VERSION2, identity)
        parts = urlsplit(broker.url.get_secret_value())
        if username := broker.username or unquote(parts.username or ""):
            given = broker.password.get_secret_value() if broker.password else None
            client.username_pw_set(username, given or unquote(parts.password or ""))
        if secure := parts.scheme == "mqtts":
            client.tls_set(str(broker.ca) if broker.ca else None)
        client.on_connect, client.on_message = self._on_connect, lambda *given: heard(given[2])
        client.on_connect_fail = client.on_disconnect = self._on_loss
        client.reconnect_delay_set(1, 5)
        port = parts.port or (8883 if secure else 1883)
        client.connect_async(parts.hostname or "", port, _KEEPALIVE_SECONDS)

    def start(self) -> None:
        self.client.loop_start()

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        refusal = f"the broker refused: {reason}. Check the username and password."
        self.problem = refusal if reason.is_failure else None
        if isinstance(line := client.socket(), socket.socket):
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        client.subscribe([(topic, 0) for topic in self._topics])
        self._connected()
        self.tried.set()

    def _on_loss(self, *_: Any) -> None:
        # Paho passes no cause, but calls this while it is handling one.
        untrusted = isinstance(sys.exc_info()[1], ssl.SSLCertVerificationError)
        self.problem = _UNTRUSTED if untrusted else self.problem or UNREACHED
        self.tried.set()
