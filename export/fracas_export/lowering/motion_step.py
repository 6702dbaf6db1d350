"""The motion network as one step, with recent changes, features and maps as state."""

import torch
from torch import nn

from fracas.inference.inputs import input_shape
from fracas.inference.model import SCORE, WHERE
from fracas_export.lowering.graph import Graph
from fracas_export.lowering.weights import fold_norm
from fracas_export.networks.motion import CHANGES, MOMENTS, Layer, MotionNet, Residual

_CELL_PIXELS = 32


def lower(graph: Graph, network: MotionNet, alert: int) -> int:
    """Returns how many steps of a still picture fill the state."""
    architecture = network.architecture
    shape = input_shape("change", architecture.size)
    changes = graph.history("change", graph.input("change", shape), shape, CHANGES)
    early = _module(graph, network.early, graph.concat(changes))
    features = _module(graph, network.late, _joined(graph, network, early, shape))
    assert network.head.bias is not None
    only = slice(alert, alert + 1)
    logits = graph.conv(features, network.head.weight[only], network.head.bias[only])
    cells = [-(-side // _CELL_PIXELS) for side in shape[2:]]
    ring = graph.ring(logits, (1, architecture.window, *cells), 1, graph.during_first(1, rank=4))
    graph.output(WHERE, where := graph.op("ReduceMean", ring, axes=[1]))
    # The peak is taken out first, because exp overflows FP16 at 11.
    peak = graph.op("ReduceMax", where, axes=[2, 3])
    spread = graph.op("GlobalAveragePool", graph.op("Exp", graph.op("Sub", where, peak)))
    logit = graph.op("Add", peak, graph.op("Log", spread))
    graph.output(SCORE, graph.op("Sigmoid", graph.reshape(logit, 1, 1)))
    return 1


@torch.no_grad()
def _joined(graph: Graph, network: MotionNet, early: str, shape: tuple[int, ...]) -> str:
    """Features are kept less those of a still picture, so that a state of zeros is a still past."""
    still = network.early(torch.zeros(1, CHANGES, *shape[2:])).contiguous()
    span = CHANGES * (MOMENTS - 1) + 1
    past = graph.history("early", graph.op("Sub", early, still), still.shape, span)
    joined = graph.conv(graph.concat(past[::CHANGES]), network.join.weight)
    return graph.op("Add", joined, network.join(still.repeat(1, MOMENTS, 1, 1)))


def _module(graph: Graph, module: nn.Module, value: str) -> str:
    if isinstance(module, Layer):
        conv = module.conv
        value = graph.conv(value, *fold_norm(module), strides=conv.stride, group=conv.groups)
        return graph.op("Relu", value) if module.relu else value
    result = value
    for part in module.children():
        result = _module(graph, part, result)
    return graph.op("Add", result, value) if isinstance(module, Residual) else result
