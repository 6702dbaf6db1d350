"""What a Jetson does to a model: an old parser, FP16, and a scaler that does not average."""

from dataclasses import replace
from itertools import cycle, islice

import av
import cv2
import numpy as np
import onnx
import pytest

from fracas.errors import WrongAnswerError
from fracas.inference.backend_name import BackendName
from fracas.inference.backends.onnx_runtime import OnnxRuntimeBackend
from fracas.inference.model import load_model
from fracas.inference.scorer import Scorer
from fracas.inference.selection import open_backend
from fracas.video.files import read_frames
from fracas.video.picture import resize
from fracas.video.sampling import Frame, Sampler, Tick
from rigs.half import in_half_precision, with_overflow
from rigs.parser_8_2 import faults_in
from rigs.product import ROOT, SHIPPED

GRAPHS = [*ROOT.glob("runtime/fracas/models/*.onnx"), *ROOT.glob("benchmarks/graphs/*.onnx")]


@pytest.mark.parametrize("path", GRAPHS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_shipped_graph_suits_the_8_2_parser(path):
    assert list(faults_in(path.read_bytes())) == []


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("y = HardSwish(x)", "unsupported"),
        ("b = Cast<to=9>(x) y = Cast<to=1>(b)", "casts to"),
        ("b = Less(x, x) c = Add(b, b) y = Cast<to=1>(c)", "computes on BOOL"),
        ("y = Conv(x, x)", "needs constants"),
        ("y = MaxPool<kernel_shape=[1,1], dilations=[2,2]>(x)", "attributes"),
    ],
)
def test_the_parser_check_can_fail(body, fault):
    head = '<ir_version: 7, opset_import: ["": 13]> g (float[1,1,1,1] x) => (float[1,1,1,1] y)'
    graph = onnx.parser.parse_model(f"{head} {{ {body} }}").SerializeToString()
    assert fault in " ".join(faults_in(graph))


def scores_for(model, frames):
    scorer = Scorer(model.info, OnnxRuntimeBackend(model.graph, "cpu").new_state())
    return np.array([score.value for frame in frames for score in scorer.score(frame)])


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "motion")) for name in SHIPPED]
)
def test_decisions_survive_fp16_over_a_long_run(name, scene):
    """Past 2,048 steps, where adding 1 to an FP16 count stops changing it."""
    model = load_model(name)
    pictures = [frame.pixels for frame in read_frames(scene, model.info.view, model.info.rate)]
    frames = [
        Frame(Tick(i / 10, min(i, 1)), rgb) for i, rgb in enumerate(islice(cycle(pictures), 2300))
    ]
    rounded = scores_for(replace(model, graph=in_half_precision(model.graph)), frames)
    # Once the window has passed, the exact scores repeat with the scene.
    lap = len(pictures)
    exact = np.resize(scores_for(model, frames[: 2 * lap])[lap:], len(frames) - lap)
    assert 0 < np.abs(rounded[lap:] - exact).max() < 0.02
    assert (np.diff(rounded >= model.info.threshold).sum() + 1) // 2 >= len(frames) // lap


def test_a_graph_that_overflows_fails_in_fp16():
    model = load_model("spike")
    overflowing = replace(model, graph=with_overflow(model.graph))
    open_backend(overflowing, BackendName.CPU)
    with pytest.raises(WrongAnswerError):
        open_backend(replace(model, graph=in_half_precision(overflowing.graph)), BackendName.CPU)


def through_both_scalers(video, info, random):
    """At 1080p with texture and noise on each pixel: area-averaged, and as nvvidconv shrinks it."""
    texture = random.normal(0, 12, (1080, 1920)).astype(np.float32)
    noise = random.normal(0, 6, (1180, 1920)).astype(np.float32)
    sampler, twice = Sampler(info.rate), tuple(2 * side for side in info.size)
    with av.open(str(video)) as file:
        for decoded in file.decode(video=0):
            if tick := sampler.offer(decoded.time, (1920, 1080)):
                grain = (texture + noise[random.integers(100) :][:1080]).astype(np.int8)
                full = cv2.resize(decoded.to_ndarray(format="rgb24"), (1920, 1080))
                full = cv2.add(full, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
                full = full if info.view.colour else cv2.cvtColor(full, cv2.COLOR_RGB2GRAY)
                bilinear = resize(
                    cv2.resize(full, twice, interpolation=cv2.INTER_LINEAR), info.size
                )
                yield Frame(tick, resize(full, info.size)), Frame(tick, bilinear)


SEES_TEXTURE = pytest.mark.xfail(reason="spike's edge filters see the aliasing; see docs/models.md")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[SEES_TEXTURE] * (name == "spike")) for name in SHIPPED]
)
def test_decisions_survive_the_jetsons_scaler(name, scene):
    model = load_model(name)
    pairs = through_both_scalers(scene, model.info, np.random.default_rng(0))
    averaged, bilinear = (scores_for(model, frames) for frames in zip(*pairs, strict=True))
    assert np.mean((averaged >= model.info.threshold) == (bilinear >= model.info.threshold)) >= 0.95
    assert bilinear[:40].max() < min(model.info.threshold, bilinear[75:100].min())


@pytest.mark.slow
def test_decisions_on_real_footage_survive_the_jetsons_scaler(footage):
    model, random, decisions = load_model("default"), np.random.default_rng(0), []
    for video in sorted((footage / "surv-fight/train").rglob("*.mp4"))[::9]:
        sides = zip(*through_both_scalers(video, model.info, random), strict=True)
        decisions.append([scores_for(model, side).max() >= model.info.threshold for side in sides])
    assert [True, True] in decisions
    assert [False, False] in decisions
    assert np.mean([averaged == bilinear for averaged, bilinear in decisions]) >= 0.95
