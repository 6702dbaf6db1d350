"""Cameras that redirect, use unusual logins or framing, or are given by the wrong address."""

import time
from itertools import pairwise
from threading import Event

import av
import cv2
import numpy as np
import pytest

from fracas.errors import LoginRefusedError, VideoError
from fracas.setup import onvif
from fracas.video.address import parse_address
from fracas.video.feed import Feed
from fracas.video.redirects import resolve_redirect
from fracas.video.timestamps import ClockMapper, JumpCorrector, TimestampFiller
from rigs.cameras import LIVE_H264, mjpeg_server, recording, relay, rtsp_server
from rigs.listening import Listener, listening, source_for
from rigs.onvif_camera import onvif_camera
from rigs.product import ffmpeg, wait_for
from rigs.scripted_server import format_http_response, format_rtsp_response, run_scripted_server

JPEG = cv2.imencode(".jpg", np.full((90, 160, 3), 200, np.uint8))[1].tobytes()
MULTIPART = "Content-Type: multipart/x-mixed-replace; boundary=frame"


@pytest.fixture(scope="module")
def camera():
    with rtsp_server({"live": LIVE_H264}, login=("admin", "right")) as server:
        yield server


def play_first_frame(url):
    """Return the first frame, or raise the connection's error."""
    listener, stop = Listener(), Event()
    listener.sampled = lambda frame, _: (listener.frames.append(frame), stop.set())
    source_for(url).play(listener, stop)
    return listener.frames[0]


def redirect_rtsp(method, location):
    def respond(request):
        if request.startswith(method):
            return format_rtsp_response(request, "302 Moved Temporarily", f"Location: {location}")
        return format_rtsp_response(request, "200 OK", "Public: DESCRIBE, SETUP, PLAY")

    return run_scripted_server(respond)


@pytest.mark.parametrize("method", ["OPTIONS", "DESCRIBE"])
def test_an_rtsp_redirect_is_followed_and_only_the_configured_host_gets_the_login(method, camera):
    with redirect_rtsp(method, f"{camera.url}/live") as server:
        assert play_first_frame(f"rtsp://admin:right@127.0.0.1:{server.port}/old")
    assert not any("/live" in request for request in server.requests)

    with relay(camera.place) as front:
        other_host = front.place.replace("127.0.0.1", "localhost")
        with (
            redirect_rtsp(method, f"rtsp://{other_host}/live") as server,
            pytest.raises(VideoError, match=f"redirects to {other_host}, which asks for a login"),
        ):
            play_first_frame(f"rtsp://admin:right@127.0.0.1:{server.port}/old")
    assert front.logins == []


def test_an_http_redirect_is_followed_and_only_the_configured_host_gets_the_login():
    def redirect_to(location):
        return run_scripted_server(lambda _: format_http_response(302, f"Location: {location}"))

    with mjpeg_server() as url, redirect_to(f"{url}/video") as server:
        assert play_first_frame(f"http://127.0.0.1:{server.port}/")
    with redirect_to("/loop") as server, pytest.raises(VideoError, match="over 5 times"):
        play_first_frame(f"http://127.0.0.1:{server.port}/")

    challenge = format_http_response("401 Unauthorized", 'WWW-Authenticate: Basic realm="r"')
    with (
        run_scripted_server(lambda _: challenge) as other,
        redirect_to(f"http://localhost:{other.port}/") as server,
        pytest.raises(VideoError, match="which asks for a login"),
    ):
        play_first_frame(f"http://admin:right@127.0.0.1:{server.port}/")
    assert other.requests
    assert "Authorization" not in "".join(other.requests)


def test_a_redirect_cannot_remove_tls_from_a_login_or_name_a_file():
    configured = parse_address("rtsps://admin:right@camera.test/old")
    assert resolve_redirect(configured, "rtsps://camera.test:8322/new").password == "right"
    assert resolve_redirect(configured, "rtsp://camera.test/new").password is None
    with pytest.raises(VideoError, match="invalid address"):
        resolve_redirect(configured, __file__)


def test_a_digest_algorithm_that_gstreamer_lacks_is_named():
    challenge = 'WWW-Authenticate: Digest realm="r", nonce="n", algorithm="SHA-256"'
    with (
        run_scripted_server(lambda r: format_rtsp_response(r, "401 No", challenge)) as server,
        pytest.raises(LoginRefusedError, match="only SHA-256 digest"),
    ):
        play_first_frame(f"rtsp://admin:right@127.0.0.1:{server.port}/live")


@pytest.mark.parametrize("first_headers", [b"", b"Content-Type: image/jpeg\r\n\r\n"])
def test_mjpeg_without_a_leading_boundary_is_watched(first_headers):
    def respond(_):
        yield format_http_response(200, MULTIPART, body=first_headers)
        for _ in range(100):
            yield JPEG + b"\r\n--frame\r\nContent-Type: image/jpeg\r\n\r\n"
            time.sleep(0.05)

    with (
        run_scripted_server(respond) as server,
        listening(f"http://127.0.0.1:{server.port}") as seen,
    ):
        wait_for(lambda: len(seen.frames) >= 3 or seen.errors)
    assert seen.errors == []
    assert seen.frames[0].pixels.mean() == pytest.approx(200, abs=3)


@pytest.mark.parametrize(
    ("scheme", "headers", "body", "message"),
    [
        ("http", ["Content-Type: text/html"], b"<html><body>Log in</body></html>", "a web page"),
        ("http", ["Content-Type: image/jpeg"], JPEG, "a single picture"),
        ("http", ["content-type: image/jpeg", f"Content-Length: {len(JPEG)}"], JPEG, "a single"),
        ("http", [MULTIPART], JPEG * 3, "lacks the boundary"),
        ("rtsp", ["Content-Type: text/html"], b"<html></html>", "a web server's"),
    ],
    ids=["web page", "snapshot", "snapshot with length", "no boundary", "web port"],
)
def test_an_address_that_is_no_stream_gets_its_true_cause(scheme, headers, body, message):
    with (
        run_scripted_server(lambda _: format_http_response(200, *headers, body=body)) as server,
        pytest.raises(VideoError, match=message),
    ):
        source_for(f"{scheme}://127.0.0.1:{server.port}/").play(Listener(), Event())


def test_http_on_an_rtsp_port_gets_its_true_cause(camera):
    with pytest.raises(VideoError, match="an RTSP server's"):
        play_first_frame(f"http://{camera.place}/live")


@pytest.mark.parametrize(
    "text", ["192.0.2.10", "admin:m4rker@192.0.2.10:554/live", "door.local", "door:554/live"]
)
def test_a_bare_host_is_not_called_a_missing_file(text):
    with pytest.raises(ValueError, match="no rtsp:// or http:// before it") as raised:
        parse_address(text)
    assert "m4rker" not in str(raised.value)


def test_b_frames_over_rtsp_keep_exact_timestamps(short_scene, tmp_path):
    options = ["-r", 30, "-preset", "veryfast", "-bf", 2, "-b_strategy", 0]
    launch = recording(ffmpeg("-i", short_scene, *options, tmp_path / "b-frames.mp4"))
    feed = Feed()
    packets = feed.own.record().packets
    with rtsp_server({"live": launch}) as server, listening(f"{server.url}/live", feed):
        wait_for(lambda: len(packets) >= 50)
    assert any(later.time < earlier.time for earlier, later in pairwise(packets))

    decoder = av.CodecContext.create("h264", "r")
    decoder.extradata = packets[0].format.header or None
    presentation_times = []
    for packet in packets:
        encoded = av.Packet(packet.data)
        encoded.pts = round(packet.time * 1000)
        presentation_times += [frame.pts for frame in decoder.decode(encoded)]
    assert len(presentation_times) > 30
    assert np.diff(presentation_times) == pytest.approx(1000 / 30, abs=1.5)


def test_missing_timestamps_continue_the_streams_own():
    filler = TimestampFiller()
    # The buffers arrive in one burst, so their arrival times say nothing.
    timestamps = [50.0, 50.1, None, None, 50.4, None]
    filled = [filler.fill(timestamp, arrival=900) for timestamp in timestamps]
    assert filled == pytest.approx([50.0, 50.1, 50.2, 50.3, 50.4, 50.5])
    filler = TimestampFiller()
    assert [filler.fill(None, arrival) for arrival in (900, 900.5, 901)] == [0, 0.5, 1]


@pytest.mark.parametrize("jump", [-3600, 3600])
def test_a_timestamp_jump_is_removed_but_a_real_pause_is_kept(jump):
    corrector = JumpCorrector()
    arrivals = [0, 0.1, 0.2, 0.3, 4.3]
    timestamps = [5000 + arrival + jump * (arrival > 0.15) for arrival in arrivals]
    corrected = [t + corrector.get_offset(t, a) for t, a in zip(timestamps, arrivals, strict=True)]
    assert corrected == pytest.approx([5000 + arrival for arrival in arrivals], abs=1e-6)


@pytest.mark.parametrize("clock_rate", [0.999, 1.001])
def test_a_drifting_camera_clock_stays_aligned_without_jumps(clock_rate):
    mapper, arrivals = ClockMapper(), np.arange(0, 7200, 0.5)
    mapped = [mapper.map_timestamp(arrival * clock_rate, arrival) for arrival in arrivals]
    assert np.abs(mapped - arrivals).max() < 0.01


def test_onvif_lists_h265_streams_through_media2():
    def list_streams(**options):
        with onvif_camera(554, "right", codec="H265", **options) as (address, _, _):
            return onvif.streams(parse_address(address.replace("//", "//admin:right@")))

    best = list_streams(media2=True)[0]
    assert (best.codec, best.width, best.url) == ("H265", 640, "rtsp://127.0.0.1:554/sub")
    with pytest.raises(VideoError, match="lists no video stream"):
        list_streams()
