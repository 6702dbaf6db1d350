"""Ways in which cameras have failed other products. `pytest -k field_` runs them all."""

import signal
import socket
import time
from contextlib import ExitStack
from threading import Event
from urllib.parse import quote

import numpy as np
import pytest

from broker import free_port
from fracas import pulse
from fracas.errors import FracasError, LoginRefusedError
from fracas.evidence.clips import write_clip
from fracas.video import failures, gstreamer_source, health, knock
from fracas.video.address import Address, parse_address
from fracas.video.feed import Feed
from fracas.video.files import duration_of, read_frames
from fracas.video.gst import Gst
from fracas.video.logins import Login
from fracas.video.probe import look_at
from fracas.video.view import View
from rigs.cameras import BALL, LIVE_H264, X264, live_camera, relay, rtsp_server, write_reel
from rigs.listening import Listener, listening, source_for, steady_frames
from rigs.product import configuration, ffmpeg, fracas, running, wait_for

REFUSED = LoginRefusedError("no")


def first_frame(url):
    with listening(url) as camera:
        wait_for(lambda: camera.frames or camera.errors)
    assert camera.errors == []
    return camera.frames[0]


@pytest.mark.parametrize("password", ["p@ss#1/?", "50%40", "a b!c"])
def test_field_01_awkward_passwords_raw_encoded_and_apart(password):
    with rtsp_server({"live": LIVE_H264}, login=("admin", password)) as server:
        assert look_at(Address("rtsp", "", f"{server.url}/live", "admin", password)).size == (
            320,
            180,
        )
        for typed in {quote(password, safe=""), password.replace("%", "%25")}:
            assert first_frame(f"rtsp://admin:{typed}@{server.place}/live")


def test_field_02_a_password_shows_nowhere(tmp_path):
    with rtsp_server({"live": LIVE_H264}, login=("admin", "right")) as server:
        places = [f"{server.place}/live?password=m4rker", f"127.0.0.1:{free_port()}/m4rker"]
        cameras = [
            {"name": n, "source": f"rtsp://a.b:m4rker%23@{p}"}
            for n, p in zip("ab", places, strict=True)
        ]
        with running("--config", config := configuration(tmp_path, cameras=cameras)) as service:
            wait_for(lambda: len(service.events("camera.offline")) == 2)
            checked = fracas("check", "--config", config)
            config.write_text(config.read_text().replace("rtsp", "rtps"))
            wait_for(lambda: "neither a known kind" in service.get("/healthz").text)
            paths = ("/metrics", "/healthz", "/api/state", "/api/setup", "/api/journal")
            shown = [service.get(path).text for path in paths]
    mistyped = fracas("run", f"rtps://admin:m4rker@{server.place}/live")
    assert ("refused the login" in checked.stdout, checked.returncode) == (True, 1)
    assert "m4rker" not in "".join(
        [*shown, *service.log, *service.output, checked.stdout, checked.stderr, mistyped.stderr]
    )


def test_field_03_a_recorders_channels_try_a_wrong_password_once_between_them():
    with (
        rtsp_server({"live": LIVE_H264}, login=("admin", "right")) as server,
        relay(server.place) as front,
        ExitStack() as stack,
    ):
        urls = [f"rtsp://admin:wrong@{front.place}/live?channel={n}" for n in range(8)]
        channels = [stack.enter_context(listening(url)) for url in urls]
        wait_for(lambda: all(channel.errors for channel in channels))
        with pytest.raises(LoginRefusedError):
            look_at(parse_address(urls[0]))
        time.sleep(1)
    assert [[type(e) for e in channel.errors] for channel in channels] == [[LoginRefusedError]] * 8
    assert len(front.logins) == 1


def test_field_03_a_camera_that_hangs_up_after_each_challenge_is_not_taken_to_refuse():
    with rtsp_server({"live": LIVE_H264}, login=("admin", "right", "basic")) as server:
        with relay(server.place, hangs_up=True) as front:
            assert first_frame(f"rtsp://admin:right@{front.place}/live")
        with relay(server.place, hangs_up=True) as front, pytest.raises(LoginRefusedError):
            look_at(parse_address(f"rtsp://admin:wrong@{front.place}/live"))
        assert len(front.logins) == 1


def test_field_03_a_refused_login_is_tried_seldom_but_for_ever():
    login, tries = Login(), []
    for now in range(7200):
        for channel in range(16):
            if login.may_try(channel, now):
                tries.append(now)
                login.ended(channel, REFUSED, now)
    assert tries == [0, 15, *range(135, 7200, 600)]


def test_field_03_one_barred_channel_holds_up_no_other():
    login = Login()
    assert login.may_try("barred", 0)
    login.ended("barred", REFUSED, 0)
    assert [login.may_try(channel, 15) for channel in ("barred", "good")] == [False, True]
    login.accepted("good")
    login.ended("barred", REFUSED, 20)
    assert [login.may_try(channel, 21) for channel in ("barred", "other")] == [False, True]


def test_field_04_a_late_keyframe_is_waited_for_and_named(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(gstreamer_source, "CONNECT_SECONDS", 2)
    whole = ffmpeg(
        "-i", scene, "-t", 6, "-g", 60, "-bf", 0, "-sc_threshold", 0, tmp_path / "a.h264"
    )
    content = whole.read_bytes()
    keyframe = content.index(b"\0\0\1\x65")
    whole.write_bytes(content[:keyframe] + content[content.index(b"\0\0\1", keyframe + 3) :])
    late = ffmpeg("-i", whole, "-c", "copy", "-copyinkf", tmp_path / "late.mp4")
    launch = f'filesrc location="{late}" ! qtdemux ! rtph264pay name=pay0'
    with (
        rtsp_server({"live": launch}) as server,
        listening(f"{server.url}/live", feed := Feed()) as camera,
    ):
        wait_for(lambda: feed.awaiting_keyframe, 5)
        wait_for(lambda: camera.frames or camera.errors)
        assert camera.errors == []


@pytest.mark.parametrize(
    "fault", ["identity drop-probability=0.6", "capssetter caps=video/x-raw,framerate=0/1"]
)
def test_field_05_a_wrong_declared_rate_changes_nothing(fault):
    launch = f"{BALL.replace('15/1', '60/1')} ! {fault} ! {X264} ! rtph264pay name=pay0"
    with rtsp_server({"live": launch}) as server:
        assert [frame.tick.fresh for frame in steady_frames(f"{server.url}/live")].count(True) == 1


def test_field_06_a_camera_with_a_microphone_starts_every_time():
    sound = "audiotestsrc is-live=true ! alawenc ! rtppcmapay name=pay0"
    with rtsp_server({"live": f"{sound} {BALL} ! {X264} ! rtph264pay name=pay1"}) as server:
        assert all(first_frame(f"{server.url}/live").pixels.max() > 150 for _ in range(20))


def test_field_08_an_ended_stream_is_reconnected():
    launch = LIVE_H264.replace("is-live=true", "is-live=true num-buffers=8")
    with rtsp_server({"live": launch}) as server, listening(f"{server.url}/live") as camera:
        wait_for(lambda: sum(frame.tick.fresh for frame in camera.frames) >= 2)
    assert camera.errors


def test_field_09_a_stuck_decoder_is_left_behind_but_not_without_end(monkeypatch):
    for name in ("SILENCE_SECONDS", "_TEARDOWN_SECONDS", "MAX_BACKLOG_SECONDS"):
        monkeypatch.setattr(gstreamer_source, name, 0.3)
    monkeypatch.setattr(pulse, "STUCK_SECONDS", 0)
    freed, stuck, outcomes = Event(), Listener(), []
    stuck.decoded = freed.wait
    with rtsp_server({"live": LIVE_H264}) as server:
        for _ in range(gstreamer_source.MOST_ABANDONED):
            with pytest.raises(FracasError) as raised:
                source_for(f"{server.url}/live").play(stuck, Event())
            outcomes.append("to be restarted" in str(raised.value))
        freed.set()
        wait_for(lambda: not gstreamer_source._closing)
    assert outcomes == [False, False, False, True]


def test_field_11_a_change_of_size_starts_afresh_and_its_clip_plays(tmp_path):
    picture = np.full((576, 704, 3), (30, 90, 200), np.uint8)
    reel = write_reel(tmp_path / "reel", [(704, 576), (352, 288)], 1, lambda _: picture)
    tape = (feed := Feed()).own.record()
    with live_camera(reel, port := free_port()) as server, ExitStack() as stack:
        stack.callback(server.kill)
        with listening(f"rtsp://127.0.0.1:{port}/live", feed) as camera:
            wait_for(lambda: camera.frames)
            server.send_signal(signal.SIGUSR1)
            wait_for(lambda: len(camera.frames) > 25)
            assert feed.picture().fitted(999) == (352, 288)
    assert (camera.errors, sum(frame.tick.fresh for frame in camera.frames)) == ([], 2)
    assert all(
        np.abs(frame.pixels - picture[0, 0].astype(int)).max() < 6 for frame in camera.frames
    )
    write_clip(tape.packets, tmp_path / "clip.mp4")
    assert duration_of(tmp_path / "clip.mp4") > 2


@pytest.mark.parametrize("hours", [3, -3])
@pytest.mark.parametrize("wrong", [lambda n: n % 30 == 10, lambda n: n >= 20], ids=["one", "all"])
def test_field_12_frames_stamped_hours_off_cost_no_watching_or_evidence(wrong, hours, tmp_path):
    numbers = {}

    def restamp(stamp):
        return stamp + hours * 3600 * 90000 * wrong(numbers.setdefault(stamp, len(numbers)))

    tape = (feed := Feed()).own.record()
    with (
        rtsp_server({"live": LIVE_H264}) as server,
        relay(server.place, restamp) as front,
        listening(f"rtsp://{front.place}/live", feed) as camera,
    ):
        wait_for(lambda: len(numbers) >= 78)
    assert camera.errors == []
    assert len(camera.frames) >= 43
    assert sum(frame.tick.fresh for frame in camera.frames) <= 2
    write_clip(tape.packets, tmp_path / "clip.mp4")
    assert duration_of(tmp_path / "clip.mp4") == pytest.approx(5.2, abs=0.8)


@pytest.mark.parametrize("form", ["bgr24", "yuv420p"])
def test_field_13_padded_rows_do_not_shear_the_picture(form, tmp_path):
    half = "color=black:854x480:d=0.4,drawbox=w=427:h=480:t=fill:c=white"
    video = ffmpeg(
        "-f", "lavfi", "-i", half, "-c:v", "rawvideo", "-pix_fmt", form, tmp_path / "a.avi"
    )
    if form == "yuv420p":
        video = ffmpeg("-i", video, tmp_path / "a.mp4")
    source_for(str(video)).play(played := Listener(), Event())
    for frame in (played.frames[0], next(read_frames(video, View((64, 64)), 10))):
        assert frame.pixels[:, :31].min() > 230 and frame.pixels[:, 33:].max() < 25


def test_field_16_a_picture_that_was_frozen_from_the_start_is_noticed(scene, tmp_path):
    def verdicts(noise):
        still = f"trim=end_frame=1,scale=160:90,tpad=stop_mode=clone:stop_duration=340{noise}"
        options = ["-r", 5, "-g", 10, "-preset", "ultrafast", "-crf", 30]
        video = ffmpeg("-i", scene, "-vf", f"fps=5,{still}", *options, tmp_path / "still.mp4")
        watcher = health.PictureHealth()
        return [watcher.see(f.pixels) for f in read_frames(video, View(health.SIZE, False), 1)]

    assert verdicts("")[-20:] == ["frozen"] * 20
    assert set(verdicts(",noise=alls=3:allf=t")) == {None}


def test_field_26_a_full_usb_bus_is_not_called_a_full_disk():
    from gi.repository import GLib

    kind = Gst.ResourceError
    error = GLib.Error.new_literal(kind.quark(), "Failed to allocate required memory.", kind.FAILED)
    posted = Gst.Message.new_error(None, error, "failed with error 28 (No space left on device)")
    assert "USB bus is full" in str(
        failures.explain(parse_address("/dev/video1"), *posted.parse_error())
    )


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(113, ""), "no route"),
        (TimeoutError(), "no route"),
        (socket.gaierror(), "name is unknown"),
    ],
)
def test_an_unreachable_camera_is_explained(error, words, monkeypatch):
    def connect(*_):
        raise error

    monkeypatch.setattr("socket.create_connection", connect)
    assert words in str(knock.unreachable(parse_address("rtsp://camera.test/live")))


def test_a_codec_without_a_decoder_is_named():
    unknown = "! capssetter name=pay0 caps=application/x-rtp,encoding-name=SVAC"
    launch = LIVE_H264.replace("name=pay0", unknown)
    with rtsp_server({"live": launch}) as server, pytest.raises(FracasError, match="no decoder"):
        look_at(parse_address(f"{server.url}/live"))
