"""Running a graph in OpenVINO."""

from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import openvino

from fracas.inference.backends.base import Outputs
from fracas.inference.backends.open_vino.layout import with_native_state
from fracas.inference.inputs import Inputs
from fracas.inference.model import NEXT_PREFIX, STATE_PREFIX, next_name


class OpenVinoBackend:
    """A compiled model runs one step at a time, so there are as many as are ever needed at once.

    OpenVINO's own streams would do that too, but hand each step to another thread.
    """

    def __init__(self, graph: bytes | Path, precision: str, stock: bool = False) -> None:
        """`stock` leaves the graph as OpenVINO reads it, for the benchmark's baselines."""
        self.name = "openvino"
        self.precision = precision
        self._core = openvino.Core()
        model = self._core.read_model(graph)
        self.model = model if stock else with_native_state(model, precision == "bf16")
        self._idle: list[Any] = []
        self._lock = Lock()

    def new_state(self) -> "OpenVinoState":
        return OpenVinoState(self)

    def close(self) -> None:
        """Compiled models hold nothing that outlives them."""

    def borrow(self) -> Any:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            settings = {
                "INFERENCE_NUM_THREADS": 1,
                "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bf16" else "f32",
                "ENABLE_CPU_PINNING": False,
            }
            return self._core.compile_model(self.model, "CPU", settings)

    def give_back(self, compiled: Any) -> None:
        self._idle.append(compiled)


class OpenVinoState:
    """State is in two sets of buffers that swap roles each step."""

    def __init__(self, backend: OpenVinoBackend) -> None:
        self._backend, self._turn = backend, 0
        self._requests: dict[tuple[int, int], Any] = {}
        self._states = {
            name: [openvino.Tensor(port.element_type, port.shape) for _ in range(2)]
            for port in backend.model.inputs
            if (name := _name_with(STATE_PREFIX, port))
        }
        self._results: dict[str, Any] = {}
        for port in backend.model.outputs:
            if not _name_with(NEXT_PREFIX, port):
                tensor = openvino.Tensor(port.element_type, port.shape)
                self._results |= dict.fromkeys(port.names, tensor)
        self._outputs = {name: tensor.data for name, tensor in self._results.items()}
        self.reset()

    def step(self, inputs: Inputs) -> Outputs:
        compiled = self._backend.borrow()
        try:
            request = self._requests.get((id(compiled), self._turn)) or self._request(compiled)
            request.infer(inputs, share_inputs=True, share_outputs=True)
        finally:
            self._backend.give_back(compiled)
        self._turn = 1 - self._turn
        return self._outputs

    def reset(self) -> None:
        for pair in self._states.values():
            np.copyto(pair[self._turn].data, 0)

    def _request(self, compiled: Any) -> Any:
        request = self._requests[id(compiled), self._turn] = compiled.create_infer_request()
        for name, pair in self._states.items():
            request.set_tensor(name, pair[self._turn])
            request.set_tensor(next_name(name), pair[1 - self._turn])
        for name, tensor in self._results.items():
            request.set_tensor(name, tensor)
        return request


def _name_with(prefix: str, port: Any) -> str | None:
    return next((name for name in port.names if name.startswith(prefix)), None)
