"""PyAV for `scan` and GStreamer for `run` must give the model the same frames."""

from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from fracas.config.shapes import to_quarter_turns
from fracas.video.address import parse_address
from fracas.video.feed import Feed
from fracas.video.files import read_frames
from fracas.video.gstreamer_source import GStreamerSource
from fracas.video.view import View
from rigs.product import ffmpeg

VIEW = View((224, 224))
BT709 = ["-vf", "scale=out_color_matrix=bt709", "-colorspace", "bt709"]
BT709 += ["-color_primaries", "bt709", "-color_trc", "bt709"]


class Collector(list):
    def decoded(self):
        pass

    def sampled(self, frame, _arrived):
        self.append(frame)


def difference(frames, others):
    assert [frame.tick.steps for frame in frames] == [frame.tick.steps for frame in others]
    return max(
        np.abs(a.pixels.astype(int) - b.pixels).mean() for a, b in zip(frames, others, strict=True)
    )


@pytest.mark.parametrize(
    ("name", "options", "allowed"),
    [
        ("plain.mp4", [], 0),
        ("h265.mkv", ["-c:v", "libx265", "-x265-params", "log-level=0"], 0),
        ("padded-rows.mp4", ["-vf", "scale=854:482"], 0),
        ("untagged-hd.ts", ["-vf", "scale=1280:720:out_color_matrix=bt709"], 0),
        ("bt709.mp4", BT709, 0),
        ("xvid.avi", ["-c:v", "mpeg4", "-q:v", "2", "-bf", "2"], 0.5),
        ("b-frames.avi", ["-c:v", "libx264"], 0),
        ("full-range.mp4", ["-pix_fmt", "yuvj420p"], 0),
        ("mjpeg.avi", ["-c:v", "mjpeg", "-q:v", "2", "-pix_fmt", "yuvj422p"], 0.5),
        ("10-bit.mp4", ["-pix_fmt", "yuv420p10le"], 1.5),
        ("with sound 100%.mp4", ["-f", "lavfi", "-i", "sine", "-shortest"], 0),
    ],
)
def test_both_decoders_agree(name, options, allowed, short_scene, tmp_path):
    video = ffmpeg("-i", short_scene, *options, "-t", 1, tmp_path / name)
    scanned, played = list(read_frames(video, VIEW, 10)), Collector()
    GStreamerSource(parse_address(str(video)), VIEW, 10).play(played, Event())
    assert difference(scanned, played) <= allowed
    assert difference(scanned, list(read_frames(short_scene, VIEW, 10))[: len(scanned)]) < 3


@pytest.mark.parametrize("name", ["a.flv", "a.mpg"])
def test_formats_that_declare_their_streams_late_are_read(name, short_scene, tmp_path):
    video = ffmpeg("-i", short_scene, "-t", 1, "-r", 25, tmp_path / name)
    assert len(list(read_frames(video, VIEW, 10))) in (10, 11)


def test_both_decoders_set_a_phones_video_upright(short_scene, tmp_path):
    sideways = ffmpeg("-i", short_scene, "-t", 1, "-vf", "transpose=clock", tmp_path / "side.mp4")
    video = ffmpeg("-i", sideways, "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "tag.mp4")
    scanned, played = list(read_frames(video, VIEW, 10)), Collector()
    GStreamerSource(parse_address(str(video)), VIEW, 10).play(played, Event())
    assert difference(scanned, played) == 0
    assert difference(scanned, list(read_frames(short_scene, VIEW, 10))[: len(scanned)]) < 3


@pytest.mark.parametrize(
    ("mounting", "degrees"), [("transpose=cclock", 90), ("hflip,vflip", 180), ("transpose=1", 270)]
)
def test_rotate_applies_to_frames_snapshots_and_clips(mounting, degrees, short_scene, tmp_path):
    video = ffmpeg("-i", short_scene, "-t", 0.4, "-vf", mounting, tmp_path / "mounted.mp4")
    upright_view = replace(VIEW, region=(0.1, 0.2, 0.7, 1), masks=(((0, 0), (0.5, 0), (0, 1)),))
    view = replace(upright_view, quarter_turns=to_quarter_turns(degrees))
    feed, played, snapshots = Feed(), Collector(), []
    feed.show = lambda get_picture: get_picture and snapshots.append(get_picture(True))
    recordings = feed.own.record(), feed.main.record()
    address = parse_address(str(video))
    GStreamerSource(address, view, 10, feed).play(played, Event())
    main_source = GStreamerSource(address, None, 10, feed, main_rotation=view.quarter_turns)
    main_source.play(Collector(), Event())

    expected = list(read_frames(short_scene, upright_view, 10, end=0.4))[: len(played)]
    assert difference(list(read_frames(video, view, 10)), played) == 0
    assert difference(played, expected) < 3
    assert np.abs(upright_view.of(snapshots[0]).astype(int) - expected[0].pixels).mean() < 3
    for recording in recordings:
        assert recording.packets[0].format.quarter_turns == view.quarter_turns
