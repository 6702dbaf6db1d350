"""The seam between Fracas and whatever runs a graph."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from fracas.inference.inputs import Inputs

Outputs = Mapping[str, np.ndarray]
"""A graph's outputs other than its state. The next step overwrites them."""


class State(Protocol):
    """One camera's memory in the model. One thread at a time may use it."""

    def step(self, inputs: Inputs) -> Outputs: ...

    def reset(self) -> None: ...


class Backend(Protocol):
    """Runs one model. Different states may be stepped from different threads at once."""

    @property
    def name(self) -> str: ...

    @property
    def precision(self) -> str: ...

    def new_state(self) -> State: ...

    def close(self) -> None: ...
