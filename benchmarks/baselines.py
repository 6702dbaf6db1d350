"""The stock ways to run the same weights: the paper's graph, over windows that do not overlap."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from fracas.inference.backend_name import BackendName
from fracas.inference.backends.base import Backend
from fracas.inference.backends.onnx_runtime import OnnxRuntimeBackend
from fracas.inference.inputs import FLOW_NAMES, FLOW_SHRINK, Inputs, farneback, flow_inputs
from fracas.inference.model import SCORE, ModelInfo
from fracas.inference.selection import engine_folder, installed_backends
from fracas.video.sampling import Sampler
from timing import Contender

GRAPHS = Path(__file__).parent / "graphs"

Opener = Callable[[bytes], Backend]


@dataclass(frozen=True)
class Stock:
    name: str
    precision: str
    arrange: Callable[[Sequence[Inputs]], object]
    """Lays out a window's steps as `score` wants them. Model-only timing leaves this out."""
    score: Callable[..., float]


def stock_runtimes(model: str) -> list[Stock]:
    """The first is also the pipeline baseline's."""
    form, installed = _spike_graphs if model == "spike" else _clip_graph, installed_backends()
    if BackendName.TENSORRT in installed:  # Nothing else on a Jetson comes near it.
        from fracas.inference.backends.tensor_rt.backend import TensorRtBackend

        return [
            form(
                model,
                "tensorrt",
                partial(TensorRtBackend, precision="fp16", folder=engine_folder()),
            )
        ]
    openers: dict[str, Opener] = {"onnxruntime": partial(OnnxRuntimeBackend, device="cpu")}
    if BackendName.CUDA in installed:
        openers["onnxruntime-cuda"] = partial(OnnxRuntimeBackend, device="cuda")
    if BackendName.OPENVINO in installed:
        from fracas.inference.backends.open_vino import has_bfloat16
        from fracas.inference.backends.open_vino.backend import OpenVinoBackend

        openers["openvino"] = partial(OpenVinoBackend, precision="fp32", stock=True)
        if has_bfloat16():  # OpenVINO's own default on such a processor
            openers["openvino-bf16"] = partial(OpenVinoBackend, precision="bf16", stock=True)
    pytorch = [_pytorch(model)] if find_spec("torch") else []
    return pytorch + [form(model, name, opener) for name, opener in openers.items()]


def model_only(stock: Stock, steps: Sequence[Inputs], window: int) -> Contender:
    full = [at_full_size(inputs) for inputs in steps]
    windows = [stock.arrange(full[at : at + window]) for at in range(0, len(full), window)]

    def run() -> Iterator[int]:
        for arranged in windows:
            stock.score(arranged)
            yield window

    return Contender(stock.name, stock.precision, run)


def pipeline(stock: Stock, info: ModelInfo, video: Path) -> Contender:
    def run() -> Iterator[int]:
        steps = []
        for inputs in _captured(video, info):
            steps.append(inputs)
            if len(steps) == info.window:
                stock.score(stock.arrange(steps))
                steps.clear()
                yield info.window

    return Contender(f"opencv + {stock.name}", stock.precision, run)


def at_full_size(inputs: Inputs) -> Inputs:
    return {
        name: array.repeat(FLOW_SHRINK, 2).repeat(FLOW_SHRINK, 3) if name in FLOW_NAMES else array
        for name, array in inputs.items()
    }


def _captured(video: Path, info: ModelInfo) -> Iterator[Inputs]:
    """OpenCV's reader and Farneback flow. Frames that are not scored are not converted."""
    capture = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    sampler, before = Sampler(info.rate), None
    while capture.grab():
        if not sampler.offer(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, info.size):
            continue
        bgr = cv2.resize(capture.retrieve()[1], info.size)
        inputs: Inputs = {"rgb": cv2.dnn.blobFromImage(bgr, 1 / 255, mean=[127.5] * 3, swapRB=True)}
        if info.flow:
            grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
            flow = farneback(grey if before is None else before, grey)
            inputs |= flow_inputs(info.inputs, np.stack(cv2.split(flow / FLOW_SHRINK)))
            before = grey
        yield inputs


def _as_clip(steps: Sequence[Inputs]) -> Inputs:
    return {name: np.stack([step[name] for step in steps], axis=2) for name in steps[0]}


def _pytorch(model: str) -> Stock:
    import torch

    from fracas_export.checkpoint import load_checkpoint

    torch.set_num_threads(1)
    checkpoint = load_checkpoint(model)

    @torch.inference_mode()
    def score(clip: Inputs) -> float:
        logits = checkpoint.network({name: torch.from_numpy(array) for name, array in clip.items()})
        return checkpoint.network.probabilities(logits)[0, checkpoint.alert_index].item()

    return Stock("pytorch clip", "fp32", _as_clip, score)


def _clip_graph(model: str, runtime: str, opener: Opener) -> Stock:
    backend = opener((GRAPHS / f"{model}.onnx").read_bytes())
    state = backend.new_state()
    return Stock(
        f"{runtime} clip", backend.precision, _as_clip, lambda clip: state.step(clip)[SCORE].item()
    )


def _spike_graphs(model: str, runtime: str, opener: Opener) -> Stock:
    """The neurons run on every frame, and the read-out once a window."""
    backend = opener((GRAPHS / f"{model}.onnx").read_bytes())
    neurons = backend.new_state()
    read_out = opener((GRAPHS / f"{model}-read-out.onnx").read_bytes()).new_state()

    def score(steps: Sequence[Inputs]) -> float:
        total = sum(neurons.step(inputs)["spikes"] for inputs in steps)
        return read_out.step({"rates": np.asarray(total) / len(steps)})[SCORE].item()

    return Stock(f"{runtime} published", backend.precision, list, score)
