"""Whether a configuration's cameras and destinations work."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from fracas.config.sections import DestinationSettings
from fracas.config.settings import Settings
from fracas.desk.actions import drill_data
from fracas.desk.dispatch import open_destination
from fracas.desk.office import NOBODY_TO_TELL
from fracas.errors import FracasError
from fracas.files import write_atomically
from fracas.notify.message import DeliveryError, Message
from fracas.notify.mqtt import slug
from fracas.service.events import Events
from fracas.service.watch import NO_CAMERAS
from fracas.setup.finding import Finding
from fracas.video import health
from fracas.video.address import Address
from fracas.video.jpeg import jpeg_of
from fracas.video.probe import look_at

_AT_ONCE = 8


def findings(settings: Settings, drill: bool, pictures: Path | None) -> Iterator[Finding]:
    if not settings.cameras:
        yield Finding("cameras", "FAIL", NO_CAMERAS)
    streams = [(c.name, c.address, c.quarter_turns) for c in settings.cameras]
    for camera in settings.cameras:
        if camera.main_address:
            streams.append((f"{camera.name} (main)", camera.main_address, camera.quarter_turns))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        yield from pool.map(lambda stream: _camera(pictures, *stream), streams)
        yield from pool.map(partial(_destination, settings, drill), settings.destinations)
    if not settings.destinations:
        yield Finding("destinations", "warn", NOBODY_TO_TELL)


def _camera(pictures: Path | None, name: str, address: Address, quarter_turns: int) -> Finding:
    try:
        seen = look_at(address, quarter_turns)
    except FracasError as error:
        return Finding(name, "FAIL", str(error))
    if pictures:
        write_atomically(pictures / f"{slug(name)}.jpg", jpeg_of(seen.picture, 1280), 0o600)
    if health.PictureHealth().see(seen.picture.to_grey(health.SIZE)):
        return Finding(name, "warn", f"{seen} Its picture is blank: is it covered?")
    return Finding(name, "ok", str(seen))


def _destination(settings: Settings, drill: bool, wanted: DestinationSettings) -> Finding:
    if not drill:
        return Finding(wanted.name, "warn", "not tried. Add --drill to send it a test incident.")
    events = Events(settings.box)
    about = drill_data(settings.cameras[0].name if settings.cameras else "drill", "fracas check")
    try:
        with closing(open_destination(wanted, settings, lambda _: None, visiting=True)) as way:
            for kind, more in (("started", {}), ("ended", {"seconds": 0})):
                event = events.make(f"incident.{kind}", about | more)
                way.send(Message(json.loads(event.to_json())))
    except DeliveryError as error:
        return Finding(wanted.name, "FAIL", str(error))
    return Finding(wanted.name, "ok", "it took the drill.")
