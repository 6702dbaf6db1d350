"""SpikeConvFlowNet: two streams of integrate-and-fire (IF) neurons and a linear read-out."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fracas.inference.inputs import CHANNELS
from fracas_export.architecture import Architecture
from fracas_export.networks.base import Clips, Network, frames_of

THRESHOLD = 0.75
WIDTHS = (8, 16, 32)
MERGED = 8
_HIDDEN = 64
_NEAR = 0.7
# Training clips are short, and rates rise a little once potentials have charged.
_MAX_SPIKE_RATE = 0.07
_SPIKE_RATE_PENALTY = 2.0


class IntegrateAndFire(torch.autograd.Function):
    """Spikes for currents of batch x time x anything, from potentials of 0.

    The surrogate gradient has the paper's slope. Unmodified neurons pass it if they ever fired, as
    published. Leaky ones pass it only near the threshold: else the weights of a neuron that always
    fires grow without end, and the first layer is left seeing only black and white.
    """

    @staticmethod
    def forward(ctx: Any, currents: Tensor, leak: float) -> Tensor:
        spikes, near = torch.empty_like(currents), torch.empty_like(currents)
        potential = torch.zeros_like(currents[:, 0])
        for step in range(currents.shape[1]):
            potential += currents[:, step]
            torch.gt(potential, THRESHOLD, out=spikes[:, step])
            if ctx.needs_input_grad[0]:
                torch.lt((potential - THRESHOLD).abs_(), THRESHOLD * _NEAR, out=near[:, step])
            potential.addcmul_(potential, spikes[:, step], value=-1).mul_(leak)
        ctx.save_for_backward(near if leak < 1 else spikes)
        ctx.leak = leak
        return spikes

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (saved,) = ctx.saved_tensors
        passes = saved if ctx.leak < 1 else saved.amax(1, keepdim=True)
        return (gradient * passes).div_(THRESHOLD), None


def fuse_pool(weight: Tensor) -> Tensor:
    """The kernel of stride 2 that equals this one followed by a 2x2 average pool."""
    return functional.avg_pool2d(functional.pad(weight, (1, 1, 1, 1)), 2, stride=1)


class SpikeNet(Network):
    # Potentials take a few steps to charge from rest.
    context = 2
    lag = 0

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.streams = nn.ModuleDict(
            {
                name: nn.Sequential(
                    *(
                        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
                        for inputs, outputs in pairwise((CHANNELS[name], *WIDTHS))
                    )
                )
                for name in architecture.inputs
            }
        )
        self.merge = nn.Conv2d(WIDTHS[-1] * len(self.streams), MERGED, 5, padding=2, bias=False)
        width, height = architecture.size
        self.hidden = nn.Linear(MERGED * (width // 16) * (height // 16), _HIDDEN, bias=False)
        self.head = nn.Linear(_HIDDEN, len(architecture.classes), bias=False)

    def forward(self, clips: Clips) -> Tensor:
        return self.read_out(self.spikes(clips, fused=False).sum(1) / self.architecture.window)

    @property
    def memory(self) -> int | None:
        """Leaking potentials fade within a window. Unmodified ones keep time with their resets."""
        return 2 * self.architecture.window if self.architecture.leak < 1 else None

    def layers(self, name: str) -> list[nn.Conv2d]:
        return [conv for conv in self.streams[name].children() if isinstance(conv, nn.Conv2d)]

    def spikes(self, clips: Clips, fused: bool = True) -> Tensor:
        """The last layers' spikes: batch x time x channels x height x width."""
        lasts = [deque(self.blocks(name, clips[name], fused), 1)[0][1] for name in self.streams]
        return torch.cat(lasts, 1).unflatten(0, (len(clips[self.architecture.inputs[0]]), -1))

    def blocks(
        self, name: str, clips: Tensor, fused: bool = True
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """The currents and spikes of each block in one stream, with time folded into the batch."""
        frames = frames_of(clips)
        for conv in self.layers(name):
            if fused:
                currents = functional.conv2d(frames, fuse_pool(conv.weight), None, 2, 1)
            else:
                currents = functional.avg_pool2d(conv(frames), 2)
            frames = self.fire(currents, len(clips))
            yield currents, frames

    def fire(self, currents: Tensor, batch: int) -> Tensor:
        by_clip = currents.unflatten(0, (batch, -1))
        return IntegrateAndFire.apply(by_clip, self.architecture.leak).flatten(0, 1)

    def read_out(self, rates: Tensor) -> Tensor:
        return self.head(self.hidden(functional.avg_pool2d(self.merge(rates), 2).flatten(1)))

    def read_out_weights(self) -> Tensor:
        """Being linear, the read-out is one weight a neuron: classes x channels x the map."""
        width, height = self.architecture.size
        by_cell = (self.head.weight @ self.hidden.weight).view(
            -1, MERGED, height // 16, width // 16
        )
        unpooled = functional.interpolate(by_cell, scale_factor=2) / 4
        return functional.conv_transpose2d(unpooled, self.merge.weight, padding=2)

    def evidence(self, clips: Clips) -> Tensor:
        """The logits of each step's spikes alone: batch x time x classes."""
        return self._compute_logits(self.spikes(clips))

    def compute_training_loss(self, clips: Clips, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Adds a penalty for each block that fires more often than _MAX_SPIKE_RATE."""
        rates = []
        outputs = []
        for name in self.streams:
            block_spikes = [spikes for _, spikes in self.blocks(name, clips[name])]
            rates += [spikes.mean(dtype=torch.float32) for spikes in block_spikes]
            outputs.append(block_spikes[-1])
        spikes = torch.cat(outputs, 1).unflatten(0, (len(targets), -1))
        logits = self._compute_logits(spikes)[:, self.context :].mean(1)
        excess = (torch.stack(rates) - _MAX_SPIKE_RATE).relu().sum()
        return self.loss(logits, targets) + _SPIKE_RATE_PENALTY * excess, logits

    def _compute_logits(self, spikes: Tensor) -> Tensor:
        spikes = spikes.permute(0, 1, 3, 4, 2).flatten(2)
        # A sum over 76,800 neurons needs more digits than 16 bits have.
        with torch.autocast(spikes.device.type, enabled=False):
            return spikes.float() @ self.read_out_weights().permute(2, 3, 1, 0).flatten(0, 2)

    def step_logits(self, clips: Clips) -> Tensor:
        return self.evidence(clips)[:, self.context :]

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, targets)

    def paper_loss(self, clips: Clips, targets: Tensor) -> Tensor:
        accumulated = self.evidence(clips).cumsum(1) / self.architecture.window
        return self.loss(accumulated, targets[:, None].expand_as(accumulated))
