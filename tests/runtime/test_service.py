"""`fracas run`, from a real RTSP server to its output."""

import json
import re
import socket
from datetime import datetime
from time import sleep

import pytest

from broker import free_port
from rigs.cameras import BALL, LIVE_H264, X264, recording, rtsp_server
from rigs.product import ROOT, ffmpeg, fracas, json_lines, running, wait_for


@pytest.fixture(params=["real footage", "drawn scene"])
def calm_fight_calm(request, tmp_path):
    """A video, and the seconds at which its fight starts and stops."""
    if request.param == "drawn scene":
        return request.getfixturevalue("scene"), 4, 10
    # Real footage goes through both stages, and the drawn scene through the first alone.
    request.getfixturevalue("verifier_weights")
    clips = request.getfixturevalue("footage") / "scvd" / "test"
    # Two clips that the default model gets right: this tests the chain, not the accuracy.
    calm, fight = clips / "NonFight/nv37.mp4", clips / "Fight/v27.mp4"
    parts = [(calm, 4), (fight, 8), (calm, 4), (calm, 4), (calm, 4)]
    inputs = [
        word for path, seconds in parts for word in ("-stream_loop", 2, "-t", seconds, "-i", path)
    ]
    alike = "".join(f"[{i}]scale=640:360,setsar=1,fps=15[v{i}];" for i in range(len(parts)))
    joined = alike + "".join(f"[v{i}]" for i in range(len(parts))) + f"concat={len(parts)}"
    return (
        ffmpeg(*inputs, "-filter_complex", joined, "-preset", "veryfast", tmp_path / "real.mp4"),
        4,
        12,
    )


def test_a_fight_over_rtsp_is_one_incident(calm_fight_calm):
    video, begins, stops = calm_fight_calm
    with (
        rtsp_server({"live": recording(video)}) as server,
        running(f"{server.url}/live") as service,
    ):
        (ended,) = wait_for(lambda: service.events("incident.ended"), 45)
        (started,) = service.events("incident.started")
        (listed,) = service.get("/api/incidents").json()
        assert service.metric("fracas_incidents_total", camera=server.place) == 1
    (online,) = service.events("camera.online")
    times = [datetime.fromisoformat(event["timestamp"]) for event in (online, started, ended)]
    assert begins < (times[1] - times[0]).total_seconds() < stops + 1
    assert (times[2] - times[1]).total_seconds() > 2
    assert started["data"]["id"] == ended["data"]["id"] == listed["id"]
    assert ended["data"]["reason"] == listed["reason"] == "calm again"
    assert [event["sequence"] for event in (online, started, ended)] == [1, 2, 3]
    assert service.process.returncode == 0


def test_the_demo_alerts_as_scan_does_and_prints_fps(scene):
    demo = fracas("demo", "--listen", "127.0.0.1:0")
    assert demo.returncode == 0
    assert re.search(
        r"Console: +http://127.0.0.1:\d+\s+Name: +demo\s+Password: \S{19}", demo.stdout
    )
    assert "drawn scene, not real footage" in demo.stderr
    assert len(re.findall("ALERT +drawn-scene: fight", demo.stdout)) == 1
    assert re.search(r"1\d\.\d FPS in, +(9|10)\.\d scored", demo.stdout)
    (scanned,) = json_lines(fracas("scan", scene, "--json").stdout)
    assert float(re.search(r"peak ([\d.]+)", demo.stdout)[1]) == pytest.approx(
        scanned["score"], abs=0.006
    )


def test_field_08_a_camera_that_is_down_comes_back_and_disturbs_no_other(tmp_path):
    port, password = free_port(), "m4rker-p@ss"
    with rtsp_server({"live": LIVE_H264}) as steady:
        cameras = [
            {"name": "steady", "source": f"{steady.url}/live"},
            {"name": 'gate "{1}"', "source": f"rtsp://admin:{password}@127.0.0.1:{port}/live"},
        ]
        (config := tmp_path / "fracas.yaml").write_text(json.dumps({"cameras": cameras}))
        gate = cameras[1]["name"]
        with running("--config", config) as service:
            for outage in (1, 2):
                wait_for(lambda n=outage: len(service.events("camera.offline", gate)) == n)
                health = service.get("/healthz")
                assert health.status_code == 503
                assert any(problem.startswith(gate) for problem in health.json()["problems"])
                assert service.metric("fracas_camera_up", camera=gate) == 0
                assert service.get("/livez").status_code == 200
                shown = "".join(
                    service.get(p).text for p in ("/metrics", "/healthz", "/api/cameras")
                )
                with rtsp_server({"live": LIVE_H264}, port, ("admin", password)):
                    wait_for(lambda n=outage: len(service.events("camera.online", gate)) == n, 10)
                    wait_for(lambda: service.get("/healthz").status_code == 200)
            assert service.metric("fracas_frames_scored_total", camera="steady") > 10
            assert (
                service.metric("fracas_frames_dropped_total", camera="steady", reason="overload")
                == 0
            )
    assert service.events("camera.offline", "steady") == []
    assert "m4rker" not in "".join([shown, *service.log, *service.output])


def test_a_camera_too_slow_to_show_a_fight_is_not_called_healthy():
    slow = f"{BALL.replace('15/1', '2/1')} ! {X264} ! rtph264pay name=pay0"
    with rtsp_server({"live": slow}) as server, running(f"{server.url}/live") as service:
        wait_for(lambda: service.events("camera.online"))
        wait_for(lambda: "too broken up" in service.get("/healthz").text, 15)
        assert service.get("/api/cameras").json()[0]["state"] == "unwatched"
        wait_for(lambda: "is not watched" in "".join(service.log), 5)


def test_the_documented_metrics_are_the_exported_ones(scene):
    documented = set(
        re.findall(r"^\| `(fracas_\w+)", (ROOT / "docs/monitoring.md").read_text(), re.M)
    )
    with running(scene) as service:
        wait_for(lambda: service.events("camera.online"))
        sleep(2)
        assert set(re.findall(r"# TYPE (fracas_\w+)", service.get("/metrics").text)) == documented
        assert service.metric("fracas_camera_fps", camera="scene") == pytest.approx(15, abs=3)
        assert service.metric("fracas_scored_fps", camera="scene") == pytest.approx(10, abs=3)
        assert service.get("/metrics", headers={"Host": "elsewhere.test"}).status_code == 400


def test_a_file_that_cannot_be_played_fails_after_the_others(short_scene, tmp_path):
    (broken := tmp_path / "broken.mp4").write_text("not a video")
    result = fracas("run", broken, short_scene, "--json", "--listen", "127.0.0.1:0")
    events = [(event["type"], event["data"]["camera"]) for event in json_lines(result.stdout)]
    assert {("camera.offline", "broken"), ("camera.online", "short")} <= set(events)
    assert result.returncode == 1


def test_a_name_that_the_terminal_cannot_show_stops_nothing(short_scene, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    video = ffmpeg("-i", short_scene, "-t", 0.5, tmp_path / "café.mp4")
    result = fracas("run", video, "--listen", "127.0.0.1:0")
    assert (result.returncode, "online caf\\xe9" in result.stdout) == (0, True)


def test_a_port_in_use_is_explained(short_scene):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = fracas("run", short_scene, "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert result.returncode == 1
    assert "choose another --listen" in result.stderr
