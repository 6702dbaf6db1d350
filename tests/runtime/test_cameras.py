"""Real connections, without the rest of the service."""

import gc
import signal
from pathlib import Path
from threading import Event

import pytest

from broker import free_port
from fracas.errors import MissingPartError, TooSlowError, VideoError
from fracas.video import elements, gstreamer_source
from fracas.video.gst import element
from rigs.cameras import BALL, LIVE_H264, mjpeg_server, recording, rtsp_server
from rigs.listening import Listener, listening, source_for, steady_frames
from rigs.product import ffmpeg, wait_for


def test_h265(short_scene, tmp_path):
    quiet = ["-x265-params", "log-level=0"]
    video = ffmpeg("-i", short_scene, "-c:v", "libx265", *quiet, tmp_path / "h265.mp4")
    with rtsp_server({"live": recording(video, "h265")}) as server:
        assert steady_frames(f"{server.url}/live")[-1].pixels.std() > 20


def test_http_mjpeg():
    with mjpeg_server() as url:
        assert steady_frames(f"{url}/video")[-1].pixels[5, 5].tolist() == pytest.approx(
            [30, 90, 200], abs=3
        )


@pytest.mark.parametrize("gives", ["videoconvert ! video/x-raw,format=YUY2", "jpegenc"])
def test_usb_with_a_stand_in_for_the_device(gives, monkeypatch):
    def without_hardware(kind, **properties):
        if kind != "v4l2src":
            return element(kind, **properties)
        element(kind, **properties)
        return elements.Gst.parse_bin_from_description(f"{BALL} ! {gives} ! identity", True)

    monkeypatch.setattr(elements, "element", without_hardware)
    assert steady_frames("/dev/video0")[-1].pixels.max() > 200


def test_failures_name_their_cause():
    with rtsp_server({"live": LIVE_H264}) as server, mjpeg_server() as http:
        for url, cause in {
            f"{server.url}/other": "no stream at that path",
            f"rtsp://127.0.0.1:{free_port()}/live": "nothing listens on that port",
            f"{http}/other": "no stream at that path",
            f"{http}/locked": "refused the login",
            f"http://127.0.0.1:{free_port()}/": "nothing listens on that port",
            "/dev/video99": "cannot be opened",
        }.items():
            with pytest.raises(VideoError, match=cause):
                source_for(url).play(Listener(), Event())


def test_a_picture_that_cannot_be_read_fails_only_its_own_camera(short_scene, monkeypatch):
    monkeypatch.setattr(gstreamer_source, "picture_of", lambda *_: [][0])
    with pytest.raises(VideoError, match="pictures cannot be read"):
        source_for(str(short_scene)).play(Listener(), Event())


def test_field_25_csi_without_a_jetson_says_what_is_missing():
    with pytest.raises(MissingPartError, match="argus_socket"):
        source_for("csi://0")


def test_field_07_a_camera_that_stalls_without_an_error_is_reconnected():
    with rtsp_server({"live": LIVE_H264}) as server, listening(f"{server.url}/live") as camera:
        wait_for(lambda: camera.frames)
        server.process.send_signal(signal.SIGSTOP)
        assert "no picture" in str(wait_for(lambda: camera.errors)[0])
        camera.frames.clear()
        server.process.send_signal(signal.SIGCONT)
        assert wait_for(lambda: camera.frames)[0].tick.fresh


def test_field_14_delay_does_not_build_up_behind_a_slow_decoder():
    with (
        rtsp_server({"live": LIVE_H264}) as server,
        listening(f"{server.url}/live", seconds_a_frame=0.25) as camera,
    ):
        assert isinstance(wait_for(lambda: camera.errors, 15)[0], TooSlowError)


def test_connections_leave_nothing_behind_even_before_garbage_is_collected(request):
    gc.disable()
    request.addfinalizer(gc.enable)

    def held():
        return len(list(Path("/proc/self/fd").iterdir()))

    with rtsp_server({"live": LIVE_H264}) as server, mjpeg_server() as http:
        counts = []
        for _ in range(8):
            for url in (f"{server.url}/live", f"{server.url}/other", f"{http}/video"):
                with listening(url) as camera:
                    wait_for(lambda camera=camera: camera.frames or camera.errors)
            counts.append(held())
    assert counts[-1] - counts[1] <= 4
