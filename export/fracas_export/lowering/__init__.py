"""From a checkpoint to an ONNX graph that takes one frame a step."""
