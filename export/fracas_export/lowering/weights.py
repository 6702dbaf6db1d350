"""Rewrites of weights that keep a network's answers and save work."""

import torch
from torch import Tensor

from fracas.inference.inputs import FLOW_SHRINK
from fracas_export.networks.mdcn import NormedConv
from fracas_export.networks.motion import Layer

# Directions this much weaker than the strongest are float32 rounding, not learnt weights.
_ROUNDING = 1e-5


def fold_norm(layer: NormedConv | Layer) -> tuple[Tensor, Tensor]:
    """The weight and bias of one convolution that includes the batch norm."""
    conv, norm = layer.conv, layer.norm
    assert norm.running_mean is not None and norm.running_var is not None
    weight, bias = torch.nn.utils.fuse_conv_bn_weights(
        conv.weight,
        conv.bias,
        norm.running_mean,
        norm.running_var,
        norm.eps,
        norm.weight,
        norm.bias,
    )
    return weight.detach(), bias.detach()


def taps_as_inputs(weight: Tensor) -> Tensor:
    """A 3D kernel as a 2D one over frames stacked along the channels, oldest first."""
    return weight.transpose(1, 2).flatten(1, 2)


def factor_inputs(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The fewest mixtures of input channels that a kernel uses, and the kernel over those."""
    by_input = weight.transpose(0, 1).flatten(1).double()
    directions, strengths, _ = torch.linalg.svd(by_input, full_matrices=False)
    mixtures = directions[:, strengths >= strengths[0] * _ROUNDING].T.float()
    return mixtures, torch.einsum("mc,oc...->om...", mixtures, weight)


def strided_kernel(name: str, weight: Tensor, pad: int) -> tuple[Tensor, dict[str, list[int]]]:
    """The weight and attributes for a convolution of stride 2 on the named input.

    Flow comes at half size and the networks repeat each pixel, so neighbouring taps that would
    read the same pixel are summed instead.
    """
    if name == "rgb":
        return weight, {"strides": [2, 2], "pads": [pad] * 4}
    offsets = (torch.arange(weight.shape[-1]) - pad) // FLOW_SHRINK
    summing = torch.nn.functional.one_hot(offsets - offsets[0]).float()
    before, after = -int(offsets[0]), int(offsets[-1])
    return summing.T @ weight @ summing, {"pads": [before, before, after, after]}
