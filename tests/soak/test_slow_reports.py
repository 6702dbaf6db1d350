"""Field reports that take minutes, or need a disk of their own."""

import time
from threading import Event

import pytest

from broker import free_port
from fracas.errors import VideoError
from fracas.video.feed import Feed
from rigs.cameras import BARS, LIVE_H264, rtsp_server
from rigs.listening import Listener, source_for
from rigs.product import configuration, running, wait_for
from rigs.receivers import webhook
from rigs.troubles import Clock, fill, held_by, small_disk


def test_field_10_a_thousand_connections_leave_nothing_behind():
    with rtsp_server({"live": LIVE_H264}) as server:
        closed, feed, marks = f"rtsp://127.0.0.1:{free_port()}/live", Feed(), []
        for number in range(550):
            with pytest.raises(VideoError):
                source_for(closed, feed).play(Listener(), Event())
            camera, seen = Listener(), Event()
            camera.sampled = lambda *_, seen=seen: seen.set()
            source_for(f"{server.url}/live", feed).play(camera, seen)
            marks += [held_by("self")] if number in (49, 549) else []
    print("Megabytes, descriptors and threads:", marks)
    assert all(b - a <= most for a, b, most in zip(*marks, (10, 2, 2), strict=True))


def test_field_17_a_full_disk_stops_no_alert_and_no_login_even_after_a_restart(scene, tmp_path):
    with small_disk(tmp_path / "disk", "8m") as disk, webhook() as hook:
        cameras = [{"name": "door", "source": scene}]
        config = configuration(tmp_path, data=disk, cameras=cameras, destinations=[hook.settings])
        hook.status = 503
        with running("--config", config) as service:
            wait_for(lambda: "running out of room" in service.get("/healthz").text)
            (before,) = wait_for(lambda: service.events("incident.started"))
            service.process.kill()
        fill(disk)
        hook.status = 204
        with running("--config", config) as service:
            (during,) = wait_for(lambda: service.events("incident.started"))
            wait_for(lambda: {before["id"], during["id"]} <= {event["id"] for event in hook.taken})
            wait_for(lambda: "Evidence could not be saved" in service.get("/healthz").text)
            assert len(service.get("/api/incidents").json()) == 2
            assert len(service.get("/api/state").json()["waiting"]) == 2
            (disk / "filler").unlink()
            path = f"/api/incidents/{during['data']['id']}/clip.mp4"
            wait_for(lambda: service.get(path).status_code == 200)


def test_field_21_a_clock_that_starts_in_1970_and_jumps_loses_nothing(tmp_path):
    (clock := Clock(tmp_path)).shift(86400 - time.time())
    sweeping = "import fracas.desk.upkeep as u; u.SWEEP_SECONDS = 1"
    with rtsp_server({"live": BARS}) as server:
        config = configuration(tmp_path, cameras=[{"name": "door", "source": f"{server.url}/live"}])
        with running("--config", config, env=clock.environment, prelude=sweeping) as service:
            wait_for(lambda: "clock is not set" in service.get("/healthz").text)
            drills = []
            for shift in (0, 400 * 86400, -3600):
                drills.append(
                    service.admin.post("/api/drill", json={"camera": "door"}).json()["id"]
                )
                clock.shift(shift)
                time.sleep(8)
                del service.admin
            wait_for(lambda: "recording" not in service.get("/api/incidents").text)
            listed = service.get("/api/incidents").json()
            assert service.get("/healthz").status_code == 200
    assert [(r["id"], r["clip"]) for r in listed] == [(drill, "ready") for drill in drills[::-1]]
    assert service.events("camera.offline") == []
