"""From real pipelines to clips that a browser can play."""

import time
from contextlib import nullcontext
from threading import Event
from unittest.mock import Mock

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracas.evidence import clips
from fracas.evidence.clips import write_clip
from fracas.video import feed
from fracas.video.address import parse_address
from fracas.video.feed import Feed, Format, Packet, Reel
from fracas.video.gstreamer_source import GStreamerSource
from fracas.video.view import View
from rigs.cameras import recording, rtsp_server
from rigs.product import configuration, ffmpeg, running, wait_for


def pictures_in(path):
    content = path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(str(path)) as file:
        stream = file.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")
        return [(frame.time, frame.to_ndarray(format="gray")) for frame in file.decode(stream)]


@pytest.mark.parametrize(
    ("name", "options", "reel"),
    [
        ("copied.mp4", ["-bf", 2], "own"),
        ("copied.ts", ["-c:v", "libx264"], "own"),
        ("444.mp4", ["-pix_fmt", "yuv444p"], "own"),
        ("265.mp4", ["-c:v", "libx265", "-x265-params", "log-level=none", "-tag:v", "hev1"], "own"),
        ("jpeg.avi", ["-c:v", "mjpeg", "-q:v", 3], "own"),
        ("other.avi", ["-c:v", "mpeg4", "-q:v", 3], "stills"),
    ],
)
def test_field_20_any_codec_gives_plain_h264(name, options, reel, short_scene, tmp_path):
    video = ffmpeg(
        "-i", short_scene, "-t", 1.5, "-s", "320x180", "-g", 8, *options, tmp_path / name
    )
    tape = getattr(fed := Feed(), reel).record()
    GStreamerSource(parse_address(str(video)), View((64, 64)), 10, fed).play(Mock(), Event())
    write_clip(tape.packets, clip := tmp_path / "clip.mp4")
    times, pictures = zip(*pictures_in(clip), strict=True)
    with av.open(str(video)) as file:
        first = next(file.decode(video=0)).to_ndarray(format="gray")
    assert np.abs(first.astype(int) - pictures[0]).mean() <= (0 if "copied" in name else 3)
    assert times[-1] - times[0] == pytest.approx(1.45, abs=0.4 if reel == "stills" else 0.1)
    assert (np.diff(times) > 0).all()
    later = next(i for i, packet in enumerate(tape.packets) if i and packet.keyframe)
    write_clip(tape.packets[later:], clip)
    assert len(pictures_in(clip)) >= len(tape.packets) - later - 3


def test_a_full_disk_is_not_taken_for_video_that_needs_encoding(short_scene, monkeypatch):
    tape = (fed := Feed()).own.record()
    source = GStreamerSource(parse_address(str(short_scene)), View((64, 64)), 10, fed)
    source.play(Mock(), Event())
    monkeypatch.setattr(clips, "writing", Mock(return_value=nullcontext("/dev/full")))
    with pytest.raises(OSError, match="No space left"):
        write_clip(tape.packets, None)
    assert clips.writing.call_count == 1


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0.1, 1, 9]), st.sampled_from([1, 4]))))
def test_a_reel_starts_on_a_keyframe_and_stays_bounded(steps):
    reel, now, sizes = Reel(), time.monotonic(), {1: b"a", 4: bytes(feed.KEPT_BYTES // 4)}
    for keyframe, wait, size in steps:
        reel.add(Packet(now := now + wait, sizes[size], keyframe, Format("h264")))
        reel.stop(tape := reel.record())
        assert tape.size <= feed.KEPT_BYTES
        assert all(
            p.keyframe and now - p.time <= feed.LONGEST_RUN_UP_SECONDS for p in tape.packets[:1]
        )
        assert tape.packets or not keyframe


def test_a_clip_spans_the_fight_and_comes_from_the_main_stream(scene, tmp_path):
    slow_start = ["-vf", "tpad=start_duration=4:start_mode=clone", "-g", 15, "-preset", "ultrafast"]
    main = ffmpeg("-i", scene, *slow_start, tmp_path / "main.mp4")
    sub = ffmpeg("-i", main, "-s", "480x270", "-preset", "ultrafast", tmp_path / "sub.mp4")
    with rtsp_server({"main": recording(main), "sub": recording(sub)}) as server:
        camera = {
            "name": "door",
            "source": f"{server.url}/sub",
            "main_source": f"{server.url}/main",
        }
        with running("--config", configuration(tmp_path, cameras=[camera])) as service:
            (started,) = wait_for(lambda: service.events("incident.started"))
            path = f"/api/incidents/{started['data']['id']}"
            wait_for(lambda: service.get(path).json()["clip"] == "ready")
            record = service.get(path).json()
            (clip := tmp_path / "clip.mp4").write_bytes(service.get(f"{path}/clip.mp4").content)
    pictures = pictures_in(clip)
    assert pictures[0][1].shape == (360, 640)
    assert 6 <= record["clip_offset"] <= 9
    assert pictures[-1][0] >= record["clip_offset"] + record["seconds"] + 4.9
    assert max(score for _, score in record["curve"]) == pytest.approx(record["score"], abs=0.05)
