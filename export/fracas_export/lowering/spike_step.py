"""SpikeConvFlowNet as one step of its neurons, with membranes and accumulators as state."""

import math

import numpy as np
import torch

from fracas.inference.inputs import CHANNELS, input_shape
from fracas.inference.model import SCORE, WHERE
from fracas_export.lowering.graph import Graph, Operand
from fracas_export.lowering.weights import strided_kernel
from fracas_export.networks.spike import THRESHOLD, WIDTHS, SpikeNet, fuse_pool

_WHERE_CELL = 5
# A ramp this steep stands in for the threshold's step. It is the largest power of 2 in FP16.
_STEEP = 2.0**15
# Without any current, a leaking potential ends as a subnormal number, which many CPUs are slow on.
_TRICKLE = 1e-12


def lower(graph: Graph, network: SpikeNet, alert: int) -> int:
    """Returns how many steps of a still picture fill the state."""
    architecture = network.architecture
    kept = architecture.leak if architecture.leak < 1 else _cleared_each(graph, architecture.window)
    read_out = network.read_out_weights()[alert : alert + 1].split(WIDTHS[-1], 1)
    evidence = []
    for name, weights in zip(architecture.inputs, read_out, strict=True):
        value = graph.input(name, input_shape(name, architecture.size))
        width, height = architecture.size
        for index, conv in enumerate(network.layers(name)):
            source = "rgb" if index else name
            kernel, attributes = strided_kernel(source, fuse_pool(conv.weight), pad=1)
            width, height = width // 2, height // 2
            membrane = graph.state(f"{name}.{index}", (1, conv.out_channels, height, width))
            trickle = torch.full((conv.out_channels,), _TRICKLE)
            value = _fire(graph, membrane, graph.conv(value, kernel, trickle, **attributes), kept)
        # Scaled so that averages stand in for sums: tiny weights would vanish in FP16.
        weighted = graph.op("Mul", value, weights * width * height)
        evidence.append(graph.op("ReduceSum", weighted, np.array([1])))
    cell = [math.gcd(side, _WHERE_CELL) for side in (height, width)]
    where = graph.op("AveragePool", graph.op("Add", *evidence), kernel_shape=cell, strides=cell)
    graph.output(WHERE, where)
    # The read-out is linear, so accumulating after it gives the same sums from far less state.
    ring = graph.ring(graph.op("GlobalAveragePool", where), (1, 1, architecture.window, 1), axis=2)
    logit = graph.reshape(graph.op("GlobalAveragePool", ring), 1, 1)
    graph.output(SCORE, graph.op("Sigmoid", logit))
    return architecture.window + network.context


def lower_as_published(graph: Graph, network: SpikeNet) -> None:
    """One step as the paper describes it, up to the accumulators. Benchmarks compare with this."""
    architecture, spikes = network.architecture, []
    for name in architecture.inputs:
        width, height = architecture.size
        value = graph.input(name, (1, CHANNELS[name], height, width))
        for index, conv in enumerate(network.layers(name)):
            width, height = width // 2, height // 2
            membrane = graph.state(f"{name}.{index}", (1, conv.out_channels, height, width))
            current = _halve(graph, graph.conv(value, conv.weight))
            value = _fire_as_published(graph, membrane, current, architecture.leak)
        spikes.append(value)
    graph.output("spikes", graph.concat(spikes))


def lower_read_out(graph: Graph, network: SpikeNet, alert: int) -> None:
    """The rest of the published network: from a window's spike rates to its score."""
    width, height = network.architecture.size
    rates = graph.input("rates", (1, network.merge.in_channels, height // 8, width // 8))
    value = graph.reshape(_halve(graph, graph.conv(rates, network.merge.weight)), 1, -1)
    for weight in (network.hidden.weight, network.head.weight[alert : alert + 1]):
        value = graph.op("MatMul", value, weight.T.contiguous())
    graph.output(SCORE, graph.op("Sigmoid", value))


def _halve(graph: Graph, value: str) -> str:
    return graph.op("AveragePool", value, kernel_shape=[2, 2], strides=[2, 2])


def _fire(graph: Graph, membrane: str, current: str, kept: Operand) -> str:
    """Passes over the neurons are a third of a step's time, so this makes only four.

    Potentials are stored negated, which lets ThresholdedRelu do the reset.
    """
    negated = graph.op("Sub", membrane, current)
    reset = graph.op("ThresholdedRelu", negated, alpha=-THRESHOLD)
    graph.keep(membrane, graph.op("Mul", reset, kept))
    return graph.op("HardSigmoid", negated, alpha=-_STEEP, beta=-_STEEP * THRESHOLD)


def _fire_as_published(graph: Graph, membrane: str, current: str, leak: float) -> str:
    potential = graph.op("Add", membrane, current)
    spikes = graph.as_float(graph.op("Greater", potential, THRESHOLD))
    remaining = graph.op("HardSigmoid", spikes, alpha=-leak, beta=leak)  # leak * (1 - spikes)
    graph.keep(membrane, graph.op("Mul", potential, remaining))
    return spikes


def _cleared_each(graph: Graph, steps: int) -> str:
    """0 on every `steps`-th step, else 1. Unmodified neurons never forget unless cleared."""
    count = graph.state("count", (1, 1, 1, 1))
    kept = graph.as_float(graph.op("Less", count, steps - 1.5))
    graph.keep(count, graph.op("Mul", graph.op("Add", count, 1.0), kept))
    return kept
