"""Where the short recipe starts each network, so that it learns in minutes."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from fracas.inference.inputs import CHANNELS
from fracas_export.models.pretrained import MOBILENET, download_weights
from fracas_export.networks.base import Clips, Network, clips_of, frames_of
from fracas_export.networks.mdcn import Mdcn
from fracas_export.networks.motion import Layer, MotionNet, imagenet_names
from fracas_export.networks.spike import MERGED, SpikeNet, fuse_pool

_LUMA = torch.tensor([[0.299, 0.587, 0.114]])
_NOW, _CHANGE_BEFORE, _CHANGE_AFTER = torch.tensor(
    [[0, 0, 1.0, 0, 0], [0, -1, 1, 0, 0], [0, 0, -1, 1, 0]]
)
# Changes between frames are far fainter than the picture itself.
_CHANGE_GAIN = 12
_MIXTURES = {
    "rgb": (_LUMA, [_NOW, _CHANGE_GAIN * _CHANGE_BEFORE, _CHANGE_GAIN * _CHANGE_AFTER]),
    "flow": (torch.eye(2), [_NOW, _CHANGE_AFTER]),
}
_FIRING_SPREAD = 0.35


class MotionStem(nn.Module):
    """MDCN's 5x7x7 stem, limited to fixed mixtures of its inputs: brightness and its changes.

    Left free, a stem trained on so few clips learns the scenery and not the motion. This one
    also trains and runs faster, and is saved as ordinary 5x7x7 weights.
    """

    mixtures: Tensor

    def __init__(self, name: str, conv: nn.Conv3d, fresh: bool) -> None:
        super().__init__()
        colours, taps = _MIXTURES[name]
        mixtures = torch.stack([torch.outer(colour, tap) for colour in colours for tap in taps])
        self.register_buffer("mixtures", mixtures)
        self.conv = nn.Conv2d(len(mixtures), conv.out_channels, 7, 2, 3)
        if not fresh:
            unmix = torch.linalg.pinv(mixtures.flatten(1))
            self.conv.weight.data = torch.einsum("oiyx,im->omyx", conv.weight.flatten(1, 2), unmix)
            self.conv.bias = conv.bias

    def forward(self, clips: Tensor) -> Tensor:
        steps = clips.shape[2] - self.mixtures.shape[2] + 1
        # Differences are taken before any rounding to 16 bits.
        with torch.autocast(clips.device.type, enabled=False):
            bands = torch.stack(
                [functional.pad(self.mixtures, (s, steps - 1 - s)) for s in range(steps)]
            )
            mixed = bands.flatten(2).flatten(0, 1) @ clips.flatten(1, 2).flatten(2)
        mixed = mixed.view(len(clips), steps, -1, *clips.shape[3:]).transpose(1, 2)
        return clips_of(self.conv(frames_of(mixed)), len(clips))

    def full_weight(self) -> Tensor:
        return torch.einsum("omyx,mct->octyx", self.conv.weight, self.mixtures).detach()


@contextmanager
def motion_stems(network: Network, borrowed: set[str]) -> Iterator[None]:
    """Train with motion stems, except where borrowed weights do not fit in one."""
    swapped = []
    for name, stream in network.named_streams() if isinstance(network, Mdcn) else []:
        conv, fresh = stream.stem.conv, f"streams.{name}.stem.conv.weight" not in borrowed
        stem = MotionStem(name, conv, fresh)
        if fresh or torch.allclose(stem.full_weight(), conv.weight, atol=1e-4):
            stream.stem.add_module("conv", stem)
            swapped.append((stream.stem, conv, stem))
    yield
    for layer, conv, stem in swapped:
        conv.weight.data, conv.bias = stem.full_weight(), stem.conv.bias
        layer.add_module("conv", conv)


class _Edges(nn.Module):
    """Makes all filters but one blind to level, which is so much stronger than any edge."""

    def forward(self, weight: Tensor) -> Tensor:
        return torch.cat([weight[:1], weight[1:] - weight[1:].mean((2, 3), keepdim=True)])


class _SharedAcrossCells(nn.Module):
    """Gives every cell the same read-out. Free weights learn where the training fights were."""

    def forward(self, weight: Tensor) -> Tensor:
        by_cell = weight.unflatten(1, (MERGED, -1))
        return by_cell.mean(2, keepdim=True).expand_as(by_cell).flatten(1)


@contextmanager
def constrain_spike_net(network: SpikeNet) -> Iterator[None]:
    """Keep each constraint while training, if the starting weights satisfy it."""
    constraints = ((network.layers("rgb")[0], _Edges()), (network.hidden, _SharedAcrossCells()))
    constrained = []
    for layer, constraint in constraints:
        if torch.allclose(constraint(layer.weight), layer.weight, atol=1e-4):
            parametrize.register_parametrization(layer, "weight", constraint)
            constrained.append(layer)
    yield
    for layer in constrained:
        parametrize.remove_parametrizations(layer, "weight")


@torch.no_grad()
def tune_firing(network: SpikeNet, clips: Clips) -> None:
    """Scale each filter until its neurons fire now and then; a silent neuron gets no gradient."""
    for name in network.streams:
        frames = frames_of(clips[name])
        for conv in network.layers(name):
            if conv.in_channels == CHANNELS["rgb"]:
                conv.weight[:] = _Edges()(conv.weight)
            currents = functional.conv2d(frames, fuse_pool(conv.weight), None, 2, 1)
            scale = _FIRING_SPREAD / (currents.square().mean((0, 2, 3)).sqrt() + 1e-3)
            conv.weight *= scale[:, None, None, None]
            frames = network.fire(currents * scale[:, None, None], len(clips[name]))
    # A fight means the same anywhere in the picture, so the read-out starts alike everywhere.
    by_cell = network.hidden.weight.view(len(network.hidden.weight), MERGED, -1)
    by_cell[:] = torch.randn(len(by_cell), MERGED, 1) * 4 / by_cell.shape[2]


def load_imagenet(network: MotionNet) -> None:
    weights = load_file(download_weights(MOBILENET, "Offline, use --init motion."))
    layers = [module for module in network.modules() if isinstance(module, Layer)]
    for layer, names in zip(layers, imagenet_names(), strict=True):
        for part, name in zip((layer.conv, layer.norm), names, strict=True):
            part.load_state_dict({key: weights[f"{name}.{key}"] for key in part.state_dict()})
