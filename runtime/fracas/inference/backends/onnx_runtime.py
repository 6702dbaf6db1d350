"""ONNX Runtime, on the CPU or on CUDA."""

from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime

from fracas.errors import MissingPartError
from fracas.inference.backends.base import Outputs
from fracas.inference.inputs import Inputs
from fracas.inference.model import NEXT_PREFIX, STATE_PREFIX, next_name

Device = Literal["cpu", "cuda"]

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


def has_cuda() -> bool:
    return _PROVIDERS["cuda"] in onnxruntime.get_available_providers()


def open_session(graph: bytes | Path, device: Device = "cpu") -> onnxruntime.InferenceSession:
    if device == "cuda" and not has_cuda():
        raise MissingPartError(
            "The cuda back end is not installed. "
            "Run: pip uninstall onnxruntime && pip install onnxruntime-gpu"
        )
    options = onnxruntime.SessionOptions()
    # Cameras are spread over the cores; a step is too short to gain from being split.
    options.intra_op_num_threads = 1
    # On Ampere and later GPUs, CUDA otherwise rounds FP32 convolutions to TF32.
    provider_options = {"use_tf32": "0"} if device == "cuda" else {}
    session = onnxruntime.InferenceSession(graph, options, [(_PROVIDERS[device], provider_options)])
    # Left alone, ONNX Runtime moves to the CPU with only a warning, at start or after an error.
    session.disable_fallback()
    if session.get_providers()[0] != _PROVIDERS[device]:
        raise MissingPartError(
            "ONNX Runtime could not start CUDA. Check `nvidia-smi`, and that the CUDA and cuDNN "
            "versions suit onnxruntime-gpu; or choose --backend cpu."
        )
    return session


class OnnxRuntimeBackend:
    def __init__(self, graph: bytes | Path, device: Device) -> None:
        self.name = device
        self.precision = "fp32"
        self._session = open_session(graph, device)

    def new_state(self) -> "OnnxRuntimeState":
        return OnnxRuntimeState(self._session, self.name)

    def close(self) -> None:
        """The session holds nothing that outlives it."""


class OnnxRuntimeState:
    """State stays on the device, in two sets of buffers that swap roles each step."""

    def __init__(self, session: onnxruntime.InferenceSession, device: Device) -> None:
        self._session = session
        self._bindings = [session.io_binding(), session.io_binding()]
        self._buffers: dict[str, list[onnxruntime.OrtValue]] = {}
        for tensor in session.get_inputs():
            if tensor.name.startswith(STATE_PREFIX):
                self._bind_state(tensor.name, tensor.shape, device)
        self._outputs = {
            tensor.name: np.empty(tensor.shape, np.float32)
            for tensor in session.get_outputs()
            if not tensor.name.startswith(NEXT_PREFIX)
        }
        for binding in self._bindings:
            for name, array in self._outputs.items():
                binding.bind_output(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
        self.reset()

    def step(self, inputs: Inputs) -> Outputs:
        binding = self._bindings[0]
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        self._session.run_with_iobinding(binding)
        self._bindings.reverse()
        return self._outputs

    def reset(self) -> None:
        for pair in self._buffers.values():
            for buffer in pair:
                buffer.update_inplace(np.zeros(buffer.shape(), np.float32))

    def _bind_state(self, name: str, shape: list[int], device: Device) -> None:
        pair = self._buffers[name] = [
            onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, np.float32, device)
            for _ in self._bindings
        ]
        for binding, read, written in zip(self._bindings, pair, pair[::-1], strict=True):
            binding.bind_ortvalue_input(name, read)
            binding.bind_ortvalue_output(next_name(name), written)
