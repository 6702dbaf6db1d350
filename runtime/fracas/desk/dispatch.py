"""Who is told of what, and when: at once, or once nobody has answered in time."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from ipaddress import ip_address
from urllib.parse import urljoin

from fracas.config.sections import DestinationSettings
from fracas.config.settings import Settings
from fracas.notifications.outbox import Outbox
from fracas.notify.message import Destination, Message
from fracas.service.events import Event
from fracas.storage.repository import Ledger

HEARTBEAT = "heartbeat"
NO_LINK_WARNING = (
    "Alerts to people have no link, because only this machine can reach the console. "
    "Set `listen` and `web.url`."
)
_STALE_SECONDS = 3600

Link = Callable[[str, str], str]
"""From a record's id and a destination's name to the address of its page, with a token."""
Parcel = tuple[Outbox, Message]


class Dispatch:
    def __init__(
        self,
        settings: Settings,
        repository: Ledger,
        snapshot: Callable[[str], bytes | None],
        alive: Callable[[], bool],
    ) -> None:
        self.link: Link | None = None
        self.outboxes: dict[str, Outbox] = {}
        """Replaced at each change, so that any thread may go through it."""
        self._repository, self._snapshot, self._alive = repository, snapshot, alive
        self._delays: dict[str, float] = {}
        self._made_from: dict[str, object] = {}
        self.configure(settings)

    @property
    def destinations(self) -> list[str]:
        return list(self._delays)

    @property
    def warnings(self) -> list[str]:
        outboxes = self.outboxes.values()
        warnings = [
            f"Alerts that could not be delivered to {outbox.name}: {outbox.dead_letter_count}. "
            "An admin can retry them under System."
            for outbox in outboxes
            if outbox.dead_letter_count
        ]
        if not self._is_console_reachable and any(outbox.is_for_people for outbox in outboxes):
            warnings.append(NO_LINK_WARNING)
        return warnings

    def configure(self, settings: Settings) -> list[Outbox]:
        """Returns the new outboxes, which each need a thread."""
        wanted: dict[str, tuple[object, Callable[[], Destination]]] = {
            each.name: (
                (each, settings.time_zone),
                partial(open_destination, each, settings, self._snapshot),
            )
            for each in settings.destinations
        }
        if beat := settings.heartbeat:
            from fracas.notify.webhook import Heartbeat

            url = beat.url.get_secret_value()
            wanted[HEARTBEAT] = beat, partial(Heartbeat, url, beat.seconds, self._alive)
        before, outboxes = self.outboxes, {}
        for name, (made_from, opener) in wanted.items():
            outboxes[name] = before.get(name) or Outbox(name, opener(), self._repository)
            if self._made_from.get(name, made_from) != made_from:
                outboxes[name].redirect(opener)
        for each in settings.destinations:
            outboxes[each.name].is_for_people = each.kind == "apprise"
        self.outboxes = outboxes
        self._is_console_reachable = bool(settings.web.url) or not _is_loopback(settings.listen[0])
        self._delays = {each.name: each.after_seconds for each in settings.destinations}
        self._made_from = {name: made_from for name, (made_from, _) in wanted.items()}
        for name in before.keys() - outboxes.keys():
            before[name].abandon()
        return [outbox for name, outbox in outboxes.items() if name not in before]

    def store_again(self) -> None:
        for outbox in self.outboxes.values():
            outbox.store_again()

    def due(self, age: float, told: Iterable[str]) -> list[str]:
        """A destination that is added later is spared what has long been waiting."""
        return [
            name
            for name, delay in self._delays.items()
            if delay <= age < delay + _STALE_SECONDS and name not in told
        ]

    def parcels(self, event: Event, names: Iterable[str], first_word: bool = False) -> list[Parcel]:
        parcels, outboxes = [], self.outboxes
        for name in set(names) & set(outboxes):
            own = event
            if first_word and self._delays.get(name):
                own = replace(event, data=event.data | {"escalated": True})
            link = self._create_link(event.data.get("id"), outboxes[name])
            message = Message(json.loads(own.to_json()), link)
            if outboxes[name].accepts(message):
                parcels.append((outboxes[name], message))
        return parcels

    def _create_link(self, record_id: str | None, outbox: Outbox) -> str | None:
        """Only people get a token. A machine gets the incident's address, which needs a login."""
        if not (self.link and record_id and self._is_console_reachable):
            return None
        link = self.link(record_id, outbox.name)
        return link if outbox.is_for_people else urljoin(link, f"./#incident/{record_id}")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def open_destination(
    wanted: DestinationSettings,
    settings: Settings,
    snapshot: Callable[[str], bytes | None],
    visiting: bool = False,
) -> Destination:
    """Each library loads only if it is used."""
    url = wanted.url.get_secret_value()
    if wanted.kind == "webhook":
        from fracas.notify.webhook import Webhook

        return Webhook(url, wanted.signing_key)
    if wanted.kind == "mqtt":
        from fracas.notify.mqtt import Mqtt

        return Mqtt(wanted, settings.box, visiting)
    from fracas.notify.people import People

    return People(url, settings.time_zone, snapshot if wanted.snapshot else lambda _: None)
