"""Stepping cameras' states on the GPU."""

import atexit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pycuda.driver as cuda
import tensorrt as trt

from fracas.errors import BackendError
from fracas.inference.backends.base import Outputs
from fracas.inference.backends.tensor_rt import versions
from fracas.inference.backends.tensor_rt.engines import LOGGER, EngineFile, load_engine
from fracas.inference.backends.tensor_rt.gpu_thread import GpuThread
from fracas.inference.inputs import Inputs
from fracas.inference.model import NEXT_PREFIX, STATE_PREFIX, next_name


class TensorRtBackend:
    def __init__(
        self,
        graph: bytes | Path,
        precision: str,
        folder: Path,
        building: Callable[[], None] = lambda: None,
    ) -> None:
        self.name, self.precision = "tensorrt", precision
        self._states: list[TensorRtState] = []
        self._engine: _Engine | None = None
        self._gpu = GpuThread()
        atexit.register(self.close)
        file = EngineFile.of(folder, graph, self._gpu.device_name, precision)

        def load() -> None:
            self._engine = _Engine(file, graph, precision, building)

        try:
            self._gpu.call(load)
        except BackendError:
            self.close()
            raise

    def new_state(self) -> "TensorRtState":
        def allocate() -> None:
            assert self._engine is not None
            state.buffers = _Buffers(self._engine)

        state = TensorRtState(self._gpu)
        self._gpu.call(allocate)
        self._states.append(state)
        return state

    def close(self) -> None:
        def free() -> None:
            while self._states:
                del self._states.pop().buffers
            self._engine = None

        atexit.unregister(self.close)
        self._gpu.close(free)


class TensorRtState:
    """The camera's side. It writes pinned memory, but leaves every CUDA call to the GPU thread."""

    buffers: "_Buffers"

    def __init__(self, gpu: GpuThread) -> None:
        self._gpu = gpu

    def step(self, inputs: Inputs) -> Outputs:
        for name, array in inputs.items():
            np.copyto(self.buffers.inputs[name], array)
        # Looked up on the GPU thread, or an error's traceback would keep the buffers alive here.
        self._gpu.call(lambda: self.buffers.enqueue_step())
        # Pinned memory is slow to read on a Nano, so each result leaves it once.
        return {name: np.array(pinned) for name, pinned in self.buffers.outputs.items()}

    def reset(self) -> None:
        self._gpu.call(lambda: self.buffers.enqueue_reset())


class _Engine:
    """All cameras share one context and so one stream. Uploads overlap it on a second stream."""

    def __init__(
        self, file: EngineFile, graph: bytes | Path, precision: str, building: Callable[[], None]
    ) -> None:
        self._runtime = trt.Runtime(LOGGER)
        self._engine = load_engine(self._runtime, file, graph, precision, building)
        self.tensors = versions.tensors_of(self._engine)
        self.context = self._engine.create_execution_context()
        if self.context is None:
            raise BackendError("The GPU has no memory left for the model. Stop other programs.")
        self.uploads, self.compute = cuda.Stream(), cuda.Stream()


class _Buffers:
    """One camera's memory. State never leaves the GPU: its two buffers swap roles each step."""

    def __init__(self, engine: _Engine) -> None:
        self._engine = engine
        self.inputs: dict[str, np.ndarray] = {}
        self.outputs: dict[str, np.ndarray] = {}
        self._device: dict[str, Any] = {}
        self._bytes: dict[str, int] = {}
        for name, (shape, is_input) in engine.tensors.items():
            self._bytes[name] = 4 * int(np.prod(shape))
            self._device[name] = cuda.mem_alloc(self._bytes[name])
            if not name.startswith((STATE_PREFIX, NEXT_PREFIX)):
                side = self.inputs if is_input else self.outputs
                side[name] = cuda.pagelocked_empty(shape, np.float32)
        self._states = [name for name in self._device if name.startswith(STATE_PREFIX)]
        # Without BLOCKING_SYNC, waiting for the GPU spins one of the Nano's four cores.
        flags = cuda.event_flags.BLOCKING_SYNC | cuda.event_flags.DISABLE_TIMING
        self._uploaded, self._done = cuda.Event(flags), cuda.Event(flags)
        self.enqueue_reset()

    def enqueue_reset(self) -> None:
        for name in self._states:
            cuda.memset_d8_async(self._device[name], 0, self._bytes[name], self._engine.compute)

    def enqueue_step(self) -> Any:
        engine, device = self._engine, self._device
        for name, pinned in self.inputs.items():
            cuda.memcpy_htod_async(device[name], pinned, engine.uploads)
        engine.compute.wait_for_event(self._uploaded.record(engine.uploads))
        addresses = {name: int(memory) for name, memory in device.items()}
        if not versions.enqueue(engine.context, addresses, engine.compute.handle):
            raise BackendError("TensorRT refused a step. Run `fracas doctor`.")
        for name, pinned in self.outputs.items():
            cuda.memcpy_dtoh_async(pinned, device[name], engine.compute)
        for name in self._states:
            device[name], device[next_name(name)] = device[next_name(name)], device[name]
        return self._done.record(engine.compute)
