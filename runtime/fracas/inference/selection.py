"""Choosing a back end. Each one's library loads only when it is considered."""

import logging
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from fracas.errors import WrongAnswerError
from fracas.files import data_folder
from fracas.inference.backend_name import BackendName
from fracas.inference.backends.base import Backend
from fracas.inference.backends.onnx_runtime import OnnxRuntimeBackend, has_cuda
from fracas.inference.known_answer import checked
from fracas.inference.model import Model, ModelInfo

log = logging.getLogger(__name__)


def installed_backends() -> list[BackendName]:
    present = {
        BackendName.TENSORRT: all(find_spec(name) for name in ("tensorrt", "pycuda")),
        BackendName.CUDA: has_cuda(),
        BackendName.OPENVINO: find_spec("openvino") is not None,
        BackendName.CPU: True,
    }
    return [name for name, found in present.items() if found]


def fastest_backend(info: ModelInfo) -> BackendName:
    best = installed_backends()[0]
    if best == BackendName.OPENVINO and not (info.bfloat16 and _has_bfloat16()):
        return BackendName.CPU  # In FP32, ONNX Runtime is the faster of the two.
    return best


def open_backend(
    model: Model,
    name: BackendName = BackendName.AUTO,
    data: Path | None = None,
    building: Callable[[], None] = lambda: None,
) -> Backend:
    """A back end that has reproduced the model's known answer. It never falls back to another.

    `building` is called if an engine has to be built first.
    """
    name = fastest_backend(model.info) if name == BackendName.AUTO else name
    graph = model.locate_graph()
    if name == BackendName.TENSORRT:
        from fracas.inference.backends.tensor_rt.backend import TensorRtBackend

        folder = engine_folder(data)
        return _rounded_or_exact(
            model,
            "fp16",
            lambda precision: TensorRtBackend(graph, precision, folder, building),
        )
    if name == BackendName.OPENVINO:
        from fracas.inference.backends.open_vino.backend import OpenVinoBackend

        rounded = "bf16" if model.info.bfloat16 and _has_bfloat16() else None
        return _rounded_or_exact(
            model, rounded, lambda precision: OpenVinoBackend(graph, precision)
        )
    return checked(OnnxRuntimeBackend(graph, "cuda" if name == BackendName.CUDA else "cpu"), model)


def engine_folder(data: Path | None = None) -> Path:
    return (data or data_folder()) / "engines"


def sharing_engines(scratch: Path) -> Path:
    """A throwaway data folder that still uses the usual engines, which take minutes to build."""
    if BackendName.TENSORRT in installed_backends():
        engine_folder().mkdir(parents=True, exist_ok=True)
        engine_folder(scratch).symlink_to(engine_folder())
    return scratch


def _rounded_or_exact(
    model: Model, rounded: str | None, opener: Callable[[str], Backend]
) -> Backend:
    if rounded:
        try:
            return checked(opener(rounded), model)
        except WrongAnswerError:
            log.warning(
                "%s gives wrong scores in %s here. Using fp32, which is slower.",
                model.info.name,
                rounded,
            )
    return checked(opener("fp32"), model)


def _has_bfloat16() -> bool:
    from fracas.inference.backends.open_vino import has_bfloat16

    return has_bfloat16()
