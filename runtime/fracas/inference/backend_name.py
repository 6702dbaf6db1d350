"""The back ends by name. Kept apart so that `--help` loads no numerical library."""

from enum import Enum


class BackendName(str, Enum):
    AUTO = "auto"
    CPU = "cpu"
    OPENVINO = "openvino"
    CUDA = "cuda"
    TENSORRT = "tensorrt"
