"""MobileNetV4-small on the last 0.9 s of changes between frames. It never sees the scenery."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fracas_export.architecture import CALM, Architecture
from fracas_export.networks.base import Clips, Network

CHANGES = 3
"""Consecutive changes that make up one moment, as the three channels of a picture."""
MOMENTS = 3
"""Consecutive moments whose early features are joined."""

# Outputs, kernel, stride.
_EARLY = ((32, 3, 2), (32, 3, 2), (32, 1, 1), (96, 3, 2), (64, 1, 1))
# Depthwise kernels before and after expanding, expanded width, outputs, stride. The published
# network has four more blocks, which a Nano cannot afford for eight cameras.
_LATE = (
    ((5, 5, 192, 96, 2), *[(0, 3, 192, 96, 1)] * 4, (3, 0, 384, 96, 1)),
    ((3, 3, 576, 128, 2), (5, 5, 512, 128, 1)),
)
_REMEMBERED = 192
EARLY_WIDTH, _FEATURES = _EARLY[-1][0], 960


class Layer(nn.Module):
    """Convolution, batch norm and perhaps a ReLU."""

    def __init__(self, conv: nn.Conv2d, relu: bool) -> None:
        super().__init__()
        self.conv, self.norm, self.relu = conv, nn.BatchNorm2d(conv.out_channels), relu

    def forward(self, maps: Tensor) -> Tensor:
        if self.conv.groups == 1:
            maps = self.conv(maps)
        else:
            # On a CPU, depthwise convolutions train several times slower in 16 bits.
            with torch.autocast(maps.device.type, enabled=False):
                maps = self.conv(maps.float()).to(maps.dtype)
        maps = self.norm(maps)
        return maps.relu_() if self.relu else maps


class Residual(nn.Sequential):
    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


class MotionNet(Network):
    context = CHANGES * MOMENTS - 1
    lag = 0
    remembered: Tensor
    """What tuning must leave alone; see training/tune.py."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.early, self.late = _early(), _late()
        self.join = nn.Conv2d(MOMENTS * EARLY_WIDTH, EARLY_WIDTH, 1, bias=False)
        self.head = nn.Conv2d(_FEATURES, len(architecture.classes), 1)
        self.register_buffer("remembered", torch.zeros(_REMEMBERED, _FEATURES))
        # Each channel starts from one of the moments, so pretrained layers after it still fit.
        channels = torch.arange(EARLY_WIDTH)
        sources = channels + EARLY_WIDTH * (channels % MOMENTS)
        self.join.weight.data[..., 0, 0] = functional.one_hot(sources, self.join.in_channels)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, clips: Clips) -> Tensor:
        return self.pooled(self.step_logits(clips).mean(1))

    def step_logits(self, clips: Clips) -> Tensor:
        features = self.features(clips)
        return self.head(features.flatten(0, 1)).unflatten(0, features.shape[:2])

    def features(self, clips: Clips) -> Tensor:
        """Maps for each step. Training skips the moments that share a change with another."""
        stride = CHANGES if self.training else 1
        stacks = clips["change"][:, 0].unfold(1, CHANGES, stride)
        early = self.early(stacks.flatten(0, 1).contiguous().permute(0, 3, 1, 2))
        early, apart = early.permute(0, 2, 3, 1).unflatten(0, (len(stacks), -1)), CHANGES // stride
        steps = early.shape[1] - (MOMENTS - 1) * apart
        moments = torch.cat([early.narrow(1, m * apart, steps) for m in range(MOMENTS)], -1)
        maps = self.late(self.join(moments.flatten(0, 1).permute(0, 3, 1, 2)))
        return maps.unflatten(0, (len(stacks), -1))

    def pooled(self, means: Tensor) -> Tensor:
        """A soft maximum over places, after the mean over time.

        One small fight can then carry a wide view, while motion that only passes through cannot.
        """
        cells = means.flatten(-2)
        return cells.logsumexp(-1) - math.log(cells.shape[-1])

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        # Some place is calm in every picture, so calm is no class to look for.
        sought = [i for i, name in enumerate(self.architecture.classes) if name != CALM]
        return functional.binary_cross_entropy_with_logits(logits[:, sought], targets[:, sought])


def _dense(inputs: int, outputs: int, side: int = 1, stride: int = 1, relu: bool = True) -> Layer:
    return Layer(nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False), relu)


def _depthwise(width: int, side: int, stride: int, relu: bool) -> list[Layer]:
    if not side:
        return []
    return [Layer(nn.Conv2d(width, width, side, stride, side // 2, groups=width, bias=False), relu)]


def _early() -> nn.Sequential:
    widths = [CHANGES, *(outputs for outputs, _, _ in _EARLY)]
    return nn.Sequential(*(_dense(w, *layer) for w, layer in zip(widths, _EARLY, strict=False)))


def _late() -> nn.Sequential:
    blocks, width = [], EARLY_WIDTH
    for before, after, expanded, outputs, stride in (block for stage in _LATE for block in stage):
        parts = [
            *_depthwise(width, before, 1, relu=False),
            _dense(width, expanded),
            *_depthwise(expanded, after, stride, relu=True),
            _dense(expanded, outputs, relu=False),
        ]
        blocks.append((Residual if stride == 1 else nn.Sequential)(*parts))
        width = outputs
    return nn.Sequential(*blocks, _dense(width, _FEATURES))


def imagenet_names() -> list[tuple[str, str]]:
    """timm's names for each layer's convolution and norm, in this module's order."""
    plain = [f"blocks.{stage}.{index}" for stage in (0, 1) for index in (0, 1)]
    names = [("conv_stem", "bn1"), *((f"{block}.conv", f"{block}.bn1") for block in plain)]
    for stage, blocks in enumerate(_LATE, 2):
        for index, (before, after, *_) in enumerate(blocks):
            parts = ["dw_start"] * bool(before) + ["pw_exp"] + ["dw_mid"] * bool(after)
            for part in (*parts, "pw_proj"):
                layer = f"blocks.{stage}.{index}.{part}"
                names.append((f"{layer}.conv", f"{layer}.bn"))
    return [*names, ("blocks.4.0.conv", "blocks.4.0.bn1")]
