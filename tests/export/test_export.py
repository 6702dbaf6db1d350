import numpy as np
import onnx
import pytest

from fracas.errors import ModelError
from fracas.inference.backend_name import BackendName
from fracas.inference.model import load_model
from fracas.inference.selection import open_backend
from fracas_export import reference
from fracas_export.checkpoint import load_checkpoint
from fracas_export.exporter import export_model
from fracas_export.lowering import mdcn_step
from rigs.networks import random_steps, scores_from_fresh, small_checkpoint
from rigs.product import SHIPPED, fracas, json_lines

VARIANTS = {
    "both streams": ("mdcn", {}),
    "motion stems": ("mdcn", {"motion_stem": True}),
    "rgb": ("mdcn-rgb", {}),
    "flow": ("mdcn-flow", {}),
    "no skip": ("mdcn-rgb", {"skip": False}),
    "three classes": ("mdcn-rgb", {"classes": ("dance", "fall", "fight")}),
    "motion": ("motion", {}),
    "spike": ("spike", {}),
    "unmodified neurons": ("spike", {"leak": 1.0}),
}


def exported(checkpoint, folder, form="frame"):
    export_model(checkpoint, folder / "model.onnx", form)
    model = load_model(str(folder / "model.onnx"))
    return model.info, open_backend(model, BackendName.CPU).new_state()


@pytest.mark.parametrize(("name", "changes"), VARIANTS.values(), ids=VARIANTS)
def test_pytorch_and_onnx_agree(name, changes, tmp_path):
    checkpoint = small_checkpoint(name, **changes)
    info, state = exported(checkpoint, tmp_path)
    steps = random_steps(info, 110, seed=1)
    expected = reference.stream_scores(checkpoint.network, steps, checkpoint.alert_index)
    errors = np.abs(np.subtract(scores_from_fresh(state, info, steps), expected))
    assert np.std(expected) > 1e-3
    assert np.median(errors) < (1e-3 if name == "spike" else 1e-5)
    # Rounding can flip a spike.
    assert errors.max() < (0.02 if name == "spike" else 1e-4)


def test_the_clip_form_is_the_papers_network(tmp_path, short_scene):
    checkpoint = small_checkpoint("mdcn")
    info, state = exported(checkpoint, tmp_path, "clip")
    steps = random_steps(info, 12, seed=1)
    expected = reference.clip_scores(checkpoint.network, steps, 0)
    assert scores_from_fresh(state, info, steps) == pytest.approx(expected, abs=1e-5)
    scanned = fracas("scan", short_scene, "--model", tmp_path / "model.onnx", "--json")
    assert 0 <= json_lines(scanned.stdout)[0]["score"] <= 1


def test_a_wrong_graph_is_not_written(tmp_path, monkeypatch):
    fold = mdcn_step.fold_norm
    monkeypatch.setattr(mdcn_step, "fold_norm", lambda layer: (fold(layer)[0], layer.conv.bias))
    with pytest.raises(ModelError, match="off PyTorch"):
        export_model(small_checkpoint("mdcn-rgb"), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_graphs_are_their_checkpoints(name):
    model, checkpoint = load_model(name), load_checkpoint(name)
    graph = onnx.load_from_string(model.graph)
    assert ([opset.version for opset in graph.opset_import], graph.ir_version) == ([13], 7)
    assert model.info.threshold == checkpoint.training.threshold
    steps = random_steps(model.info, 6)
    state = open_backend(model, BackendName.CPU).new_state()
    expected = reference.stream_scores(checkpoint.network, steps, checkpoint.alert_index)
    assert scores_from_fresh(state, model.info, steps) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("content", [b"", b"\x80\x04cos\nsystem\n", b"\xff" * 100])
def test_a_file_that_is_no_checkpoint_is_named(content, tmp_path):
    (path := tmp_path / "weights.pt").write_bytes(content)
    with pytest.raises(ModelError, match=r"weights\.pt is not a Fracas checkpoint"):
        load_checkpoint(str(path))
