"""2s-MDCN, the two-stream multi-dimensional convolutional network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fracas.inference.inputs import CHANNELS
from fracas_export.architecture import Architecture
from fracas_export.networks.base import Clips, Network, clips_of, frames_of

WIDTHS = (8, 16, 32, 64)
FEATURES = 2 * WIDTHS[-1]
_HALVE = (1, 2, 2)


class NormedConv(nn.Module):
    """A convolution with batch norm. It pads space but not time, as a live stream has no ends."""

    def __init__(self, inputs: int, outputs: int, taps: int, side: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv3d(
            inputs, outputs, (taps, side, side), (1, stride, stride), (0, side // 2, side // 2)
        )
        self.norm = nn.BatchNorm3d(outputs)

    def forward(self, clips: Tensor) -> Tensor:
        return self.norm(self.conv(clips))


class Block(nn.Module):
    """Convolutions over time, space and both; doubles the channels and halves the picture."""

    def __init__(self, width: int, skip: bool) -> None:
        super().__init__()
        self.temporal = NormedConv(width, 2 * width, taps=3, side=1)
        self.spatial = NormedConv(width, 2 * width, taps=1, side=3)
        self.joint = NormedConv(width, 2 * width, taps=3, side=3)
        self.reduce = nn.Conv3d(6 * width, width if skip else 2 * width, 1)
        self.skip = nn.Conv3d(width, width, 1, _HALVE) if skip else None

    def forward(self, clips: Tensor) -> Tensor:
        middle = clips[:, :, 1:-1]
        branches = [self.temporal(clips), self.spatial(middle), self.joint(clips)]
        reduced = self.reduce(torch.cat([_pool(branch) for branch in branches], 1))
        if self.skip is not None:
            reduced = torch.cat([reduced, self.skip(middle)], 1)
        return reduced.relu()


class Stream(nn.Module):
    def __init__(self, channels: int, skip: bool) -> None:
        super().__init__()
        self.stem = NormedConv(channels, WIDTHS[0], taps=5, side=7, stride=2)
        self.blocks = nn.ModuleList(Block(width, skip) for width in WIDTHS)

    def forward(self, clips: Tensor, pad_time: bool) -> Tensor:
        """Batch x time x features."""

        def padded(clips: Tensor, frames: int) -> Tensor:
            return functional.pad(clips, (0, 0, 0, 0, frames, frames)) if pad_time else clips

        clips = _pool(self.stem(padded(clips, 2))).relu()
        for block in self.blocks:
            clips = block(padded(clips, 1))
        return clips.mean((3, 4)).transpose(1, 2)


class Mdcn(Network):
    lag = 2 + len(WIDTHS)
    context = 2 * lag

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.streams = nn.ModuleDict(
            {name: Stream(CHANNELS[name], architecture.skip) for name in architecture.inputs}
        )
        self.head = nn.Linear(FEATURES * len(self.streams), len(architecture.classes))

    def forward(self, clips: Clips) -> Tensor:
        return self.head(self.features(clips, pad_time=True).mean(1))

    def named_streams(self) -> list[tuple[str, Stream]]:
        return [(name, s) for name, s in self.streams.items() if isinstance(s, Stream)]

    def features(self, clips: Clips, pad_time: bool) -> Tensor:
        return torch.cat(
            [stream(clips[name], pad_time) for name, stream in self.streams.items()], 2
        )

    def step_logits(self, clips: Clips) -> Tensor:
        return self.head(self.features(clips, pad_time=False))

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets)


def _pool(clips: Tensor) -> Tensor:
    """The paper's 1x3x3 max pool; PyTorch's 2D kernel is the faster one."""
    return clips_of(functional.max_pool2d(frames_of(clips), 3, 2, 1), len(clips))
