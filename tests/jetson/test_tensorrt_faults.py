"""Faults that only the stand-ins can be made to have."""

import subprocess
import sys

import httpx
import numpy as np
import onnx
import pytest

from broker import free_port
from fracas.inference.model import load_model
from rigs.half import with_overflow
from rigs.product import fracas, running, wait_for

pytestmark = pytest.mark.usefixtures("stand_in")


def test_field_27_the_service_says_building_until_the_engine_is_ready(scene, tmp_path, monkeypatch):
    (slow := tmp_path / "still building").touch()
    monkeypatch.setenv("STAND_IN_BUILDS_WHILE", str(slow))
    place = f"127.0.0.1:{free_port()}"
    with running(scene, "--model", "spike", "--listen", place) as service:
        wait_for(lambda: "Building" in "".join(service.log))
        health, life = (
            httpx.get(f"http://{place}/{p}", trust_env=False) for p in ("healthz", "livez")
        )
        assert (health.status_code, health.json()["status"], life.status_code) == (
            503,
            "building",
            200,
        )
        slow.unlink()
        wait_for(lambda: service.get("/healthz").json()["status"] == "ok")


def test_field_28_engines_are_kept_by_model_version_and_gpu(tmp_path, monkeypatch):
    def export(model="spike"):
        assert "Building" in fracas("export", model, "--data", tmp_path).stderr

    export()
    export("mdcn-rgb")
    monkeypatch.setenv("STAND_IN_GPU", "Orin")
    export()
    monkeypatch.setenv("STAND_IN_TENSORRT", "10.3.0")
    export()
    assert len(list((tmp_path / "engines").iterdir())) == 4


def test_an_overflow_in_fp16_leads_to_fp32(tmp_path):
    (model := tmp_path / "overflowing.onnx").write_bytes(with_overflow(load_model("spike").graph))
    result = fracas("export", model)
    assert "wrong scores in fp16" in result.stderr
    assert "The fp32 engine" in result.stdout


def test_an_engine_that_is_wrong_in_both_precisions_never_watches(short_scene, tmp_path):
    graph = onnx.load_from_string(load_model("mdcn-rgb").graph)
    largest = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    largest.raw_data = (-np.frombuffer(largest.raw_data, "f")).tobytes()
    onnx.save(graph, model := tmp_path / "wrong.onnx")
    result = fracas("run", short_scene, "--model", model, "--listen", "127.0.0.1:0")
    assert (result.returncode, result.stdout) == (1, "")
    assert "back end gives wrong scores" in result.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [("no device", "CUDA failed: cuInit"), ("no memory", "add swap"), ("dies", "refused a step")],
)
def test_a_gpu_that_fails_ends_the_service_with_the_cause(fault, message, scene, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    result = fracas("run", scene, "--model", "spike", "--listen", "127.0.0.1:0")
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("misuse", "rule"),
    [
        ("pass", "left on a stack"),
        ("m = [c.mem_alloc(4)]; t = Thread(target=m.clear); t.start(); t.join()", "freed outside"),
        ("t = Thread(target=c.Stream); t.start(); t.join()", "without a context"),
        ("c.memcpy_htod_async(c.mem_alloc(8), numpy.ones(1), c.Stream())", "not pinned"),
    ],
)
def test_the_stand_in_catches_misuse(misuse, rule):
    imports = "import numpy, pycuda.driver as c; from threading import Thread"
    code = f"{imports}; c.init(); c.Device(0).retain_primary_context().push(); {misuse}"
    assert (
        rule in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
