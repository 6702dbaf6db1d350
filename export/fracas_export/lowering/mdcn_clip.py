"""MDCN in the paper's exact form: 3D convolutions over a whole window of frames."""

from collections.abc import Mapping

import numpy as np
from torch import nn

from fracas.inference.inputs import CHANNELS, FLOW_SHRINK, input_shape
from fracas_export.lowering import mdcn_step
from fracas_export.lowering.graph import Graph
from fracas_export.lowering.weights import fold_norm
from fracas_export.networks.mdcn import Block, Mdcn, Stream


def lower(graph: Graph, network: Mdcn, alert: int) -> int:
    """Keep a ring of frames and run the whole network on it each step."""
    architecture = network.architecture
    width, height = architecture.size
    frames = []
    for name in architecture.inputs:
        frame = graph.input(name, input_shape(name, architecture.size))
        frames.append(frame if name == "rgb" else _enlarge(graph, frame))
    channels = [CHANNELS[name] for name in architecture.inputs]
    frame = graph.reshape(graph.concat(frames), 1, -1, 1, height, width)
    shape = (1, sum(channels), architecture.window, height, width)
    ring = graph.ring(frame, shape, axis=2, filling=graph.during_first(1, len(shape)))
    clips: dict[str, str] = {
        name: graph.slice(ring, sum(channels[:index]), sum(channels[: index + 1]))
        for index, name in enumerate(architecture.inputs)
    }
    _network(graph, network, alert, clips)
    return 1


def lower_stateless(graph: Graph, network: Mdcn, alert: int) -> None:
    """A clip in and one score out, as the paper runs it. Benchmarks compare against this."""
    architecture = network.architecture
    width, height = architecture.size
    clips: dict[str, str] = {
        name: graph.input(name, (1, CHANNELS[name], architecture.window, height, width))
        for name in architecture.inputs
    }
    _network(graph, network, alert, clips)


def _enlarge(graph: Graph, flow: str) -> str:
    return graph.op(
        "Resize",
        flow,
        "",
        np.array([1.0, 1.0, FLOW_SHRINK, FLOW_SHRINK]),
        mode="nearest",
        nearest_mode="floor",
        coordinate_transformation_mode="asymmetric",
    )


def _network(graph: Graph, network: Mdcn, alert: int, clips: Mapping[str, str]) -> None:
    streams = [_stream(graph, stream, clips[name]) for name, stream in network.named_streams()]
    maps = graph.op("ReduceMean", graph.concat(streams), axes=[2], keepdims=0)
    mdcn_step.head(graph, network, alert, graph.op("GlobalAveragePool", maps), maps)


def _stream(graph: Graph, stream: Stream, clip: str) -> str:
    def pool(value: str) -> str:
        return graph.op(
            "MaxPool", value, kernel_shape=[1, 3, 3], strides=[1, 2, 2], pads=[0, 1, 1] * 2
        )

    def pointwise(conv: nn.Conv3d, value: str) -> str:
        assert conv.bias is not None
        return graph.conv(value, conv.weight, conv.bias, strides=conv.stride)

    clip = pool(graph.op("Relu", graph.conv(clip, *fold_norm(stream.stem), strides=[1, 2, 2])))
    for block in stream.blocks:
        assert isinstance(block, Block)
        layers = (block.temporal, block.spatial, block.joint)
        branches = graph.concat([graph.conv(clip, *fold_norm(layer)) for layer in layers])
        halves = [pointwise(block.reduce, pool(branches))]
        if block.skip is not None:
            halves.append(pointwise(block.skip, clip))
        clip = graph.op("Relu", graph.concat(halves))
    return clip
