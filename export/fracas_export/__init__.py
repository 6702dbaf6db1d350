"""The PyTorch side of Fracas: networks, training, and lowering to per-frame ONNX graphs."""
