"""The verifier as a stateless graph, whose encoder weights are external data."""

import hashlib
import json
import math
from pathlib import Path

import torch

from fracas.inference.inputs import CROP, input_shape
from fracas.inference.model import FEATURES, SCORE
from fracas.inference.weights import ExternalWeights
from fracas_export.lowering.graph import Graph
from fracas_export.models import video_encoder
from fracas_export.models.pretrained import VIDEO_ENCODER
from fracas_export.models.verifier import VerifierHead
from fracas_export.models.video_encoder import ENCODER_WIDTH, HEAD_COUNT, KEY_PREFIX, PATCH_SHAPE

_EMBEDDING = "embeddings.patch_embeddings.proj"
# Squares of the largest activations overflow FP16 unless they are scaled down first.
_NORM_PRESCALE = 1 / 4


class EncoderWeights:
    """The layout of the used tensors: in the hub's file, and in the file that a box keeps."""

    def __init__(self, hub_path: Path) -> None:
        prefixes = (_EMBEDDING, *(f"layer.{index}." for index in range(video_encoder.LAYER_COUNT)))
        self._tensors: dict[str, tuple[list[int], int]] = {}
        byte_ranges: list[tuple[int, int]] = []
        digest = hashlib.sha256()
        with hub_path.open("rb") as file:
            # A safetensors file starts with the length of its JSON header.
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            data_start = file.tell()
            keys = [key for key in header if key.removeprefix(KEY_PREFIX).startswith(prefixes)]
            offset = 0
            for key in sorted(keys, key=lambda key: header[key]["data_offsets"]):
                start, end = (data_start + each for each in header[key]["data_offsets"])
                file.seek(start)
                digest.update(file.read(end - start))
                self._tensors[key.removeprefix(KEY_PREFIX)] = header[key]["shape"], offset
                offset += end - start
                if byte_ranges and byte_ranges[-1][1] == start:
                    start = byte_ranges.pop()[0]
                byte_ranges.append((start, end))
        self.description = ExternalWeights(
            **VIDEO_ENCODER._asdict(), byte_ranges=tuple(byte_ranges), sha256=digest.hexdigest()
        )

    def add_to_graph(self, graph: Graph, key: str, shape: list[int] | None = None) -> str:
        stored_shape, offset = self._tensors[key]
        file_name = self.description.file_name
        return graph.add_external_constant(key, shape or stored_shape, file_name, offset)


def lower_verifier(graph: Graph, network: VerifierHead, weights: EncoderWeights) -> None:
    shape = input_shape(CROP, network.architecture.size)
    grid_shape = [size // patch for size, patch in zip(shape[1:], PATCH_SHAPE, strict=True)]
    builder = _EncoderBuilder(graph, weights, grid_shape)
    tokens = builder.embed(graph.input(CROP, shape), shape)
    for index in range(video_encoder.LAYER_COUNT):
        tokens = builder.add_layer(tokens, f"layer.{index}")
    features = graph.op("ReduceMean", builder.standardize(tokens), axes=[0])
    graph.output(FEATURES, features)
    logit = graph.op("Gemm", features, network.head.weight, network.head.bias, transB=1)
    graph.output(SCORE, graph.op("Sigmoid", logit))


class _EncoderBuilder:
    """Values are tokens x width. Opset 13 has no LayerNormalization or Gelu."""

    def __init__(self, graph: Graph, weights: EncoderWeights, grid_shape: list[int]) -> None:
        self._graph = graph
        self._weights = weights
        self._grid_shape = grid_shape
        self._head_width = ENCODER_WIDTH // HEAD_COUNT
        angles = video_encoder.compute_rotary_angles(grid_shape, torch.device("cpu"))
        self._cosines = graph.add_constant(angles.cos()[None])
        self._sines = graph.add_constant(angles.sin()[None])
        rotation = video_encoder.turn_pairs(torch.eye(self._head_width))
        self._rotation = graph.add_constant(rotation[None])

    def embed(self, crop: str, shape: tuple[int, ...]) -> str:
        """A 3D patch of two grey frames is a 2D patch of six channels."""
        graph = self._graph
        frame_count, *kernel = PATCH_SHAPE
        centered = graph.op("Sub", crop, video_encoder.PIXEL_MEAN)
        pixels = graph.op("Div", centered, video_encoder.PIXEL_DEVIATION)
        pairs = graph.reshape(pixels, self._grid_shape[0], frame_count, *shape[2:])
        weight_shape = [ENCODER_WIDTH, 3 * frame_count, *kernel]
        weight = self._weights.add_to_graph(graph, f"{_EMBEDDING}.weight", weight_shape)
        bias = self._weights.add_to_graph(graph, f"{_EMBEDDING}.bias")
        colour = graph.concat([pairs] * 3)
        maps = graph.op("Conv", colour, weight, bias, kernel_shape=kernel, strides=kernel)
        return graph.reshape(graph.op("Transpose", maps, perm=[0, 2, 3, 1]), -1, ENCODER_WIDTH)

    def add_layer(self, tokens: str, name: str) -> str:
        graph = self._graph
        attended = self._attend(self._normalize(tokens, f"{name}.norm1"), f"{name}.attention")
        tokens = graph.op("Add", tokens, attended)
        hidden = self._project(self._normalize(tokens, f"{name}.norm2"), f"{name}.mlp.fc1")
        gate = graph.op("Add", graph.op("Erf", graph.op("Div", hidden, math.sqrt(2))), 1.0)
        activated = graph.op("Mul", graph.op("Mul", hidden, gate), 0.5)
        return graph.op("Add", tokens, self._project(activated, f"{name}.mlp.fc2"))

    def standardize(self, tokens: str) -> str:
        graph = self._graph
        scaled = graph.op("Mul", tokens, _NORM_PRESCALE)
        centered = graph.op("Sub", scaled, graph.op("ReduceMean", scaled, axes=[1]))
        variance = graph.op("ReduceMean", graph.op("Mul", centered, centered), axes=[1])
        epsilon = video_encoder.NORM_EPSILON * _NORM_PRESCALE**2
        return graph.op("Div", centered, graph.op("Sqrt", graph.op("Add", variance, epsilon)))

    def _normalize(self, tokens: str, name: str) -> str:
        weight, bias = self._add_parameters(name, [1, ENCODER_WIDTH])
        return self._graph.op("Add", self._graph.op("Mul", self.standardize(tokens), weight), bias)

    def _attend(self, tokens: str, name: str) -> str:
        graph = self._graph
        query = self._rotate(self._project_heads(tokens, f"{name}.query"))
        key = self._rotate(self._project_heads(tokens, f"{name}.key"))
        scaled_query = graph.op("Mul", query, self._head_width**-0.5)
        logits = graph.op("MatMul", scaled_query, graph.op("Transpose", key, perm=[0, 2, 1]))
        value = self._project_heads(tokens, f"{name}.value")
        attended = graph.op("MatMul", graph.op("Softmax", logits, axis=2), value)
        merged = graph.reshape(graph.op("Transpose", attended, perm=[1, 0, 2]), -1, ENCODER_WIDTH)
        return self._project(merged, f"{name}.proj")

    def _rotate(self, values: str) -> str:
        graph = self._graph
        turned = graph.op("Mul", graph.op("MatMul", values, self._rotation), self._sines)
        return graph.op("Add", graph.op("Mul", values, self._cosines), turned)

    def _project_heads(self, tokens: str, name: str) -> str:
        by_head = self._graph.reshape(self._project(tokens, name), -1, HEAD_COUNT, self._head_width)
        return self._graph.op("Transpose", by_head, perm=[1, 0, 2])

    def _project(self, tokens: str, name: str) -> str:
        return self._graph.op("Gemm", tokens, *self._add_parameters(name), transB=1)

    def _add_parameters(self, name: str, shape: list[int] | None = None) -> tuple[str, str]:
        weight = self._weights.add_to_graph(self._graph, f"{name}.weight", shape)
        return weight, self._weights.add_to_graph(self._graph, f"{name}.bias", shape)
