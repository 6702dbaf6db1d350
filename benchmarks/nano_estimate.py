"""An estimate, not a measurement, of each model's FPS on a Jetson Nano. See docs/speed.md."""

import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx

from fracas.inference.inputs import InputMaker
from fracas.inference.model import SHIPPED, Model, load_model_file
from fracas.video import drawn
from fracas.video.files import read_frames
from fracas.video.picture import Picture
from fracas.video.view import View

# Each is a pair: pessimistic, optimistic.
DENSE_MAC_RATE = np.array([100e9, 160e9])
DEPTHWISE_NET_MAC_RATE = np.array([20e9, 35e9])
LAUNCH_SECONDS = np.array([60e-6, 20e-6])
CPU_SLOWDOWN = np.array([20, 8])
CORES_FOR_FRAMES = 3
_FP16_BYTES = 2

# TensorRT merges these into the layer before them, or needs no work for them.
_FREE = {"Relu", "Reshape"}


def graph_costs(model: Model) -> tuple[int, int, int, float]:
    """Multiply-adds in dense layers and in depthwise blocks, launches, and megabytes moved."""
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(model.graph)).graph
    values = [*graph.value_info, *graph.input, *graph.output]
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in values}
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    macs, depthwise = [0, 0], False
    for node in graph.node:
        outputs = math.prod(shapes[node.output[0]])
        if node.op_type == "Conv":
            depthwise |= any(a.name == "group" and a.i > 1 for a in node.attribute)
            macs[depthwise] += outputs * math.prod(shapes[node.input[1]][1:])
        elif node.op_type in ("MatMul", "Gemm"):
            macs[depthwise] += outputs * shapes[node.input[0]][-1]
    launched = [node for node in graph.node if node.op_type not in _FREE]
    moved = sum(math.prod(shapes[name]) for n in launched for name in (*n.input, *n.output))
    return macs[0], macs[1], len(launched), _FP16_BYTES * moved / 1e6


def estimate_gpu_seconds(model: Model) -> np.ndarray:
    dense, slow, layers, _ = graph_costs(model)
    return dense / DENSE_MAC_RATE + slow / DEPTHWISE_NET_MAC_RATE + layers * LAUNCH_SECONDS


def cpu_seconds(model: Model, video: Path) -> float:
    """On this machine, from the hardware scaler's output to the model's inputs."""
    info, view, seconds = model.info, model.info.view, []
    maker = InputMaker(info.inputs, info.flow)
    for frame in read_frames(video, View((2 * info.size[0], 2 * info.size[1])), info.rate):
        luma, *chroma = cv2.split(cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2YUV))
        picture = Picture((luma, *(plane[::2, ::2].copy() for plane in chroma)), False, True)
        began = time.perf_counter()
        maker.make(view.of(picture), None if frame.tick.fresh else 1 / info.rate)
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))


def main() -> None:
    print("Estimates for a Jetson Nano. Nothing here ran on one.")
    print("| Model | MMAC | Layers | MB moved | CPU ms here | GPU limit, FPS | CPU limit, FPS |")
    print("|---|---|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        drawn.write_scene(video := Path(folder) / "scene.mp4", noise=3)
        for path in sorted(SHIPPED.glob("*.onnx")):
            model = load_model_file(path.stem)
            if model.info.is_verifier:
                verifier_seconds = estimate_gpu_seconds(model)
                continue
            (dense, slow, layers, moved), cpu = graph_costs(model), cpu_seconds(model, video)
            by_gpu = 1 / estimate_gpu_seconds(model)
            by_cpu = CORES_FOR_FRAMES / (cpu * CPU_SLOWDOWN)
            limits = " | ".join(f"{low:.0f} to {high:.0f}" for low, high in (by_gpu, by_cpu))
            costs = f"{(dense + slow) / 1e6:.0f} | {layers} | {moved:.0f} | {cpu * 1e3:.2f}"
            print(f"| `{path.stem}` | {costs} | {limits} |")
    print("One verification: {1:.2f} to {0:.2f} s of the GPU.".format(*verifier_seconds))


if __name__ == "__main__":
    main()
