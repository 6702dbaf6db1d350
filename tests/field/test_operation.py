"""Ways in which boxes have failed, and what a service must survive."""

import json
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from fracas.desk.office import NOBODY_TO_TELL
from fracas.evidence.store import Store
from fracas.incidents.tracker import Rules, Tracker
from fracas.service.absence import LastWatch
from fracas.service.events import Events
from fracas.service.lookout import Lookout
from fracas.video.files import duration_of
from rigs.browser import log_in
from rigs.cameras import LIVE_H264, rtsp_server
from rigs.desk import NASTY, box
from rigs.product import configuration, ffmpeg, fracas, json_lines, running, wait_for
from rigs.receivers import webhook

IMPATIENT = "import fracas.pulse, time; fracas.pulse.STUCK_SECONDS = 3\n"


def test_field_15_a_switch_to_infrared_is_no_fight_and_hides_none(scene, tmp_path):
    flapping = "hue=s=0:enable='lt(mod(t,2),1)',eq=brightness=0.5:enable='lt(mod(t,1),0.4)'"
    once = "hue=s=0:enable='gte(t,3)',eq=brightness=0.5:enable='between(t,3,3.4)'"
    ffmpeg("-ss", 11, "-i", scene, "-vf", flapping, "-preset", "ultrafast", tmp_path / "a calm.mp4")
    ffmpeg("-i", scene, "-vf", once, "-preset", "ultrafast", tmp_path / "b fight.mp4")
    calm, fight = json_lines(fracas("scan", tmp_path, "--json").stdout)
    assert (calm["fight"], [4 < found["start"] < 7.5 for found in fight["incidents"]]) == (
        False,
        [True],
    )


@pytest.mark.parametrize(("ending", "least"), [(signal.SIGKILL, 7), (signal.SIGTERM, 7.8)])
def test_field_19_an_incident_cut_short_keeps_a_clip_that_plays(ending, least, scene, tmp_path):
    config = configuration(tmp_path, cameras=[{"name": "door", "source": scene}])
    with running("--config", config) as service:
        (started,) = wait_for(lambda: service.events("incident.started"))
        path = f"/api/incidents/{started['data']['id']}"
        wait_for(lambda: any(at > 2 for at, _ in service.get(path).json()["curve"]))
        assert service.get(f"{path}/clip.mp4").status_code == 404
        assert "Another Fracas service" in fracas("run", "--config", config).stderr
        service.process.send_signal(ending)
        service.process.wait(15)
    with box(tmp_path) as site:
        record = wait_for(
            lambda: (
                (found := site.admin.get(path).json())["ended"]
                and found["clip"] == "ready"
                and found
            )
        )
        (clip := tmp_path / "clip.mp4").write_bytes(site.admin.get(f"{path}/clip.mp4").content)
        assert site.admin.get(f"{path}/clip.mp4", headers={"Range": "bytes=0-1"}).status_code == 206
    assert (record["reason"], record["seconds"] > 1) == ("the service stopped", True)
    assert duration_of(clip) > least
    assert record.get("clip_partial", False) == (ending == signal.SIGKILL)


def test_field_22_a_long_brawl_is_one_alert_and_hides_no_other(tmp_path):
    tracker, scores = Tracker(Rules(0.8), 10), ([0.95] * 30 + [0.05] * 20) * 20
    assert sum(len(tracker.update(n / 10, score, True)) for n, score in enumerate(scores)) == 1
    with webhook() as hook, box(tmp_path, destinations=[hook.settings]) as site:
        site.admin.post("/api/mute", json={"minutes": 5, "camera": NASTY})
        site.fight(NASTY, ends=True)
        wait_for(lambda: site.desk.ledger.latest(1)[0].ended)
        site.admin.post("/api/mute", json={"minutes": 0, "camera": NASTY})
        fights = [site.fight(), site.fight(NASTY)]
        wait_for(lambda: [event["data"]["id"] for event in hook.taken] == fights)


def test_field_24_nine_live_tiles_leave_room_for_an_alarm(new_page, tmp_path):
    with rtsp_server({"live": LIVE_H264}) as server:
        cameras = [{"name": f"c{n}", "source": f"{server.url}/live"} for n in range(9)]
        with running("--config", configuration(tmp_path, cameras=cameras)) as service:
            page = log_in(new_page(service.url), "admin", service.password)
            expect(page.locator(".tile img[src]")).to_have_count(9)
            assert page.evaluate("fetch('api/cameras').then(answer => answer.status)") == 200
            service.admin.post("/api/drill", json={"camera": "c8"})
            expect(page.locator("#alarm-title")).to_have_text("DRILL: Fight on c8")


def test_field_29_snow_black_and_test_patterns_are_no_fights(tmp_path):
    for pattern in ("snow", "black", "white", "smpte", "ball", "blink"):
        launch = (
            f"videotestsrc pattern={pattern} num-buffers=75 ! video/x-raw,format=I420,width=640,"
            f"height=360,framerate=15/1 ! jpegenc ! avimux ! filesink location={pattern}.avi"
        )
        subprocess.run(["gst-launch-1.0", "-q", *launch.split()], cwd=tmp_path, check=True)
    lines = json_lines(fracas("scan", tmp_path, "--json").stdout)
    assert [line["fight"] for line in lines] == [False] * 6, lines


@pytest.mark.parametrize(
    ("module", "function", "fault", "status", "words"),
    [
        (
            "inference.scorer",
            "Scorer._advance",
            "time.sleep(999)",
            1,
            "No answer from model worker",
        ),
        ("desk.desk", "Desk._follow_up", "time.sleep(999)", -signal.SIGALRM, "No answer from desk"),
        ("service.lookout", "_Sight.check", "1 / 0", 1, "ZeroDivisionError"),
        (
            "service.lookout",
            "_Sight.check",
            "Thread(target=int, args='x').start()",
            1,
            "ValueError",
        ),
        # A call that never lets go of the interpreter, as a GPU driver's may.
        ("inference.scorer", "Scorer._advance", "PyDLL(None).sleep(999)", -signal.SIGALRM, ""),
    ],
    ids=["model hangs", "desk hangs", "thread dies", "library's thread dies", "all hangs"],
)
def test_what_hangs_or_dies_ends_the_service(module, function, fault, status, words, scene):
    prelude = f"{IMPATIENT}from ctypes import PyDLL; from threading import Thread\n"
    prelude += f"import fracas.{module} as m; m.{function} = lambda *_: {fault}"
    with running(scene, prelude=prelude) as service:
        assert service.process.wait(60) == status
    assert words in "".join(service.log)


def test_a_box_says_that_it_has_nobody_to_tell_and_that_it_was_away(tmp_path):
    with rtsp_server({"live": LIVE_H264}) as server, webhook() as hook:
        cameras = [{"name": "door", "source": f"{server.url}/live"}]
        config = configuration(tmp_path, cameras=cameras, verifier="none")
        with running("--config", config) as service:
            wait_for(lambda: NOBODY_TO_TELL in "".join(service.log))
            assert service.get("/healthz").json()["warnings"] == [NOBODY_TO_TELL]
            with service.admin.stream("GET", "/api/stream") as stream:
                lines = stream.iter_lines()
                assert json.loads(next(lines)[6:])["warnings"] == []
                assert service.metric("fracas_audience") == 1
        note = json.loads((path := tmp_path / "data/last-watch.json").read_text())
        path.write_text(json.dumps(note | {"uptime": note["uptime"] - 3600}))
        config = configuration(tmp_path, cameras=cameras, destinations=[hook.settings])
        with running("--config", config) as service:
            (event,) = wait_for(lambda: hook.taken)
            (record,) = service.get("/api/incidents?kind=blind").json()
    assert (event["type"], record["kind"]) == ("box.resumed", "stopped")
    assert 3600 < event["data"]["seconds"] < 3660


def test_blind_time_adds_up_across_restarts_and_a_reboot_counts_whatever_the_clock_says():
    lookout, now = Lookout(events := Events("box"), 20), LastWatch()
    lookout.resume(LastWatch(uptime=now.uptime - 3, blind_seconds={"door": 9}), ["door", "yard"])
    assert (lookout.blind_seconds(), events.unread.empty()) == ({"door": 12, "yard": 3}, True)
    for before, after, seconds in (
        (9e9, None, 45),
        (None, 9e9, 45),
        (9e9, 8e9, 45),
        (1e9, 1e9 + 600, 600),
    ):
        rebooted = LastWatch(boot="next", uptime=45, clock=after)
        assert LastWatch(clock=before).seconds_until(rebooted) == seconds


def test_an_alert_and_its_record_are_stored_in_one_transaction(tmp_path, monkeypatch):
    run, seen = Store.run, []

    def checked(store, statements):
        run(store, statements)
        told = sum(len(r.told) + bool(r.acknowledged) + bool(r.verdict) for r in store.records("1"))
        seen.append((told, len(store.rows("SELECT * FROM outbox"))))

    monkeypatch.setattr(Store, "run", checked)
    with webhook() as hook, box(tmp_path, destinations=[hook.settings]) as site:
        hook.status = 503
        for _ in range(10):
            site.admin.post(f"/api/incidents/{site.fight()}/verdict", json={"verdict": "real"})
    assert seen[-1] == (30, 30)
    assert all(told == waiting for told, waiting in seen)
