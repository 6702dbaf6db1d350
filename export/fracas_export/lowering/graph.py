"""A small builder of ONNX graphs. Writing nodes directly keeps them within TensorRT 8.2."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from fracas.inference.model import STATE_PREFIX, next_name

OPSET = 13
_IR_VERSION = 7

Operand = str | Tensor | np.ndarray | float
"""The name of a value in the graph, or a constant."""


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[str] = []

    def input(self, name: str, shape: Sequence[int]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def output(self, name: str, value: str) -> None:
        # TensorRT needs each output to have a node and a name of its own.
        self._nodes.append(helper.make_node("Identity", [value], [name], name))
        self._outputs.append(name)

    def state(self, name: str, shape: Sequence[int]) -> str:
        """A value that starts as zeros, and then is what `keep` was given in the step before."""
        return self.input(STATE_PREFIX + name, shape)

    def keep(self, state: str, value: str) -> None:
        self.output(next_name(state), value)

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        inputs = [self._name(operand) for operand in operands]
        name = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def conv(self, value: str, weight: Tensor, *bias: Tensor, **attributes: Any) -> str:
        """Padded by half the kernel unless `pads` says otherwise."""
        kernel = weight.shape[2:]
        attributes.setdefault("pads", [side // 2 for side in kernel] * 2)
        return self.op("Conv", value, weight, *bias, kernel_shape=kernel, **attributes)

    def concat(self, values: Sequence[Operand], axis: int = 1) -> str:
        if len(values) == 1:
            return self._name(values[0])
        return self.op("Concat", *values, axis=axis)

    def slice(self, value: str, start: int, end: int, axis: int = 1) -> str:
        return self.op("Slice", value, *(np.array([bound]) for bound in (start, end, axis)))

    def reshape(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, np.array(shape))

    def as_float(self, condition: str) -> str:
        return self.op("Cast", condition, to=TensorProto.FLOAT)

    def history(self, name: str, value: str, shape: Sequence[int], steps: int) -> list[str]:
        """The last `steps` of a value, oldest first."""
        past = [self.state(f"{name}.{age}", shape) for age in range(steps - 1, 0, -1)]
        for state, newer in zip(past, [*past[1:], value], strict=False):
            self.keep(state, newer)
        return [*past, value]

    def ring(self, value: str, shape: Sequence[int], axis: int, filling: str | None = None) -> str:
        """Push a value into the window's ring. While `filling` is 1, it takes every place."""
        state = self.state("ring", shape)
        ring = self.concat([self.slice(state, 1, shape[axis], axis), value], axis)
        if filling:
            kept = self.op("Mul", ring, self.op("Sub", 1.0, filling))
            ring = self.op("Add", kept, self.op("Mul", value, filling))
        self.keep(state, ring)
        return ring

    def during_first(self, steps: int, rank: int) -> str:
        """1 for the first `steps` steps from a fresh state, and 0 ever after."""
        age = self.state("age", [1] * rank)
        early = self.as_float(self.op("Less", age, steps - 0.5))
        self.keep(age, self.op("Add", age, early))
        return early

    def add_constant(self, value: Tensor) -> str:
        """For a constant that several nodes share."""
        return self._name(value)

    def add_external_constant(
        self, name: str, shape: Sequence[int], file_name: str, offset: int
    ) -> str:
        """Refer to FP32 values at `offset` in a file beside the model."""
        tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        entries = {"location": file_name, "offset": offset, "length": 4 * math.prod(shape)}
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value))
        self._constants.append(tensor)
        return name

    def to_model(self) -> onnx.ModelProto:
        outputs = [helper.make_tensor_value_info(o, TensorProto.FLOAT, None) for o in self._outputs]
        graph = helper.make_graph(self._nodes, "fracas", self._inputs, outputs, self._constants)
        model = helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="fracas",
        )
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
        # The checker would look for external data in the working directory.
        if not any(tensor.external_data for tensor in self._constants):
            onnx.checker.check_model(model)
        return model

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = operand.detach().numpy() if isinstance(operand, Tensor) else np.asarray(operand)
        dtype = np.int64 if array.dtype.kind == "i" else np.float32
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array.astype(dtype), name))
        return name
