"""What training and export need from any network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fracas.inference.inputs import FLOW_NAMES, FLOW_SHRINK, Inputs
from fracas_export.architecture import Architecture

Clips = Mapping[str, Tensor]
"""By input name: batch x channels x time x height x width."""


class Network(nn.Module, ABC):
    """`forward` gives the paper's logits for whole clips; `step_logits` is the deployed regime."""

    context: int
    """Frames that go in before the first step's logits come out."""
    lag: int
    """Steps between a frame going in and the logits that are centred on it."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture

    @property
    def memory(self) -> int | None:
        """Steps after which a frame no longer bears on the score."""
        return self.architecture.window + self.context + 1

    @abstractmethod
    def step_logits(self, clips: Clips) -> Tensor:
        """Batch x (time - context) x classes, or maps of them."""

    def pooled(self, means: Tensor) -> Tensor:
        """From the window's mean of `step_logits` to one logit a class."""
        return means

    @abstractmethod
    def probabilities(self, logits: Tensor) -> Tensor: ...

    @abstractmethod
    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy against a probability for each class."""

    def compute_training_loss(self, clips: Clips, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss in the deployed regime, and each example's logits."""
        logits = self.pooled(self.step_logits(clips).float().mean(1))
        return self.loss(logits, targets), logits

    def paper_loss(self, clips: Clips, targets: Tensor) -> Tensor:
        return self.loss(self(clips), targets)


def stack_steps(steps: Sequence[Inputs]) -> dict[str, Tensor]:
    """The runtime's inputs, step by step, as a batch of one clip."""
    return stack_clips([steps])


def stack_clips(clips: Sequence[Sequence[Inputs]]) -> dict[str, Tensor]:
    """Copy clips of equal length into one batch."""
    batch = {}
    for name, first in clips[0][0].items():
        _, channels, height, width = first.shape
        array = np.empty((len(clips), channels, len(clips[0]), height, width), first.dtype)
        for target, steps in zip(array, clips, strict=True):
            np.stack([step[name][0] for step in steps], axis=1, out=target)
        batch[name] = torch.from_numpy(array)
    return batch


def at_full_size(clips: Clips) -> dict[str, Tensor]:
    """Enlarge flow to the picture's size, which is what the papers' networks take."""
    scale = (1, FLOW_SHRINK, FLOW_SHRINK)
    return {
        name: nn.functional.interpolate(clip, scale_factor=scale) if name in FLOW_NAMES else clip
        for name, clip in clips.items()
    }


def frames_of(clips: Tensor) -> Tensor:
    """Fold time into the batch, for 2D layers."""
    return clips.transpose(1, 2).flatten(0, 1).contiguous(memory_format=torch.channels_last)


def clips_of(frames: Tensor, batch: int) -> Tensor:
    return frames.unflatten(0, (batch, -1)).transpose(1, 2)
