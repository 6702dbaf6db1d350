"""FP16 on a CPU. ONNX Runtime computes in FP32 regardless, so every value is rounded by hand."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def in_half_precision(graph):
    """Rounds the weights that the file holds, the inputs and state, and each layer's output."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph))
    described = [*model.graph.input, *model.graph.value_info]
    floats = {v.name for v in described if v.type.tensor_type.elem_type == TensorProto.FLOAT}
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and not tensor.external_data:
            with np.errstate(over="ignore"):
                rounded = numpy_helper.to_array(tensor).astype(np.float16).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))
    nodes, rounded_names = [], {}

    def round_off(name):
        if name in floats:
            rounded_names[name] = f"{name}/rounded"
            nodes.append(helper.make_node("Cast", [name], [f"{name}/half"], to=TensorProto.FLOAT16))
            nodes.append(
                helper.make_node(
                    "Cast", [f"{name}/half"], [f"{name}/rounded"], to=TensorProto.FLOAT
                )
            )

    for value in model.graph.input:
        round_off(value.name)
    for node in model.graph.node:
        node.input[:] = [rounded_names.get(name, name) for name in node.input]
        nodes.append(node)
        for name in node.output:
            round_off(name)
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del model.graph.node[:]
    model.graph.node.extend(copies)
    return model.SerializeToString()


def with_overflow(graph):
    """The same scores in FP32, by way of a number that FP16 cannot hold."""
    model = onnx.load_from_string(graph)
    factor = numpy_helper.from_array(np.float32(1000), "factor")
    model.graph.initializer.append(factor)
    (last,) = (node for node in model.graph.node if node.output == ["score"])
    last.output[0] = "step0"
    for index, kind in enumerate(["Mul"] * 3 + ["Div"] * 3):
        model.graph.node.append(
            helper.make_node(kind, [f"step{index}", "factor"], [f"step{index + 1}"])
        )
    model.graph.node.append(helper.make_node("Identity", ["step6"], ["score"]))
    return model.SerializeToString()
