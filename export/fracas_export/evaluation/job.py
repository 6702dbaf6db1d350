"""One evaluation, from names and folders to results. PyTorch loads only where it is needed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from fracas.errors import ConfigError, DatasetError, ModelError
from fracas.inference.backend_name import BackendName
from fracas.inference.model import (
    AUTO_VERIFIER,
    Model,
    attach_verifier,
    load_model_file,
    select_verifier,
)
from fracas_export.evaluation import deployed, footage
from fracas_export.evaluation.results import Result
from fracas_export.training import dataset

log = logging.getLogger(__name__)

AnyVideo = TypeVar("AnyVideo", dataset.Clip, footage.Video)


@dataclass(frozen=True)
class Job:
    folders: Sequence[Path]
    cache: Path
    paper: bool = False
    validation: bool = False
    groups: Path | None = None
    fights: Path | None = None
    backend: BackendName = BackendName.AUTO
    threshold: float | None = None
    verifier: str = AUTO_VERIFIER


def evaluate(name: str, job: Job) -> Result:
    if job.paper:
        from fracas_export.checkpoint import load_checkpoint
        from fracas_export.evaluation import paper

        checkpoint = load_checkpoint(name)
        clips = _clips(
            job, checkpoint.network.architecture.classes, checkpoint.training.random_split
        )
        clips = _exclude_trained(clips, set(checkpoint.training.training_digests), name)
        result = paper.evaluate(name, checkpoint, clips, job.cache)
        result.random_split = checkpoint.training.random_split
        spiking = checkpoint.network.architecture.network == "spike"
    else:
        model = _load_or_export(name)
        if job.verifier.endswith(".safetensors"):
            model = attach_verifier(model, _load_or_export(job.verifier))
        else:
            model = select_verifier(model, name, job.verifier)
        info, spiking = model.info, "flow_grey" in model.info.inputs
        if job.fights:
            videos = footage.from_table(job.folders, job.fights)
        else:
            clips = _clips(job, info.classes, info.random_split)
            videos = footage.from_clips(clips, info.alert_class)
        digests = {digest for stage in model.stages for digest in stage.info.training_digests}
        videos = _exclude_trained(videos, digests, name)
        result = deployed.evaluate(
            f"{name} without its verifier" if model.warning else name,
            model,
            videos,
            job.backend,
            job.threshold,
        )
        result.random_split = info.random_split
    if spiking:
        _add_spikes(result, name.replace(".onnx", ".safetensors"))
    return result


def _clips(job: Job, classes: Sequence[str], random_split: int | None) -> list[dataset.Clip]:
    groups = dataset.read_groups(job.groups) if job.groups else {}
    if random_split is not None:
        parts = dataset.split_at_random(dataset.find_clips(job.folders, {}, "all"), random_split)
        clips = parts.validation if job.validation else parts.test
    elif job.validation:
        clips = sorted(dataset.hold_back(dataset.find_clips(job.folders, groups)), key=str)
    else:
        clips = dataset.find_clips(job.folders, groups, "test")
    if not clips:
        raise ConfigError("These folders have too few clips for any to be held back.")
    if unknown := sorted({clip.label for clip in clips} - set(classes)):
        raise DatasetError(
            f"The model has no class called {unknown[0]!r}, only {', '.join(classes)}. "
            "Name the folders after those, or list the fights' times with --fights."
        )
    return clips


def _exclude_trained(videos: list[AnyVideo], digests: set[str], model_name: str) -> list[AnyVideo]:
    def is_unseen(video: AnyVideo) -> bool:
        try:
            return dataset.compute_digest(video.path) not in digests
        except OSError:
            return True  # The evaluation reports it as unreadable.

    unseen = list(filter(is_unseen, videos)) if digests else videos
    if not unseen:
        raise DatasetError(f"{model_name} was trained on all these videos. Give other footage.")
    if len(unseen) < len(videos):
        excluded_count = len(videos) - len(unseen)
        log.warning("Excluded %d videos that %s was trained on.", excluded_count, model_name)
    return unseen


def _load_or_export(name: str) -> Model:
    if not name.endswith(".safetensors"):
        return load_model_file(name)
    from fracas_export.checkpoint import load_checkpoint
    from fracas_export.exporter import export_in_memory

    return export_in_memory(load_checkpoint(name), Path(name).stem)


def _add_spikes(result: Result, checkpoint: str) -> None:
    try:
        from fracas_export.checkpoint import load_checkpoint
        from fracas_export.evaluation.spikes import add_activity
        from fracas_export.networks.spike import SpikeNet

        if isinstance(network := load_checkpoint(checkpoint).network, SpikeNet):
            add_activity(result, network)
    except (ModuleNotFoundError, ModelError):
        log.warning("Spike rates are left out: they need PyTorch and %s.", checkpoint)
