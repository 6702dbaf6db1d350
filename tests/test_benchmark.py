"""That the benchmark compares like with like. Its timings are never asserted."""

import re
import subprocess
import sys

import pytest

import baselines
import comparison
from fracas.inference.model import load_model
from results import Case
from rigs.networks import random_steps
from rigs.product import FROM_PAPERS, ROOT, json_lines
from timing import Timing


@pytest.mark.parametrize("name", FROM_PAPERS)
def test_every_baseline_runs_the_shipped_weights(name):
    info = load_model(name).info
    steps = [baselines.at_full_size(inputs) for inputs in random_steps(info, info.window)]
    pytorch, *others = baselines.stock_runtimes(name)
    expected = pytorch.score(pytorch.arrange(steps))
    assert {"onnxruntime", "openvino"} <= {stock.name.split()[0] for stock in others}
    for stock in others:
        tolerance = 2e-3 if stock.precision == "fp32" else 0.05
        assert stock.score(stock.arrange(steps)) == pytest.approx(expected, abs=tolerance)


def test_the_ratio_is_against_the_fastest_baseline():
    command = [
        sys.executable,
        ROOT / "benchmarks/fps.py",
        "--quick",
        "--json",
        "--model",
        "mdcn-rgb",
    ]
    model, pipeline = json_lines(subprocess.check_output(command, text=True))
    assert (model["case"], pipeline["case"]) == ("mdcn-rgb/model", "mdcn-rgb/pipeline")
    for case in (model, pipeline):
        assert case["baseline_fps"] == max(timing["fps"] for timing in case["baselines"])
        assert case["ratio"] == pytest.approx(case["fps"] / case["baseline_fps"], abs=0.01)
    assert pipeline["memory_mb"][pipeline["backend"]] > 20


def test_saved_results_are_compared_and_mismatches_flagged(tmp_path, capsys):
    for label, fps, precision in (("desk", 800, "fp32"), ("nano [b]", 90, "fp16")):
        ours, theirs = Timing("x", precision, 32, fps, 1, 1), Timing("y", precision, 32, 45, 1, 1)
        case = Case("spike/model", [ours], [theirs], {}, "abc", {})
        comparison.save(tmp_path / f"{label}.json", [case], quick=False)
    comparison.show(
        [comparison.load(p) for p in sorted(tmp_path.glob("*.json"))], tmp_path / "c.png"
    )
    shown = capsys.readouterr().out
    assert "90 (2.00x) fp16" in shown
    assert re.findall("Mismatch.*", shown) == [
        "Mismatch in precision for spike: desk fp32, nano [b] fp16"
    ]
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
