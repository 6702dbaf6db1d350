"""The real desk, store and web server, with incidents raised by hand."""

import time
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np

from fracas.access.roles import Role
from fracas.config.loading import load_settings
from fracas.desk.box_site import BoxSite
from fracas.desk.desk import Desk
from fracas.desk.office import Office
from fracas.fleet.link import Link
from fracas.service.events import new_id
from fracas.service.watch import Watch
from fracas.video.feed import Feed, Format, Packet
from fracas.video.jpeg import jpeg_of
from fracas.video.picture import Picture
from fracas.web import custody, setup
from fracas.web.gate import Gate
from fracas.web.server import serving
from rigs.product import client, configuration, wait_for

NASTY = "=1+1 <img src=x onerror=\"alert(1)\"> '{0}' café/#+"
CAMERAS = [{"name": name, "source": __file__} for name in ("door", NASTY)]
_PICTURE = Picture((np.full((90, 160), 90, np.uint8),) * 3, None, True)


@contextmanager
def box(folder, **settings):
    settings = {"cameras": CAMERAS, "listen": "127.0.0.1:0", "box": "gate"} | settings
    settings = load_settings(configuration(folder, **settings))
    watch = Watch(SimpleNamespace(window=10, lag=0, rate=10), settings.box, settings.data)
    watch.phase, feeds = "watching", {camera.name: Feed() for camera in settings.cameras}
    watch.problems = list  # It has no real cameras.
    office = Office(desk := Desk(settings, watch, feeds))

    def fight(camera="door", ends=False, **data):
        feeds[camera].show(lambda _: _PICTURE)
        for ago in (0.2, 0.1, 0):
            jpeg = jpeg_of(_PICTURE, 160)
            feeds[camera].stills.add(Packet(time.monotonic() - ago, jpeg, True, Format("mjpeg")))
        about = {"id": new_id(), "camera": camera, "score": 0.9}
        watch.events.announce("incident.started", where=(0.2, 0.2, 0.4, 0.6), **about, **data)
        wait_for(lambda: desk.ledger.remembered(about["id"]))
        if ends:
            watch.events.announce("incident.ended", seconds=1, reason="calm again", **about)
        return about["id"]

    def session(role):
        made = client(url)
        token = gate.accounts.put(f"a {role}", Role(role), is_token=True)
        made.headers["Authorization"] = f"Bearer {token}"
        return made

    site = BoxSite(office)
    with (
        serving(gate := Gate(site), [custody.router, setup.router]) as url,
        office.open(partial(gate.link, settings.web.url or url)),
        Link(site, settings.fleet).open() if settings.fleet else nullcontext(),
    ):
        yield SimpleNamespace(
            desk=desk, gate=gate, url=url, fight=fight, session=session, admin=session("admin")
        )
        watch.stop.set()
    assert watch.crew.crash is None
