"""Training and evaluation must not report figures that the data cannot support."""

import logging
import shutil
from dataclasses import replace

import pytest

from fracas.errors import DatasetError
from fracas_export.architecture import ARCHITECTURES
from fracas_export.checkpoint import load_checkpoint
from fracas_export.evaluation import job as evaluation
from fracas_export.evaluation.comparison import compare_models
from fracas_export.evaluation.report import summary
from fracas_export.evaluation.results import Result, ScoredClip
from fracas_export.training.dataset import find_clips, hold_back, read_groups
from fracas_export.training.job import Job, train
from fracas_export.training.recipes import recipe_for


@pytest.fixture(scope="module")
def training_job(clips, tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained")
    architecture = ARCHITECTURES["motion"].model_copy(update={"size": (96, 64)})
    recipe = replace(recipe_for(architecture, "short"), steps=1, batch=2)
    output_path = directory / "site.safetensors"
    job = Job(find_clips([clips], {}), architecture, recipe, output_path, directory / "frames")
    train(replace(job, start_from="default"))
    return job


def test_few_validation_clips_neither_move_the_threshold_nor_report_a_roc_auc(training_job):
    training = load_checkpoint(str(training_job.out)).training
    assert training.threshold == load_checkpoint("default").training.threshold
    assert training.validation == {}


def test_cached_frames_are_private(training_job):
    assert {path.stat().st_mode & 0o077 for path in training_job.cache.iterdir()} == {0}


def test_renamed_training_clips_are_excluded_from_evaluation(training_job, tmp_path, caplog):
    validation_clips = hold_back(training_job.clips)
    unseen_paths = []
    for index, clip in enumerate(training_job.clips):
        path = tmp_path / "renamed" / clip.label / f"{index}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip.path, path)
        if clip in validation_clips:
            unseen_paths.append(path)
    job = evaluation.Job([tmp_path / "renamed"], tmp_path)
    with caplog.at_level(logging.WARNING):
        result = evaluation.evaluate(str(training_job.out), job)
    assert sorted(clip.file for clip in result.clips) == sorted(map(str, unseen_paths))
    assert "Excluded 6 videos" in caplog.text
    for path in unseen_paths:
        path.unlink()
    with pytest.raises(DatasetError, match="trained on all these videos"):
        evaluation.evaluate(str(training_job.out), job)


@pytest.fixture
def dataset_directory(tmp_path):
    for split in ("train", "val"):
        (tmp_path / "RWF" / split / "Fight").mkdir(parents=True)
        (tmp_path / "RWF" / split / "Fight/a.mp4").touch()
    return tmp_path / "RWF"


def test_a_validation_split_is_not_trained_on_even_when_it_is_named(dataset_directory):
    clips = find_clips(sorted(dataset_directory.iterdir()), {})
    assert [(clip.set, clip.path.parts[-3]) for clip in clips] == [("RWF", "train")]
    with pytest.raises(DatasetError, match="never used for training"):
        find_clips([dataset_directory / "val"], {})


@pytest.mark.parametrize(
    ("rows", "message"), [("elsewhere/a.mp4,door\n", "No path in the --groups"), ("", "no clips")]
)
def test_a_groups_file_that_matches_nothing_is_an_error(rows, message, dataset_directory):
    table = dataset_directory / "groups.csv"
    table.write_text(f"path,group\n{rows}")
    with pytest.raises(DatasetError, match=message):
        find_clips([dataset_directory], read_groups(table))


def create_result(model, threshold, fight_scores, calm_scores):
    labelled = [(True, s) for s in fight_scores] + [(False, s) for s in calm_scores]
    clips = [ScoredClip(f"{index}.mp4", "site", *each) for index, each in enumerate(labelled)]
    return Result(model, threshold, clips, {})


def test_models_are_compared_at_equal_false_alarms_and_not_averaged():
    # At its own threshold `noisy` alerts on every fight, but also on every calm clip.
    strict = create_result("strict", 0.8, [0.7] * 9 + [0.1], [0.9, 0.5, 0.2])
    noisy = create_result("noisy", 0.1, [0.3] * 9 + [0.9], [0.9, 0.5, 0.2])
    comparison = compare_models([strict, noisy])
    assert (comparison.calm_alerts, comparison.fights_alerted) == (1, {"strict": 9, "noisy": 1})
    assert list(summary([strict, noisy]))[-1].endswith("strict is best.")
