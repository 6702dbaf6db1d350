"""The Nano's CPU and GStreamer, without a Nano. Run by `make test-nano`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from fracas.video import drawn
from rigs.cameras import BALL, I420, relay, rtsp_server
from rigs.product import ROOT, SHIPPED, ffmpeg, fracas, json_lines

NANO = ROOT / ".venv-nano"


def on_a_cortex_a57(*arguments):
    arm = NANO / "arm"
    qemu = [
        "qemu-aarch64-static",
        "-cpu",
        "cortex-a57",
        "-L",
        arm / "aarch64-conda-linux-gnu/sysroot",
    ]
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": f"{NANO / 'site'}:{ROOT / 'runtime'}:{ROOT / 'export'}",
        "LD_LIBRARY_PATH": str(arm / "lib"),
        "OPENBLAS_CORETYPE": "ARMV8",
    }
    return subprocess.check_output(
        [*qemu, arm / "bin/python3.11", *arguments], env=environment, text=True
    )


@pytest.mark.parametrize("model", SHIPPED)
def test_scan_gives_the_x86_scores(model, tmp_path):
    drawn.write_scene(video := tmp_path / "fight.mp4", start=5, end=6.5)
    scan = ["scan", video, "--json", "--model", model, "--backend", "cpu"]
    (arm,), (x86,) = (
        json_lines(on_a_cortex_a57("-m", "fracas", *scan)),
        json_lines(fracas(*scan).stdout),
    )
    assert arm["score"] == pytest.approx(x86["score"], abs=0.01)
    assert arm["fight"] == x86["fight"]


def test_the_services_libraries_load():
    modules = (
        "fracas.web.server, fracas.config.loading, fracas.setup.doctor, matplotlib.figure, platform"
    )
    modules += ", fracas.fleet_app, onvif"
    assert on_a_cortex_a57("-c", f"import {modules}; print(platform.machine())") == "aarch64\n"


@pytest.fixture
def old_gstreamer(monkeypatch, tmp_path):
    system = next(Path("/usr/lib").glob("*/libglib-2.0.so.0")).parent
    glib = " ".join(
        f"{system}/lib{name}-2.0.so.0" for name in ("glib", "gobject", "gio", "gmodule")
    )
    monkeypatch.setenv("LD_PRELOAD", glib)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(NANO / "gstreamer-libraries"))
    monkeypatch.setenv("GI_TYPELIB_PATH", str(NANO / "gstreamer/lib/girepository-1.0"))
    monkeypatch.setenv("GST_PLUGIN_SYSTEM_PATH", str(NANO / "gstreamer/lib/gstreamer-1.0"))
    monkeypatch.setenv("GST_REGISTRY", str(tmp_path / "registry"))
    code = "from fracas.video.gst import Gst; print(Gst.version_string())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "GStreamer 1.14.5\n"


@pytest.mark.usefixtures("old_gstreamer")
def test_the_service_alerts_on_gstreamer_1_14(scene, tmp_path):
    """This build has no decoders, so the video is raw."""
    raw = ffmpeg("-i", scene, "-vf", "scale=424:240", "-c:v", "rawvideo", tmp_path / "raw.mkv")
    events = json_lines(fracas("run", raw, "--json", "--listen", "127.0.0.1:0").stdout)
    assert [event["type"] for event in events] == [
        "camera.online",
        "incident.started",
        "incident.ended",
    ]
    (scanned,) = json_lines(fracas("scan", raw, "--json").stdout)
    assert events[-1]["data"]["score"] == pytest.approx(scanned["score"], abs=0.005)


@pytest.fixture
def locked_camera():
    raw = f"{BALL} ! {I420} ! rtpvrawpay name=pay0"
    with (
        rtsp_server({"live": raw}, login=("admin", "right")) as server,
        relay(server.place) as front,
    ):
        yield front


def test_logins_on_gstreamer_1_14(locked_camera, request):
    request.getfixturevalue("old_gstreamer")
    refused = fracas("check", f"rtsp://admin:wrong@{locked_camera.place}/live")
    assert ("refused the login" in refused.stdout, len(locked_camera.logins)) == (True, 1)
    assert "320x180" in fracas("check", f"rtsp://admin:right@{locked_camera.place}/live").stdout
