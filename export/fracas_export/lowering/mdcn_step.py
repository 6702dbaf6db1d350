"""MDCN as a 2D graph that takes one frame a step and keeps a ring of features."""

import torch
from torch import Tensor

from fracas.inference.inputs import input_shape
from fracas.inference.model import SCORE, WHERE
from fracas_export.lowering.graph import Graph
from fracas_export.lowering.weights import (
    factor_inputs,
    fold_norm,
    strided_kernel,
    taps_as_inputs,
)
from fracas_export.networks.mdcn import WIDTHS, Block, Mdcn, Stream


def lower(graph: Graph, network: Mdcn, alert: int) -> int:
    """Returns how many steps of a still picture fill the state."""
    architecture, settle = network.architecture, network.context + 1
    maps = graph.concat(
        [
            _stream(graph, name, stream, architecture.size)
            for name, stream in network.named_streams()
        ]
    )
    features = graph.op("GlobalAveragePool", maps)
    shape = (1, network.head.in_features, architecture.window, 1)
    ring = graph.ring(features, shape, axis=2, filling=graph.during_first(settle, len(shape)))
    head(graph, network, alert, graph.op("GlobalAveragePool", ring), maps)
    return settle


def head(graph: Graph, network: Mdcn, alert: int, features: str, maps: str) -> None:
    weight, bias = network.head.weight[:, :, None, None], network.head.bias
    logits = graph.reshape(graph.conv(features, weight, bias), 1, -1)
    graph.output(SCORE, graph.slice(graph.op("Softmax", logits, axis=1), alert, alert + 1))
    graph.output(WHERE, graph.conv(maps, weight[alert : alert + 1] - weight.mean(0)))


def _stream(graph: Graph, name: str, stream: Stream, size: tuple[int, int]) -> str:
    stem = _stem(graph, name, *fold_norm(stream.stem), input_shape(name, size))
    value = _pool(graph, graph.op("Relu", stem))
    width, height = (-(-side // 4) for side in size)
    for channels, block in zip(WIDTHS, stream.blocks, strict=True):
        assert isinstance(block, Block)
        frames = graph.history(f"{name}.{channels}", value, (1, channels, height, width), 3)
        value = _block(graph, block, frames)
        width, height = -(-width // 2), -(-height // 2)
    return value


def _stem(graph: Graph, name: str, weight: Tensor, bias: Tensor, shape: tuple[int, ...]) -> str:
    """The stem is half of the arithmetic, so it is lowered by what its weights really use."""
    value, (_, channels, height, width) = graph.input(name, shape), shape
    taps, pad = weight.shape[2], weight.shape[-1] // 2
    if len(factor_inputs(taps_as_inputs(weight))[0]) == channels * taps:
        return _stem_by_partial_sums(graph, name, weight, bias, shape)

    colours, by_colour = factor_inputs(weight)
    if len(colours) < channels:
        # As a 1x1 convolution this would be padded to the CPU's vector width.
        mixed = graph.op("MatMul", colours[None], graph.reshape(value, 1, -1, height * width))
        value, weight = graph.reshape(mixed, 1, -1, height, width), by_colour
    first, *_, last = weight.abs().sum((0, 1, 3, 4)).nonzero().flatten().repeat_interleave(2)
    shape, weight = (1, weight.shape[1], height, width), weight[:, :, first : last + 1]
    frames = graph.history(name, value, shape, max(taps - int(last), 2))
    # Large weights cancel between frames, so in 16 bits the differences must be taken first.
    change = graph.op("Sub", frames[-2], frames[-1])
    changes = graph.history(f"{name}.change", change, shape, taps - int(first) - 1)
    stacked = graph.concat([*changes[: last - first], frames[last - taps]])
    kernel, attributes = strided_kernel(name, taps_as_inputs(weight.cumsum(2)), pad)
    return graph.conv(stacked, kernel, bias, **attributes)


def _stem_by_partial_sums(
    graph: Graph, name: str, weight: Tensor, bias: Tensor, shape: tuple[int, ...]
) -> str:
    """Convolve each frame once with every tap, and carry the sums that are not yet complete."""
    outputs, _, taps, _, side = weight.shape
    kernel, attributes = strided_kernel(name, torch.cat(weight.unbind(2)), side // 2)
    biases = torch.cat([bias, torch.zeros(outputs * (taps - 1))])
    terms = graph.conv(name, kernel, biases, **attributes)
    stride = attributes.get("strides", [1])[0]
    total, *later = (graph.slice(terms, tap * outputs, (tap + 1) * outputs) for tap in range(taps))
    for tap, term in enumerate(later):
        carried = graph.state(f"{name}.{tap}", (1, outputs, shape[2] // stride, shape[3] // stride))
        graph.keep(carried, total)
        total = graph.op("Add", carried, term)
    return total


def _block(graph: Graph, block: Block, frames: list[str]) -> str:
    stacked, middle = graph.concat(frames), frames[1]
    branches = []
    for layer, value in (
        (block.temporal, stacked),
        (block.spatial, middle),
        (block.joint, stacked),
    ):
        weight, bias = fold_norm(layer)
        branches.append(_pool(graph, graph.conv(value, taps_as_inputs(weight), bias)))
    parts = [(block.reduce, graph.concat(branches))]
    if block.skip is not None:
        parts.append((block.skip, middle))
    halves = []
    for conv, value in parts:
        assert conv.bias is not None
        reduced = graph.conv(value, conv.weight[:, :, 0], conv.bias, strides=conv.stride[1:])
        halves.append(graph.op("Relu", reduced))
    return graph.concat(halves)


def _pool(graph: Graph, value: str) -> str:
    return graph.op("MaxPool", value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
