"""TensorRT 8.2 (Jetson Nano) and 10 (Orin Nano), through pycuda."""

from fracas.errors import MissingPartError

try:
    import pycuda.driver  # noqa: F401
    import tensorrt  # noqa: F401
except ImportError as error:
    raise MissingPartError(
        f"The tensorrt back end cannot load: {error}. On a Jetson, use the Fracas container with "
        "--runtime nvidia, and run `fracas doctor`. Elsewhere, choose --backend cpu."
    ) from error
