"""State, starts and back ends, with the shipped models."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, cycle, islice

import numpy as np
import onnx
import onnxruntime
import pytest

from fracas.errors import MissingPartError, ModelError
from fracas.inference.backend_name import BackendName
from fracas.inference.backends import onnx_runtime
from fracas.inference.known_answer import sequence
from fracas.inference.model import load_model
from fracas.inference.scorer import Scorer
from fracas.inference.selection import installed_backends, open_backend
from fracas.video.files import read_frames
from fracas.video.sampling import Frame, Tick
from rigs.product import SHIPPED, fracas


def values(scorer, pictures):
    frames = (Frame(Tick(i / 10, min(i, 1)), rgb) for i, rgb in enumerate(pictures))
    return [score.value for frame in frames for score in scorer.score(frame)]


def pictures_in(video, info):
    return [frame.pixels for frame in read_frames(video, info.view, info.rate)]


@pytest.mark.parametrize("backend", installed_backends())
@pytest.mark.parametrize("name", SHIPPED)
def test_two_cameras_share_no_state(name, backend, scene):
    model = load_model(name)
    opened, pictures = open_backend(model, backend), pictures_in(scene, model.info)
    videos = [pictures[:40], pictures[50:90]]
    scorers = [Scorer(model.info, opened.new_state()) for _ in videos]
    # One scorer does both in turn, which also shows that a fresh start forgets everything.
    alone = [values(scorers[0], video) for video in videos]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(values, scorers, videos))
    opened.close()
    assert together == alone
    assert alone[1][-1] > alone[0][-1] + 0.1


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        pytest.param("mdcn", 1e-5, marks=pytest.mark.slow),
        pytest.param("mdcn-rgb", 1e-5, marks=pytest.mark.slow),
        ("motion", 1e-5),
        pytest.param("spike", 0.03, marks=pytest.mark.slow),
    ],
)
def test_scores_after_a_long_run_match_a_cold_start(name, tolerance, scene):
    """A neuron that fires steadily keeps its phase for ever, so spike's match is not exact."""
    model = load_model(name)
    info, backend = model.info, open_backend(model, BackendName.CPU)
    pictures = pictures_in(scene, info)
    cold = values(Scorer(info, backend.new_state()), pictures)
    before = islice(cycle([255 - picture for picture in pictures[::-1]]), 3000)
    seasoned = values(Scorer(info, backend.new_state()), chain(before, pictures))[3000:]
    passed = info.memory
    assert seasoned[passed:] == pytest.approx(cold[passed:], abs=tolerance)
    assert seasoned[:passed] != pytest.approx(cold[:passed], abs=tolerance)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_start_is_no_fight_even_on_a_picture_of_one(name, scene):
    model = load_model(name)
    scorer = Scorer(model.info, open_backend(model, BackendName.CPU).new_state())
    frozen = pictures_in(scene, model.info)[70]
    for picture in (frozen, np.zeros_like(frozen), np.full_like(frozen, 255)):
        assert max(values(scorer, [picture] * 5)) < model.info.threshold


@pytest.mark.parametrize("name", SHIPPED)
def test_the_known_answer_can_tell(name):
    info = load_model(name).info
    answer = info.known_answer
    assert len(answer.scores) > info.window
    assert 0.02 < min(answer.scores) < max(answer.scores) < 0.98
    assert np.ptp(answer.scores) > 2 * answer.tolerance


def test_a_graph_with_a_wrong_weight_is_refused():
    model = load_model("mdcn-rgb")
    graph = onnx.load_from_string(model.graph)
    largest = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    largest.raw_data = (-np.frombuffer(largest.raw_data, "f")).tobytes()
    with pytest.raises(ModelError, match="wrong scores"):
        open_backend(replace(model, graph=graph.SerializeToString()), BackendName.CPU)


def test_the_end_of_a_file_is_scored():
    model = load_model("mdcn-rgb")
    scorer = Scorer(model.info, open_backend(model, BackendName.CPU).new_state())
    values(scorer, np.zeros((20, 224, 224, 3), np.uint8))
    assert [score.time for score in scorer.flush()] == pytest.approx(np.arange(14, 20) / 10)


def test_the_map_shows_where_the_fight_is(scene):
    model = load_model("default")
    scorer, heat = Scorer(model.info, open_backend(model, BackendName.CPU).new_state()), 0
    for frame in read_frames(scene, model.info.view, model.info.rate):
        rgb = np.roll(frame.pixels, -frame.pixels.shape[1] // 3, axis=1)
        if 5 < frame.tick.time < 9:
            heat += scorer.score(Frame(frame.tick, rgb))[-1].where.sum(0)
    assert np.argmax(heat) < len(heat) / 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph: graph[: len(graph) // 2], "is damaged"),
        (lambda graph: b"", "is damaged"),
        (lambda graph: graph.replace(b'"format":1', b'"format":9'), "from a newer release"),
    ],
)
def test_a_bad_model_file_is_refused_by_name(damage, message, tmp_path):
    """On the images' pins, after the decoder tests, this also guards the unwinder in gst.py."""
    (path := tmp_path / "mine.onnx").write_bytes(damage(load_model("spike").graph))
    with pytest.raises(ModelError, match=rf"mine\.onnx.*{message}"):
        load_model(str(path))


@pytest.mark.skipif(onnx_runtime.has_cuda(), reason="CUDA is installed")
def test_a_missing_back_end_is_an_error(short_scene):
    result = fracas("scan", short_scene, "--backend", "cuda")
    assert (result.returncode, result.stdout) == (1, "")
    assert "onnxruntime-gpu" in result.stderr


@pytest.mark.skipif(onnx_runtime.has_cuda(), reason="CUDA is installed")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_that_is_listed_but_does_not_start_is_an_error(monkeypatch):
    listed = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: listed)
    with pytest.raises(MissingPartError, match="could not start CUDA"):
        open_backend(load_model("spike"), BackendName.CUDA)


def test_the_known_answers_sequence_never_changes():
    last = list(sequence(["rgb", "flow", "flow_grey"], (32, 24), steps=5, strength=0.4))[-1]
    assert [float(array[0, -1, 3, 5]) for array in last.values()] == pytest.approx(
        [0.13627, -0.35265, -0.25826], abs=1e-5
    )
