"""What TensorRT 8.2's ONNX parser accepts, of the operators that Fracas uses."""

import onnx
from onnx import TensorProto, helper, numpy_helper

_WINDOW = {"kernel_shape", "strides", "pads"}
_REDUCE = {"axes", "keepdims"}
_PLAIN = [
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Exp",
    "Log",
    "Relu",
    "Sigmoid",
    "Greater",
    "Less",
    "MatMul",
    "Erf",
    "Sqrt",
]
ATTRIBUTES = {
    **{kind: set() for kind in [*_PLAIN, "GlobalAveragePool", "Identity", "Reshape", "Slice"]},
    "AveragePool": _WINDOW,
    "MaxPool": _WINDOW,
    "Conv": _WINDOW | {"group"},
    "Cast": {"to"},
    "Concat": {"axis"},
    "Transpose": {"perm"},
    "Gemm": {"transB"},
    "Softmax": {"axis"},
    "HardSigmoid": {"alpha", "beta"},
    "ThresholdedRelu": {"alpha"},
    "ReduceMax": _REDUCE,
    "ReduceMean": _REDUCE,
    "ReduceSum": {"keepdims"},
    "Resize": {"mode", "nearest_mode", "coordinate_transformation_mode"},
}
# Every input of these but the first must be a constant.
_CONSTANT_INPUTS = {"Conv", "Gemm", "Reshape", "Slice", "ReduceSum", "Resize"}


def faults_in(graph):
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph))
    inputs, outputs = model.graph.input, model.graph.output
    tensors = {v.name: v.type.tensor_type for v in [*inputs, *outputs, *model.graph.value_info]}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    types = {name: tensor.elem_type for name, tensor in tensors.items()}
    types |= {name: tensor.data_type for name, tensor in constants.items()}
    if [(o.domain, o.version) for o in model.opset_import] != [("", 13)] or model.ir_version > 7:
        yield "not opset 13 in IR 7"
    for value in [*inputs, *outputs]:
        if types[value.name] != TensorProto.FLOAT:
            yield f"{value.name} is not FP32"
        if not all(side.dim_value for side in tensors[value.name].shape.dim):
            yield f"{value.name} has no fixed shape"
    if {value.name for value in inputs} & {value.name for value in outputs}:
        yield "an input is also an output, and would be renamed"
    for name, tensor in constants.items():
        narrows = (
            tensor.data_type == TensorProto.INT64
            and abs(numpy_helper.to_array(tensor)).max() < 2**31
        )
        if tensor.data_type != TensorProto.FLOAT and not narrows:
            yield f"constant {name} is neither FP32 nor within INT32"
    for node in model.graph.node:
        yield from (
            f"{node.op_type} {node.name}: {f}" for f in _node_faults(node, types, constants)
        )


def _node_faults(node, types, constants):
    attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    if node.op_type not in ATTRIBUTES:
        yield "unsupported"
        return
    if unknown := attributes.keys() - ATTRIBUTES[node.op_type]:
        yield f"attributes {unknown}"
    if len(node.output) > 1:
        yield "more than one output"
    if node.op_type in _CONSTANT_INPUTS and set(node.input[1:]) - {"", *constants}:
        yield "needs constants"
    if node.op_type == "Cast":
        if attributes["to"] not in (TensorProto.FLOAT, TensorProto.INT32):
            yield "casts to an unsupported type"
    elif TensorProto.BOOL in {types.get(name) for name in node.input}:
        yield "computes on BOOL"
    if len(attributes.get("kernel_shape", [1, 1])) not in (2, 3):
        yield "neither 2D nor 3D"
    if attributes.get("mode", b"nearest") not in (b"nearest", b"linear"):
        yield "cubic"
