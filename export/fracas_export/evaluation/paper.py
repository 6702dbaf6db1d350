"""Evaluating a checkpoint in its paper's way: one pass over each clip, and the likeliest class."""

from collections.abc import Sequence
from pathlib import Path

import torch

from fracas.errors import ConfigError
from fracas.progress import progress_bar
from fracas_export.checkpoint import Checkpoint
from fracas_export.evaluation.results import WORST_LISTED, Result, ScoredClip
from fracas_export.evaluation.site_measures import Moment
from fracas_export.networks.base import at_full_size, stack_steps
from fracas_export.training.cache import cache_for
from fracas_export.training.dataset import Clip
from fracas_export.training.examples import inputs_of, whole_clip

_EVEN = 0.5


@torch.no_grad()
def evaluate(name: str, checkpoint: Checkpoint, clips: Sequence[Clip], cache: Path) -> Result:
    network, architecture = checkpoint.network, checkpoint.network.architecture
    if architecture.network in ("motion", "verifier"):
        raise ConfigError(f"{name} comes from no paper. Choose another --model or --protocol.")
    if architecture.leak < 1:
        raise ConfigError(f"{name} has leaky neurons, unlike the paper. Train with --neuron if.")
    decoded = cache_for(architecture, cache, as_in_paper=True).decode_all(clips)
    scored, alert = [], checkpoint.alert_index
    misses: list[Moment] = []
    false_alarms: list[Moment] = []
    with progress_bar() as bar:
        for one in bar.track(decoded, description="Scoring"):
            frames, times = whole_clip(architecture, one)
            logits = network(
                at_full_size(stack_steps(list(inputs_of(architecture, frames, times))))
            )[0]
            # The margin over the best other class, so that 0.5 is where the choice changes.
            rival = torch.cat([logits[:alert], logits[alert + 1 :]]).max()
            score = (logits[alert] - rival).double().sigmoid().item()
            file, fight = str(one.clip.path), one.clip.label == checkpoint.training.alert_class
            scored.append(ScoredClip(file, one.clip.set, fight, score))
            if fight != (score >= _EVEN):
                (misses if fight else false_alarms).append(Moment(file, 0, float(times[-1]), score))
    unread = set(clips) - {one.clip for one in decoded}
    return Result(
        name,
        _EVEN,
        scored,
        {str(clip.path): "`fracas scan` says why." for clip in unread},
        sorted(misses, key=lambda moment: moment.score)[:WORST_LISTED],
        sorted(false_alarms, key=lambda moment: -moment.score)[:WORST_LISTED],
    )
