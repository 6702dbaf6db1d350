"""One training run, from folders to a saved checkpoint."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import torch

from fracas.errors import DatasetError, ModelError
from fracas.video import drawn
from fracas_export.architecture import CALM, FIGHT, Architecture
from fracas_export.checkpoint import Checkpoint, Training, build_network, load_checkpoint
from fracas_export.data.crop_features import FeatureExtractor
from fracas_export.models.pretrained import download_encoder
from fracas_export.models.verifier import VerifierHead
from fracas_export.networks.base import Network, at_full_size
from fracas_export.networks.motion import MotionNet
from fracas_export.networks.spike import SpikeNet
from fracas_export.training import starts, validation
from fracas_export.training.cache import Decoded, cache_for
from fracas_export.training.dataset import (
    DRAWN_SET,
    Clip,
    class_name,
    compute_digest,
    hold_back,
    split_at_random,
)
from fracas_export.training.examples import Batches
from fracas_export.training.loop import fit
from fracas_export.training.recipes import Recipe
from fracas_export.training.team import Team, joined
from fracas_export.training.tune import remember_clips, tune
from fracas_export.training.verifier import (
    compute_teacher_scores,
    extract_training_features,
    fit_head,
)
from fracas_export.training.verifier_calibration import calibrate_verifier, collect_anchors

log = logging.getLogger(__name__)

_FINE_TUNING = 0.4


@dataclass(frozen=True)
class Job:
    clips: Sequence[Clip]
    architecture: Architecture
    recipe: Recipe
    out: Path
    cache: Path
    seed: int = 0
    start_from: str | None = None
    first_stage: str = "motion"
    teacher: str | None = None
    alert_class: str | None = None
    drawn_scenes: int = 0
    random_split: int | None = None
    command: str = ""

    @property
    def resume_file(self) -> Path:
        return self.out.with_suffix(".resume")


def train(job: Job) -> Checkpoint | None:
    """Under `torchrun`, only the first process gets the checkpoint."""
    with joined() as (team, device):
        if job.architecture.network == "verifier":
            return _train_verifier(job, device) if team.leads else None
        with team.first_on_each_machine_first():
            training, held, architecture = _prepare(job)
        alert_class = _alert_class(job.alert_class, architecture.classes)
        where = f"{device}, {team.size} processes" if team.size > 1 else device
        log.info("Training on %d clips (%s); %d held back", len(training), where, len(held))
        network, batches = _trained(job, training, architecture, team, device)
    return _finished(job, network, batches, held, alert_class) if team.leads else None


def _trained(
    job: Job, training: list[Decoded], architecture: Architecture, team: Team, device: torch.device
) -> tuple[Network, Batches]:
    torch.manual_seed(job.seed)
    network = build_network(architecture)
    borrowed = _borrow(network, job.start_from) if job.start_from else set()
    recipe = job.recipe
    if borrowed >= set(network.state_dict()) and not recipe.paper:
        recipe = replace(recipe, learning_rate=_FINE_TUNING * recipe.learning_rate)
    if (
        recipe.paper
        and isinstance(network, SpikeNet)
        and len({len(d.steps()) for d in training}) > 1
    ):
        recipe = replace(recipe, batch=1)  # the paper's rule for clips of unequal length
    if isinstance(network, MotionNet) and not borrowed:
        starts.load_imagenet(network)
    batches = Batches(training, architecture, recipe, network.context, job.seed)
    if job.teacher:
        # The teacher knows real fights only.
        fights = [d.clip for d in training if d.clip.label == FIGHT and d.clip.set != DRAWN_SET]
        extractor = _create_extractor(job, load_checkpoint(job.first_stage), device)
        scores = compute_teacher_scores(load_checkpoint(job.teacher), extractor, fights)
        batches = replace(batches, teacher_scores=scores)
    if isinstance(network, SpikeNet) and not borrowed:
        sample = replace(batches, recipe=replace(recipe, batch=min(recipe.batch, 8)))[0][0]
        starts.tune_firing(network, at_full_size(sample))
    limits = (
        starts.constrain_spike_net(network)
        if isinstance(network, SpikeNet)
        else starts.motion_stems(network, borrowed)
    )
    if not recipe.gentle:
        shared = replace(batches, team=team) if team.size > 1 else batches
        with nullcontext() if recipe.paper else limits:
            fit(network, shared, device, job.resume_file)
    return network, batches


def _create_extractor(job: Job, first_stage: Checkpoint, device: torch.device) -> FeatureExtractor:
    return FeatureExtractor(first_stage, download_encoder(), job.cache, device)


def _train_verifier(job: Job, device: torch.device) -> Checkpoint:
    """With the `tune` recipe the head stays, and only its operating point is set again."""
    first_stage = load_checkpoint(job.first_stage)
    held = hold_back(job.clips)
    favoured = job.recipe.favoured
    if job.recipe.gentle and job.start_from:
        verifier = load_checkpoint(job.start_from)
        if not isinstance(verifier.network, VerifierHead):
            raise ModelError(f"--init {job.start_from} is not a verifier. Give `verifier`.")
    else:
        clips = [clip for clip in job.clips if clip not in held]
        clips += _drawn_clips(job.cache, job.drawn_scenes)
        extractor = _create_extractor(job, first_stage, device)
        clip_features = extract_training_features(extractor, clips, favoured)
        network = VerifierHead(job.architecture)
        fit_head(network, clip_features, FIGHT)
        record = Training(
            command=job.command,
            trained_on=Counter(clip.set for clip in clip_features),
            training_digests=tuple(sorted({compute_digest(clip.path) for clip in clip_features})),
            reference_features=collect_anchors(clip_features),
        )
        verifier = Checkpoint(network, record)
    validation_clips = [clip for clip in job.clips if clip in held]
    return _save_checkpoint(
        job, calibrate_verifier(verifier, first_stage, validation_clips, favoured)
    )


def _finished(
    job: Job, network: Network, batches: Batches, held: list[Decoded], alert_class: str
) -> Checkpoint:
    parent = load_checkpoint(job.start_from) if job.start_from else None
    digests = {compute_digest(decoded.clip.path) for decoded in batches.clips}
    record = Training(
        command=job.command,
        trained_on=Counter(decoded.clip.set for decoded in batches.clips),
        training_digests=tuple(
            sorted(digests.union(parent.training.training_digests if parent else ()))
        ),
        alert_class=alert_class,
        random_split=job.random_split,
    )
    if batches.recipe.gentle and parent:
        record = _tune_last_layer(network, batches, record, parent.training)
    else:
        if isinstance(network, MotionNet):
            remember_clips(network, batches, alert_class)
        record = _validate(network, held, batches.recipe, record, parent)
    return _save_checkpoint(job, Checkpoint(network.cpu(), record))


def _save_checkpoint(job: Job, checkpoint: Checkpoint) -> Checkpoint:
    if job.out.is_file():
        earlier = job.out.replace(job.out.with_name(f"{job.out.name}.bak"))
        log.info("The checkpoint that was there is now %s", earlier)
    checkpoint.save(job.out)
    job.resume_file.unlink(missing_ok=True)
    return checkpoint


def _tune_last_layer(
    network: Network, batches: Batches, record: Training, parent: Training
) -> Training:
    """The parent's threshold and recall estimate stay: tuning spares the scores of its fights."""
    before = validation.score_clips(network.eval(), batches.clips, record.alert_class)
    tune(network, batches, record.alert_class)
    after = validation.score_clips(network.eval(), batches.clips, record.alert_class)
    for name, is_fight in (("False alarms", False), ("Real fights", True)):
        log.info(
            "%s that alert, of the %d tuned on: %d before, %d after.",
            name,
            sum(result.fight == is_fight for result in before),
            validation.count_alerts(before, parent.threshold, is_fight),
            validation.count_alerts(after, parent.threshold, is_fight),
        )
    return record.model_copy(
        update={
            "threshold": parent.threshold,
            "fight_scores": parent.fight_scores,
            "trained_on": Counter(parent.trained_on) + Counter(record.trained_on),
        }
    )


def _validate(
    network: Network,
    held: list[Decoded],
    recipe: Recipe,
    record: Training,
    parent: Checkpoint | None,
) -> Training:
    results = validation.score_clips(network.eval(), held, record.alert_class)
    if not validation.has_enough_clips(results):
        threshold = parent.training.threshold if parent else validation.UNVALIDATED_THRESHOLD
        log.warning(
            "Validation needs %d fights and as many calm clips, but has %d clips in all. "
            "The threshold stays at %.2f; check it with `fracas evaluate` on other footage.",
            validation.MIN_VALIDATION_CLIPS,
            len(results),
            threshold,
        )
        return record.model_copy(update={"threshold": threshold})
    blank = validation.blank_score(network, record.alert_class)
    return record.model_copy(
        update={
            "threshold": validation.choose_threshold(results, recipe.favoured, blank),
            "validation": validation.auc_by_set(results),
            "fight_scores": validation.fight_scores(results, recipe.favoured),
        }
    )


def _prepare(job: Job) -> tuple[list[Decoded], list[Decoded], Architecture]:
    architecture = job.architecture
    cache = cache_for(architecture, job.cache, job.recipe.paper)
    clips, held_clips = job.clips, set() if job.recipe.gentle else hold_back(job.clips)
    if job.random_split is not None:
        parts = split_at_random(clips, job.random_split)
        clips, held_clips = parts.train + parts.validation, set(parts.validation)
    decoded = cache.decode_all([*clips, *_drawn_clips(job.cache, job.drawn_scenes)])
    training = [d for d in decoded if d.clip not in held_clips]
    classes = tuple(sorted({d.clip.label for d in training}))
    if len(classes) < 2:
        raise DatasetError(
            f"Training needs readable clips of two classes or more; found {list(classes)}. "
            "Put each class in a folder of its own, such as Fight/ and NonFight/."
        )
    if unknown := set(job.recipe.favoured) - {d.clip.set for d in training}:
        raise DatasetError(f"--favour names no set in these folders: {', '.join(sorted(unknown))}.")
    rate = round(median(d.rate for d in training), 1)
    held = [d for d in decoded if d.clip in held_clips]
    return training, held, architecture.model_copy(update={"classes": classes, "rate": rate})


def _drawn_clips(cache: Path, scenes: int) -> list[Clip]:
    """Seed 0 is the demo's own scene, and is never trained on."""
    spans = [
        (CALM, 0, drawn.FIGHT_STARTS),
        (FIGHT, drawn.FIGHT_STARTS + 0.3, drawn.FIGHT_ENDS - 0.3),
        (CALM, drawn.FIGHT_ENDS, drawn.FIGHT_ENDS + 4),
    ]
    clips = []
    for seed in range(1, scenes + 1):
        for label, start, end in spans:
            path = cache / f"drawn-{seed}-{start:g}.mp4"
            if not path.exists():
                drawn.write_scene(path, seed, start, end)
            clips.append(Clip(path, DRAWN_SET, label, path.name))
    return clips


def _alert_class(asked: str | None, classes: Sequence[str]) -> str:
    wanted = class_name(asked or FIGHT)
    if wanted not in classes:
        raise DatasetError(
            f"No class is called {wanted!r}. "
            f"Name the one that raises alerts with --alert-class: {', '.join(classes)}."
        )
    return wanted


def _borrow(network: Network, name: str) -> set[str]:
    """Copy every weight that fits, so that mdcn can start from mdcn-rgb. Returns their names."""
    source, own = load_checkpoint(name).network, network.state_dict()
    same_classes = source.architecture.classes == network.architecture.classes
    fitting = {
        key: value
        for key, value in source.state_dict().items()
        if key in own and value.shape == own[key].shape
        if same_classes or not key.startswith("head.")
    }
    if not any(key.startswith(("streams.", "early.")) for key in fitting):
        raise ModelError(f"{name} shares no stream with this network. Start from one of its kind.")
    network.load_state_dict(fitting, strict=False)
    return set(fitting)
