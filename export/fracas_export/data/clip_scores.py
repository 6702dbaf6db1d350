"""Scores every step of decoded clips in PyTorch, preparing inputs on all cores when on a GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np
import torch
from torch import Tensor

from fracas.inference.inputs import InputMaker, Inputs
from fracas.progress import progress_bar
from fracas_export.architecture import Architecture
from fracas_export.data.loading import create_loader
from fracas_export.networks.base import Network
from fracas_export.reference import step_logits
from fracas_export.training.cache import Decoded
from fracas_export.training.examples import inputs_of

# A longer clip is streamed in the main process, so that memory does not grow with its length.
_MAX_PREFETCHED_STEPS = 120


@dataclass(frozen=True)
class _ClipInputs(torch.utils.data.Dataset):
    clips: Sequence[Decoded]
    architecture: Architecture
    lag: int

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        """Return each input with steps on its first axis, or nothing for a long clip."""
        if len(self.clips[index].steps()) > _MAX_PREFETCHED_STEPS:
            return {}
        steps = list(self.iter_inputs(index))
        return {name: torch.from_numpy(np.stack([s[name] for s in steps])) for name in steps[0]}

    def iter_inputs(self, index: int) -> Iterator[Inputs]:
        """The last frame is held until the network has seen all before it."""
        steps = self.clips[index].steps()
        maker = InputMaker(self.architecture.inputs, self.architecture.flow)
        held = repeat(maker.make(steps["pixels"][-1], None), self.lag)
        return chain(inputs_of(self.architecture, steps["pixels"], steps["time"]), held)


def iter_step_logits(network: Network, clips: Sequence[Decoded]) -> Iterator[Tensor]:
    """Yield `reference.step_logits` of each clip."""
    dataset = _ClipInputs(clips, network.architecture, network.lag)
    loader = create_loader(dataset, range(len(clips)), next(network.parameters()).device)
    with progress_bar() as bar:
        for index, stacked in enumerate(bar.track(loader, len(clips), description="Scoring")):
            if stacked:
                rows = zip(*(tensor.numpy() for tensor in stacked.values()), strict=True)
                yield step_logits(network, (dict(zip(stacked, row, strict=True)) for row in rows))
            else:
                yield step_logits(network, dataset.iter_inputs(index))
