import logging
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from broker import free_port
from fracas.errors import DatasetError
from fracas_export.architecture import ARCHITECTURES
from fracas_export.checkpoint import load_checkpoint
from fracas_export.training import loop, validation
from fracas_export.training.dataset import find_clips, split_at_random
from fracas_export.training.draws import Draws
from fracas_export.training.job import Job, _prepare, train
from fracas_export.training.recipes import recipe_for
from fracas_export.training.validation import Scored, choose_threshold
from rigs.product import fracas, json_lines

NOTING = """
from pathlib import Path
from fracas.cli import main
from fracas_export.training import job, loop

def fit(network, batches, *more, fit=job.fit):
    fit(network, batches, *more)
    sums = [each.sum().item() for each in (*network.parameters(), batches.draws.hardness)]
    Path("trained").write_text(repr(sums))

def save_and_stop(*given, save=loop._save):
    save(*given)
    raise SystemExit(1)

if Path("../stop after a step").exists():
    loop.SAVE_SECONDS, loop._save = 0, save_and_stop
job.fit = fit
main()
"""


@pytest.fixture
def job_for(clips, tmp_path):
    def make(name="mdcn-rgb", recipe="short", steps=3, changes=None, **settings):
        architecture = ARCHITECTURES[name].model_copy(
            update={"size": (96, 80), "window": 8} | (changes or {})
        )
        recipe = replace(recipe_for(architecture, recipe), steps=steps, batch=4)
        job = Job(
            find_clips([clips], {}), architecture, recipe, tmp_path / "out.safetensors", tmp_path
        )
        return replace(job, **settings)

    return make


def weights(checkpoint):
    return torch.cat([value.flatten() for value in checkpoint.network.parameters()])


def test_training_learns_to_tell_the_classes_apart(job_for, monkeypatch):
    monkeypatch.setattr(validation, "MIN_VALIDATION_CLIPS", 1)
    assert list(train(job_for(steps=120)).training.validation.values()) == [1.0]


def test_the_seed_decides_the_weights(job_for):
    first, again, other = (weights(train(job_for(seed=seed))) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(weights(load_checkpoint(f"{job_for().out}.bak")), again)


@pytest.mark.parametrize(
    ("name", "recipe"),
    [("mdcn", "short"), ("mdcn-rgb", "paper"), ("spike", "short"), ("motion", "short")],
)
def test_an_interrupted_run_resumes_to_the_same_weights(name, recipe, job_for, monkeypatch, caplog):
    job = job_for(name, recipe, steps=4, start_from="motion" if name == "motion" else None)
    unbroken, save = weights(train(job)), loop._save

    def save_and_stop(path, run, step, *parts):
        save(path, run, step, *parts)
        if step == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "_save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train(job)
    with pytest.raises(DatasetError, match="unfinished run"):
        train(replace(job, seed=9))
    with caplog.at_level(logging.INFO):
        assert torch.equal(weights(train(job)), unbroken)
    assert "Resuming after step 2" in caplog.text


def test_the_threshold_stays_above_a_blank_picture():
    results = [Scored("a", True, 0.6, 0.6), Scored("a", False, 0.1, 0.1)]
    assert [choose_threshold(results, (), blank) for blank in (0.1, 0.555)] == [0.5, 0.6]


def test_an_unreadable_clip_is_named_and_skipped(job_for, tmp_path, caplog):
    job = job_for()
    (broken := tmp_path / "broken.mp4").write_text("not a video")
    checkpoint = train(replace(job, clips=[*job.clips, replace(job.clips[0], path=broken)]))
    assert f"Skipped {broken}" in caplog.text
    assert sum(checkpoint.training.trained_on.values()) == 6


def test_any_number_of_classes(job_for):
    job = job_for("spike", "paper", changes={"leak": 1.0})
    job = replace(job, clips=[replace(c, label="abc"[i % 3]) for i, c in enumerate(job.clips)])
    with pytest.raises(DatasetError, match="--alert-class: a, b, c"):
        train(job)
    checkpoint = train(replace(job, alert_class="B"))
    assert (checkpoint.network.architecture.classes, checkpoint.alert_index) == (("a", "b", "c"), 1)


def test_training_can_start_from_shipped_weights(job_for):
    tuned, shipped = train(job_for(steps=1, start_from="mdcn-rgb")), load_checkpoint("mdcn-rgb")
    assert 0 < (weights(tuned) - weights(shipped)).abs().max() < 0.1


def test_tuning_uses_every_clip_and_spares_what_the_model_knew(job_for):
    job = job_for("motion", "tune", changes={"size": (320, 192)}, start_from="default")
    false_alarm = replace(job.clips[0], label="nonfight")
    tuned, shipped = (
        train(replace(job, clips=[false_alarm, *job.clips[1:]])),
        load_checkpoint("default"),
    )
    assert tuned.training.threshold == shipped.training.threshold
    assert sum(tuned.training.trained_on.values()) == sum(shipped.training.trained_on.values()) + 8
    before, after = shipped.network.state_dict(), tuned.network.state_dict()
    assert [name for name in before if not torch.equal(before[name], after[name])] == [
        "head.weight"
    ]
    change = (after["head.weight"] - before["head.weight"])[0].flatten()
    assert (shipped.network.remembered @ change).norm() < 0.7  # in logits, on the first clips


def test_train_export_evaluate_and_run_as_one_chain(clips, tmp_path, short_scene):
    variant = ["--recipe", "paper", "--no-skip", "--frames", 16, "--epochs", 1, "--batch", 3]
    trained = fracas("train", clips, "--model", "mdcn-rgb", *variant, cwd=tmp_path)
    assert "Step 2 of 2" in trained.stderr
    assert fracas("export", "mdcn-rgb.safetensors", cwd=tmp_path).returncode == 0
    architecture = load_checkpoint(str(tmp_path / "mdcn-rgb.safetensors")).network.architecture
    assert (architecture.skip, architecture.window) == (False, 16)
    for model, protocol in (("mdcn-rgb.onnx", "deployed"), ("mdcn-rgb.safetensors", "paper")):
        options = ["--validation", "--model", model, "--protocol", protocol, "--json"]
        (report,) = json_lines(fracas("evaluate", clips, *options, cwd=tmp_path).stdout)
        assert [clip["fight"] for clip in report["results"][0]["clips"]] == [True, False]
    options = ["--model", "mdcn-rgb.onnx", "--listen", "127.0.0.1:0", "--json"]
    ran = fracas("run", short_scene, *options, cwd=tmp_path)
    assert (ran.returncode, json_lines(ran.stdout)[0]["type"]) == (0, "camera.online")


def test_each_random_split_is_scored_on_its_own_fifth(job_for, clips, tmp_path):
    models = []
    for number in (1, 2):
        job = job_for("spike", "paper", steps=1, changes={"leak": 1.0}, random_split=number)
        train(replace(job, out=(out := tmp_path / f"{number}.safetensors")))
        models += ["--model", out]
    done = fracas("evaluate", clips, "--protocol", "paper", *models, "--json", cwd=tmp_path)
    (report,) = json_lines(done.stdout)
    for number, result in enumerate(report["results"], 1):
        tested = split_at_random(job.clips, number).test
        assert [clip["file"] for clip in result["clips"]] == [str(clip.path) for clip in tested]
        assert len(result["blocks"]) == 6
        assert 0 < result["blocks"][0]["spike_rate"] < 1
    assert 0 <= report["over_models"]["accuracy"]["mean"] <= 1


def test_calm_spans_that_score_high_are_drawn_more(job_for):
    draws = Draws(_prepare(job_for())[0], ())
    calm = [i for i, span in enumerate(draws.spans) if span.decoded.clip.label == "nonfight"]
    for _ in range(10):
        draws.learn(torch.tensor(calm), torch.tensor([0.9, 0, 0]))
    drawn_spans = draws.draw(400, np.random.default_rng(0))
    assert sum(span in calm for span in drawn_spans) == 200
    assert drawn_spans.count(calm[0]) > 4 * drawn_spans.count(calm[1]) > 0


@pytest.mark.slow
def test_torchrun_on_two_machines_stopped_and_resumed_gives_the_weights_of_one_process(
    clips, tmp_path
):
    """The paper's recipe for `spike` draws nothing at random and has no batch norm."""
    options = [
        "--model",
        "spike",
        "--recipe",
        "paper",
        "--steps",
        3,
        "--batch",
        3,
        "--cache",
        tmp_path,
    ]
    assert fracas("train", clips, *options, "--out", tmp_path / "alone").returncode == 0
    (stop := tmp_path / "stop after a step").touch()
    assert machines(tmp_path, [clips, *options], [clips, *options]) == [1, 1]
    stop.unlink()
    assert machines(tmp_path, [clips, *options], [clips, *options]) == [0, 0]
    assert "Resuming after step 1" in (tmp_path / "0/log").read_text()
    alone, shared = (weights(load_checkpoint(str(tmp_path / name))) for name in ("alone", "0/out"))
    # Adam magnifies rounding in a few. Another batch size moves them by 0.01.
    assert (shared - alone).abs().mean() < 1e-4
    assert not (tmp_path / "1/out").exists()


def test_torchrun_keeps_its_processes_in_step_and_refuses_unlike_machines(clips, tmp_path):
    options = [clips, "--init", "motion", "--steps", 3, "--batch", 4, "--cache", tmp_path]
    assert machines(tmp_path, options, options) == [0, 0]
    assert (tmp_path / "0/trained").read_text() == (tmp_path / "1/trained").read_text()
    assert machines(tmp_path, options, [*options, "--seed", 1])[1] == 1
    assert "differ from the first's" in (tmp_path / "1/log").read_text()


def machines(folder, *arguments):
    """Each runs `fracas train` under its own torchrun, and notes the weights that it ends with."""
    (script := folder / "noting.py").write_text(NOTING)
    port, processes = free_port(), []
    for rank, own in enumerate(arguments):
        (place := folder / str(rank)).mkdir(exist_ok=True)
        launch = [
            "--nnodes",
            2,
            "--node-rank",
            rank,
            "--master-addr",
            "127.0.0.1",
            "--master-port",
            port,
        ]
        command = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            *launch,
            script,
            "train",
            *own,
            "--out",
            "out",
        ]
        with (place / "log").open("w") as log:
            environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
            processes.append(
                subprocess.Popen(list(map(str, command)), cwd=place, stderr=log, env=environment)
            )
    return [process.wait(200) for process in processes]
