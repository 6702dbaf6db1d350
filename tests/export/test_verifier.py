"""The verifier's training and export. The slow tests download its encoder."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fracas.inference.backend_name import BackendName
from fracas.inference.model import FEATURES, SCORE, load_model_file
from fracas.inference.selection import open_backend
from fracas_export.architecture import ARCHITECTURES
from fracas_export.checkpoint import build_network, load_checkpoint
from fracas_export.data.crop_features import ClipFeatures, PeakSteps, RegularSteps
from fracas_export.training.cache import cache_for
from fracas_export.training.dataset import Clip, find_clips
from fracas_export.training.examples import Batches
from fracas_export.training.recipes import recipe_for
from fracas_export.training.verifier import fit_head
from rigs.product import fracas, json_lines


def test_peaks_are_apart_and_regular_steps_cover_the_clip():
    scores = np.full(40, 0.1)
    scores[[10, 12, 30]] = 0.9, 0.8, 0.7
    assert PeakSteps(2)(scores) == [10, 30]
    assert PeakSteps(2)(scores[:5]) == [0]
    assert RegularSteps(16)(scores) == [23, 39]
    assert RegularSteps(16)(scores[:5]) == [4]


def test_the_head_separates_features_of_any_scale(tmp_path):
    random = np.random.default_rng(0)
    scales = np.geomspace(0.01, 100, 1024)

    def draw_features(mean):
        return (random.normal(mean, 1, (40, 1024)) * scales).astype(np.float32)

    clip_features = {
        Clip(tmp_path, "site", label, ""): ClipFeatures(np.arange(40), draw_features(mean))
        for label, mean in (("fight", 5.5), ("nonfight", 5))
    }
    network = build_network(ARCHITECTURES["verifier"])
    fit_head(network, clip_features, "fight")
    assert network.head(torch.from_numpy(draw_features(5.5))).min() > 0
    assert network.head(torch.from_numpy(draw_features(5))).max() < 0


@pytest.mark.parametrize("backend", [BackendName.CPU, BackendName.OPENVINO])
def test_the_shipped_graph_has_its_checkpoints_head(backend, verifier_weights):
    model = load_model_file("verifier")
    checkpoint = load_checkpoint("verifier")
    crop = np.random.default_rng(0).random((1, 8, 96, 96), np.float32)
    outputs = open_backend(model, backend).new_state().step({"crop": crop})
    expected = checkpoint.network.head(torch.from_numpy(outputs[FEATURES])).sigmoid().item()
    assert outputs[SCORE].item() == pytest.approx(expected, rel=1e-3)
    assert model.info.fight_scores == checkpoint.training.fight_scores


def test_a_teacher_softens_the_targets_of_lulls(clips, tmp_path):
    architecture = ARCHITECTURES["motion"].model_copy(update={"size": (96, 64)})
    decoded = cache_for(architecture, tmp_path, False).decode_all(find_clips([clips], {}))
    batches = Batches(decoded, architecture, recipe_for(architecture, "short"), 8, 0)
    fights = [each for each in decoded if each.clip.label == "fight"]

    def get_highest_target(teacher_score):
        scores = {each.clip: np.full(len(each.steps()), teacher_score) for each in fights}
        return replace(batches, teacher_scores=scores)[0][1][:, 0].max().item()

    assert [get_highest_target(score) for score in (1.0, 0.0)] == pytest.approx([0.99, 0.5])


def test_the_loss_of_a_spiking_network_lowers_high_spike_rates():
    torch.manual_seed(0)
    network = build_network(ARCHITECTURES["spike"].model_copy(update={"size": (32, 32)}))
    network.layers("rgb")[0].weight.data.fill_(0.06)
    network.head.weight.data.zero_()
    clips = {"rgb": torch.rand(1, 3, 5, 32, 32), "flow_grey": torch.zeros(1, 1, 5, 32, 32)}
    network.compute_training_loss(clips, torch.tensor([[1.0, 0.0]]))[0].backward()
    assert network.layers("rgb")[0].weight.grad.min() > 0


@pytest.mark.slow
def test_a_verifier_is_trained_exported_run_and_used_as_a_teacher(
    clips, short_scene, tmp_path, verifier_weights
):
    def run_command(*arguments):
        result = fracas(*arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    run_command("train", clips, "--model", "verifier", "--out", "site.safetensors")
    run_command("export", "site.safetensors")
    (line,) = json_lines(run_command("scan", short_scene, "--verifier", "site.onnx", "--json"))
    assert line["incidents"][0]["verified"]
    teacher = ["--teacher", "site.safetensors"]
    run_command("train", clips, "--model", "spike", *teacher, "--steps", 2, "--batch", 2)
