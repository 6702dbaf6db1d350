"""How often each block of the spiking network fires, and where."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fracas.inference.inputs import view_for
from fracas.video.files import read_frames
from fracas_export.evaluation.results import Block, Result
from fracas_export.networks.base import at_full_size, stack_steps
from fracas_export.networks.spike import THRESHOLD, SpikeNet
from fracas_export.training.examples import inputs_of

MOST_CLIPS, MOST_STEPS = 50, 50
_MAP = (30, 40)


@torch.no_grad()
def add_activity(result: Result, network: SpikeNet) -> None:
    """Rates come from an even sample of the clips, and maps from the one that scored highest."""
    sample = result.clips[:: -(-len(result.clips) // MOST_CLIPS)]
    rates = torch.tensor(
        [[spikes.mean() for _, _, spikes in _blocks(network, Path(c.file))] for c in sample]
    )
    result.mapped_clip = max(result.clips, key=lambda clip: clip.score).file
    result.blocks = [
        Block(name, rate, _map(_potentials(network, currents, spikes)), _map(spikes))
        for (name, currents, spikes), rate in zip(
            _blocks(network, Path(result.mapped_clip)), rates.mean(0).tolist(), strict=True
        )
    ]


def _blocks(network: SpikeNet, path: Path) -> Iterator[tuple[str, Tensor, Tensor]]:
    architecture = network.architecture
    view = view_for(architecture.inputs, architecture.size)
    frames = list(islice(read_frames(path, view, architecture.rate), MOST_STEPS))
    pixels, times = np.stack([f.pixels for f in frames]), np.array([f.tick.time for f in frames])
    clips = at_full_size(stack_steps(list(inputs_of(architecture, pixels, times))))
    for name in network.streams:
        for number, (currents, spikes) in enumerate(network.blocks(name, clips[name]), 1):
            yield f"{name} {number}", currents, spikes


def _potentials(network: SpikeNet, currents: Tensor, spikes: Tensor) -> Tensor:
    """Before each reset, in units of the threshold."""
    potentials = currents.clone()
    for step in range(1, len(currents)):
        kept = potentials[step - 1] * (1 - spikes[step - 1])
        potentials[step] += network.architecture.leak * kept
    return potentials / THRESHOLD


def _map(values: Tensor) -> list[list[float]]:
    shrunk = functional.adaptive_avg_pool2d(values.mean((0, 1))[None], _MAP)[0]
    return shrunk.double().round(decimals=3).tolist()
