"""Mutes and schedules silence only fights, and operator state survives a restart."""

import time
from datetime import datetime
from unittest.mock import Mock

import numpy as np

from fracas import wall_clock
from fracas.desk.silence import Silences
from fracas.service.absence import LastWatch
from fracas.service.events import Events, new_id
from fracas.service.lookout import Lookout
from rigs.desk import CAMERAS, NASTY, box
from rigs.product import wait_for
from rigs.receivers import webhook
from rigs.storage import use_fake_clock


def get_mutes(site):
    return {mute["camera"]: mute for mute in site.admin.get("/api/state").json()["mutes"]}


def start_outage(site, camera):
    outage_id = new_id()
    site.desk.watch.events.announce("camera.covered", id=outage_id, camera=camera, reason="blank")
    return outage_id


def test_mutes_and_outages_survive_a_restart_and_end_with_their_camera(tmp_path):
    with webhook() as hook:
        with box(tmp_path, destinations=[hook.settings]) as site:
            for camera in ("door", NASTY):
                assert site.admin.get("/healthz").status_code == 200
                site.admin.post("/api/mute", json={"minutes": 240, "camera": camera})
            assert "Every camera is muted" in site.admin.get("/healthz").json()["problems"][0]
            metric = 'fracas_camera_silenced{camera="door",reason="muted"} 1.0'
            assert metric in site.admin.get("/metrics").text
            continued, removed = start_outage(site, "door"), start_outage(site, NASTY)
            wait_for(lambda: hook.types() == ["camera.covered"] * 2)

        with box(tmp_path, destinations=[hook.settings], cameras=CAMERAS[:1]) as site:
            wait_for(lambda: len(hook.taken) == 3)
            assert (hook.taken[2]["data"]["id"], hook.taken[2]["data"]["removed"]) == (
                removed,
                True,
            )
            assert site.desk.ledger.get(continued).ended is None
            assert site.desk.ledger.get(site.fight()).silenced == "muted"
            (mute,) = get_mutes(site).values()
            assert (mute["by"], 14300 < mute["seconds_left"] <= 14400) == ("a admin", True)
            assert f"{NASTY}: it was removed" in [
                e["detail"] for e in site.admin.get("/api/journal").json()
            ]
            site.admin.post("/api/mute", json={"minutes": 0})
        with box(tmp_path) as site:
            assert get_mutes(site) == {}


def test_a_mute_from_before_a_reboot_ends_once_the_clock_shows_that_it_is_over(monkeypatch):
    now = time.time()
    saved = LastWatch(boot="the previous boot", clock=now).model_dump()
    mute = {
        "camera": None,
        "by": "Ana",
        "seconds_left": time.clock_gettime(time.CLOCK_BOOTTIME) + 60,
    }
    silences = Silences({"door": ()}, None)
    silences.restore_mutes({"saved": saved, "mutes": [mute]})
    assert silences.reason("door") == "muted"
    monkeypatch.setattr(time, "time", lambda: now + mute["seconds_left"])
    assert silences.reason("door") is None


def test_a_schedule_applies_only_once_the_clock_is_synchronised(tmp_path, monkeypatch):
    other_day = ("Wed", "Thu", "Fri", "Sat", "Sun", "Mon", "Tue")[datetime.now().weekday()]
    monkeypatch.setattr(wall_clock, "is_synchronised", lambda: False)
    with box(tmp_path, cameras=[CAMERAS[0] | {"schedule": [other_day]}]) as site:
        assert "schedules are ignored" in site.admin.get("/healthz").text
        assert site.desk.ledger.get(site.fight()).waiting
        monkeypatch.setattr(wall_clock, "is_synchronised", lambda: True)
        assert "schedules are ignored" not in site.admin.get("/healthz").text
        assert site.desk.ledger.get(site.fight()).silenced == "schedule"
        outage_id = start_outage(site, "door")
        assert wait_for(lambda: site.desk.ledger.get(outage_id)).waiting


def test_a_resumed_outage_ends_only_when_the_frozen_picture_moves():
    events = Events("gate")
    monitor = Lookout(events, 20)
    assert monitor.resume_outage("door", "outage", is_frozen=True)
    random = np.random.default_rng(0)
    pictures = [
        random.integers(0, 255, (9, 16), np.uint8).repeat(20, 0).repeat(20, 1) for _ in range(9)
    ]
    camera = Mock(stream_health=lambda: ("watching", None))
    camera.feed.picture().to_grey.side_effect = [pictures[0]] * 30 + pictures[1:]
    event_counts = []
    with use_fake_clock("fracas.service.lookout") as clock:

        def wait(seconds):
            clock.advance(seconds)
            event_counts.append(events.unread.qsize())
            return len(event_counts) > 38

        monitor.run(lambda: {"door": camera}, Mock(wait=wait))
    assert (event_counts[30], event_counts[-1]) == (0, 1)
    event = events.unread.get()
    assert (event.type, event.data["id"]) == ("camera.recovered", "outage")
