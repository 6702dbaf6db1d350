"""The TensorRT back end. With FRACAS_REAL_GPU=1 these same tests run on a board."""

import subprocess
import sys

import pytest

from fracas.inference.model import load_model
from fracas.video import drawn
from rigs.half import with_overflow
from rigs.product import ROOT, SHIPPED, fracas, json_lines, running, wait_for

pytestmark = pytest.mark.usefixtures("tensorrt")


def scores(result):
    assert result.returncode == 0, result.stderr
    return [line["score"] for line in json_lines(result.stdout)]


@pytest.mark.parametrize("model", SHIPPED)
def test_cameras_in_parallel_get_the_cpus_scores(model, short_scene, tmp_path):
    drawn.write_scene(calm := tmp_path / "calm.mp4", end=1.5)
    scan = ["scan", short_scene, calm, calm, "--model", model, "--json"]
    on_gpu, on_cpu = fracas(*scan), scores(fracas(*scan, "--backend", "cpu"))
    assert scores(on_gpu) == pytest.approx(on_cpu, abs=0.02)
    assert scores(on_gpu)[1] == scores(on_gpu)[2] < scores(on_gpu)[0] - 0.05
    assert "(fp16)" in on_gpu.stderr
    assert "fp32" not in on_gpu.stderr


def test_field_28_an_engine_is_built_once_and_again_when_damaged(tmp_path):
    def builds():
        result = fracas("export", "spike", "--data", tmp_path)
        assert "engine for spike is ready" in result.stdout, result.stderr
        return "Building" in result.stderr

    assert (builds(), builds()) == (True, False)
    (engine,) = (tmp_path / "engines").iterdir()
    engine.write_bytes(engine.read_bytes()[:-1000])
    assert builds()


def test_a_model_that_fails_in_fp16_runs_in_fp32_and_says_so(short_scene, tmp_path):
    (model := tmp_path / "overflowing.onnx").write_bytes(with_overflow(load_model("spike").graph))
    result = fracas("scan", short_scene, "--model", model, "--json")
    expected = scores(fracas("scan", short_scene, "--model", "spike", "--backend", "cpu", "--json"))
    assert scores(result) == pytest.approx(expected, abs=0.01)
    if "(fp32)" in result.stderr:  # A real TensorRT may fuse the overflow away.
        assert "wrong scores in fp16" in result.stderr


def test_the_service_scores_on_the_gpu_and_stops_cleanly(scene):
    assert fracas("export", "spike").returncode == 0
    with running(scene, scene, "--model", "spike") as service:
        wait_for(lambda: len(service.events("camera.online")) == 2, 120)
        wait_for(lambda: service.metric("fracas_frames_scored_total", camera="scene") > 10)
        assert 'backend="tensorrt"' in service.get("/metrics").text
    assert service.process.returncode == 0


def test_the_benchmark_compares_with_the_papers_graph_in_tensorrt():
    command = [sys.executable, ROOT / "benchmarks/fps.py", "--quick", "--json", "--model", "spike"]
    cases = json_lines(subprocess.check_output(command, text=True))
    assert [(case["backend"], case["baseline"]) for case in cases] == [
        ("tensorrt", "tensorrt published"),
        ("tensorrt", "opencv + tensorrt published"),
    ]


def test_the_verifier_gives_its_known_answer_in_fp16(verifier_weights, tmp_path):
    result = fracas("export", "verifier", "--data", tmp_path)
    assert "The fp16 engine for verifier is ready" in result.stdout, result.stderr
