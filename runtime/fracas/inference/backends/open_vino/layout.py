"""Keeping a graph's state as OpenVINO computes on it, which saves converting it twice a step."""

from typing import Any

from openvino import Layout, Type, opset13
from openvino.preprocess import PrePostProcessor

from fracas.inference.model import STATE_PREFIX, next_name

_FEWEST_INTERLEAVED = 8


def with_native_state(model: Any, bfloat16: bool) -> Any:
    for node in model.get_ordered_ops():
        # Its kernel takes only planar FP32, so it would force conversions around itself.
        if node.get_type_name() == "HardSigmoid":
            value, slope, offset = node.input_values()
            line = opset13.add(opset13.multiply(value, slope), offset)
            node.output(0).replace(opset13.clamp(line, 0, 1).output(0))
    steps = PrePostProcessor(model)
    for port in filter(_is_map, model.inputs):
        # Joining planes is free, and joining interleaved channels is not.
        planar = any(t.get_node().get_type_name() == "Concat" for t in port.get_target_inputs())
        for end in (steps.input(port.any_name), steps.output(next_name(port.any_name))):
            if not planar and port.shape[1] >= _FEWEST_INTERLEAVED:
                end.tensor().set_layout(Layout("NHWC"))
                end.model().set_layout(Layout("NCHW"))
            if bfloat16:
                end.tensor().set_element_type(Type.bf16)
    return steps.build()


def _is_map(port: Any) -> bool:
    """Counters and the window's ring are small, and all their digits matter."""
    name, shape = port.any_name, list(port.shape)
    is_state = name.startswith(STATE_PREFIX) and not name.endswith(".ring")
    return is_state and len(shape) == 4 and shape[3] > 1
