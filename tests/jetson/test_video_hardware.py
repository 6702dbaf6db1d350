"""The hardware scaler, decoder and CUDA provider, as fakes that have their documented limits."""

from threading import Event
from unittest.mock import Mock

import pytest

from fracas.inference.backends import onnx_runtime
from fracas.video import elements, hardware
from fracas.video.address import parse_address
from fracas.video.feed import Feed
from fracas.video.gst import Gst, element
from fracas.video.gstreamer_source import GStreamerSource
from fracas.video.probe import look_at
from fracas.video.view import View
from rigs.listening import Listener
from rigs.product import ffmpeg

VIC_MAX_SCALE = 16


@pytest.fixture
def fake_nvvidconv(monkeypatch):
    """A scaler that passes no frame which it would have to scale by more than the VIC can."""

    def get_size(pad):
        caps = pad.get_current_caps()
        return [caps.get_structure(0).get_int(side)[1] for side in ("width", "height")]

    def enforce_limit(pad, _info):
        sizes = zip(get_size(pad.get_parent().get_static_pad("sink")), get_size(pad), strict=True)
        within_limit = all(max(sides) <= VIC_MAX_SCALE * min(sides) for sides in sizes)
        return Gst.PadProbeReturn.OK if within_limit else Gst.PadProbeReturn.DROP

    def create_element(kind, **properties):
        assert (kind, properties) == ("nvvidconv", {"interpolation_method": 1})
        scaler = element("videoscale", add_borders=False)
        scaler.get_static_pad("src").add_probe(Gst.PadProbeType.BUFFER, enforce_limit)
        return scaler

    monkeypatch.setattr(hardware, "element", create_element)
    monkeypatch.setattr(elements, "GPU_MEMORY", "video/x-raw")


def write_video(path, size, seconds):
    source = f"color=gray:s={size[0]}x{size[1]}:r=10:d={seconds}"
    return ffmpeg("-f", "lavfi", "-i", source, "-preset", "ultrafast", path)


@pytest.mark.usefixtures("fake_nvvidconv")
def test_a_preview_has_the_decoders_size(tmp_path):
    video = write_video(tmp_path / "camera.mp4", (1280, 720), 0.5)
    assert look_at(parse_address(str(video))).size == (1280, 720)


@pytest.mark.usefixtures("fake_nvvidconv")
@pytest.mark.parametrize(
    ("sizes", "view", "expected_sizes"),
    [
        ([(1280, 960), (720, 1280)], View((320, 192)), [(640, 480), (640, 1138)]),
        ([(352, 288)], View((320, 192)), [(352, 288)]),
        ([(720, 1280)], View((320, 192), quarter_turns=1), [(684, 384)]),
        ([(2560, 1440)], View((32, 32)), [(160, 90)]),
    ],
    ids=["size changes", "no upscaling", "rotated", "scaler's limit"],
)
def test_snapshots_keep_the_cameras_aspect_ratio(sizes, view, expected_sizes, tmp_path):
    parts = [write_video(tmp_path / "part.h264", size, 0.2).read_bytes() for size in sizes]
    (video := tmp_path / "camera.h264").write_bytes(b"".join(parts))
    feed, snapshot_sizes = Feed(recorded=False), []
    feed.show = lambda get: get and snapshot_sizes.append(get(True).fitted(9999))
    GStreamerSource(parse_address(str(video)), view, 10, feed).play(Listener(), Event())
    assert list(dict.fromkeys(snapshot_sizes)) == expected_sizes


def test_the_hardware_decoder_gets_a_keyframe_first(monkeypatch):
    monkeypatch.setattr(hardware, "DECODER_NAME", "identity")
    pipeline = Gst.parse_launch("appsrc name=source ! identity name=decoder ! appsink name=sink")
    source, decoder, sink = map(pipeline.get_by_name, ("source", "decoder", "sink"))
    elements._tune(decoder)
    pipeline.set_state(Gst.State.PLAYING)
    for content in (b"delta 1", b"delta 2", b"keyframe", b"delta 3"):
        buffer = Gst.Buffer.new_wrapped(content)
        if content.startswith(b"delta"):
            buffer.set_flags(Gst.BufferFlags.DELTA_UNIT)
        source.emit("push-buffer", buffer)
    buffers = [sink.emit("try-pull-sample", 5 * Gst.SECOND).get_buffer() for _ in range(2)]
    pipeline.set_state(Gst.State.NULL)
    assert [b.extract_dup(0, b.get_size()) for b in buffers] == [b"keyframe", b"delta 3"]


def test_cuda_is_asked_for_true_fp32(monkeypatch):
    create_session = Mock()
    create_session.return_value.get_providers.return_value = ["CUDAExecutionProvider"]
    monkeypatch.setattr(onnx_runtime, "has_cuda", lambda: True)
    monkeypatch.setattr(onnx_runtime.onnxruntime, "InferenceSession", create_session)
    onnx_runtime.open_session(b"", "cuda")
    assert create_session.call_args.args[2] == [("CUDAExecutionProvider", {"use_tf32": "0"})]
