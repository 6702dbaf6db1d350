"""MQTT, with discovery for Home Assistant."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from paho.mqtt.client import MQTTMessage

from fracas.config.sections import DestinationSettings
from fracas.notify.broker import UNREACHED, Connection
from fracas.notify.message import CameraSight, DeliveryError, Message

_HOME_ASSISTANT = "homeassistant"
_STATUS_TOPIC = f"{_HOME_ASSISTANT}/status"
_ANSWER_SECONDS = 10.0


def slug(name: str) -> str:
    """Safe in a topic and an id. A name that had to be changed gets a hash, to stay distinct."""
    plain = re.sub(r"[^A-Za-z0-9-]+", "-", name)
    if plain == name:
        return name
    return f"{plain.strip('-')[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


class Mqtt:
    def __init__(self, wanted: DestinationSettings, box: str, visiting: bool = False) -> None:
        """One that is `visiting` only sends events, and leaves a running service's state alone."""
        self._box, self._root = slug(box), f"fracas/{slug(box)}"
        self._published: dict[str, str] = {}
        self._visiting = visiting
        identity = "" if visiting else f"fracas-{self._box}-{slug(wanted.name)}"
        self._own_topic = re.compile(
            rf"{self._root}/[^/]+/(fight|blind|available)"
            rf"|{_HOME_ASSISTANT}/binary_sensor/fracas_{self._box}_[^/_]+_(fight|blind)/config"
        )
        self._retained_topics: set[str] = set()
        # The broker's retained messages show which cameras an earlier run published.
        topics = [_STATUS_TOPIC, f"{self._root}/+/+", f"{_HOME_ASSISTANT}/binary_sensor/+/config"]
        self._connection = Connection(
            wanted, identity, topics, self._on_message, self._forget_published
        )
        self._client = self._connection.client
        if not visiting:
            self._client.will_set(f"{self._root}/available", "offline", 1, retain=True)
        self._connection.start()

    def send(self, message: Message) -> None:
        self._connection.tried.wait(_ANSWER_SECONDS)
        if not self._client.is_connected():
            raise DeliveryError(self._connection.problem or UNREACHED)
        event, payload = message.event, json.dumps(message.payload())
        sent = self._client.publish(f"{self._root}/events", payload, 1)
        if event["type"] == "incident.started" and not event["data"].get("drill"):
            details = json.dumps(event["data"] | {"link": message.link})
            self._client.publish(
                f"{self._root}/{slug(event['data']['camera'])}/attributes", details, 1
            )
        try:
            sent.wait_for_publish(_ANSWER_SECONDS)
            if sent.is_published():
                return
        except (RuntimeError, ValueError):
            pass
        raise DeliveryError(UNREACHED)

    def keep_up(self, cameras: Mapping[str, CameraSight]) -> None:
        if self._connection.problem:
            raise DeliveryError(self._connection.problem)
        if not self._client.is_connected():
            return
        published = self._published
        expected = dict(self._retained(cameras))
        for topic in self._retained_topics.copy() - expected.keys():
            self._client.publish(topic, "", 1, retain=True)
            self._retained_topics.discard(topic)
            published.pop(topic, None)
        for topic, payload in expected.items():
            if published.get(topic) != payload:
                self._client.publish(topic, payload, 1, retain=True)
                self._retained_topics.add(topic)
                published[topic] = payload

    def close(self) -> None:
        if not self._visiting:
            self._client.publish(f"{self._root}/available", "offline", retain=True)
        self._connection.close()

    def _retained(self, cameras: Mapping[str, CameraSight]) -> Iterator[tuple[str, str]]:
        for name, sight in cameras.items():
            topic, unique = f"{self._root}/{slug(name)}", f"fracas_{self._box}_{slug(name)}"
            box_up, camera_up = (
                {"topic": f"{self._root}/available"},
                {"topic": f"{topic}/available"},
            )
            shared = {
                "qos": 1,
                "availability_mode": "all",
                "device": {"identifiers": [unique], "name": name},
                "origin": {"name": "fracas", "sw_version": version("fracas")},
            }
            sensors: dict[str, dict[str, Any]] = {
                "fight": {
                    "device_class": "safety",
                    "availability": [box_up, camera_up],
                    "json_attributes_topic": f"{topic}/attributes",
                },
                "blind": {"device_class": "problem", "availability": [box_up]},
            }
            for kind, own in sensors.items():
                own |= {"name": kind.title(), "unique_id": f"{unique}_{kind}"}
                config = json.dumps(shared | own | {"state_topic": f"{topic}/{kind}"})
                yield f"{_HOME_ASSISTANT}/binary_sensor/{unique}_{kind}/config", config
            yield f"{topic}/fight", "ON" if sight.fight else "OFF"
            yield f"{topic}/blind", "OFF" if sight.seeing else "ON"
            yield f"{topic}/available", "online" if sight.seeing else "offline"
        yield f"{self._root}/available", "online"

    def _on_message(self, message: MQTTMessage) -> None:
        if message.topic == _STATUS_TOPIC:
            self._forget_published()
        elif message.retain and self._own_topic.fullmatch(message.topic):
            self._retained_topics.add(message.topic)

    def _forget_published(self) -> None:
        """A restarted broker or Home Assistant has forgotten us, so all is said again."""
        self._published = {}
