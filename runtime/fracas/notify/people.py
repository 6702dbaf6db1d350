"""Phones, e-mail and chat, through Apprise."""

from collections.abc import Callable, Mapping
from datetime import tzinfo
from typing import Any

import apprise
from apprise.attachment.memory import AttachMemory

from fracas.notify.message import CameraSight, DeliveryError, Message


class People:
    def __init__(
        self, url: str, zone: tzinfo | None, snapshot: Callable[[str], bytes | None]
    ) -> None:
        self._service: Any = apprise.Apprise.instantiate(url)
        self._zone, self._snapshot = zone, snapshot
        self._is_ntfy = url.lower().startswith("ntfy")
        self._own_priority = "priority=" in url

    def send(self, message: Message) -> None:
        if not message.for_people:
            return
        fight = message.event["type"] == "incident.started"
        if self._is_ntfy:
            self._service.click = message.link
            if not self._own_priority:
                urgent = fight or message.event["type"] == "test"
                self._service.priority = "max" if urgent else "high"
        jpeg = self._snapshot(message.event["data"]["id"]) if fight else None
        # A service that refuses the picture must still get the words.
        if not (jpeg and self._notify(message, jpeg)) and not self._notify(message, None):
            problem = "it did not take the alert. Check the network, address and login."
            raise DeliveryError(problem, scope="unknown")

    def keep_up(self, cameras: Mapping[str, CameraSight]) -> None:
        """Only a message can tell whether it is there."""

    def close(self) -> None:
        """Apprise holds no connection."""

    def _notify(self, message: Message, jpeg: bytes | None) -> bool:
        picture = jpeg and AttachMemory(content=jpeg, name="snapshot.jpg", mimetype="image/jpeg")
        return bool(
            apprise.Apprise(self._service).notify(
                message.body(self._zone),
                message.title(),
                apprise.NotifyType.WARNING,
                body_format=apprise.NotifyFormat.TEXT,
                attach=picture or None,
            )
        )
