"""Building engines, and keeping them. An engine fits only the TensorRT and GPU that built it."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorrt as trt

from fracas.errors import BackendError
from fracas.files import write_atomically
from fracas.inference.backends.tensor_rt import versions

log = logging.getLogger(__name__)

VERSION: str = trt.__version__
_FORMAT = 1
# The Nano's 4 GB are shared with the decoders and everything else.
_WORKSPACE_BYTES = 256 * 2**20
# TensorRT keeps the first logger it is given for the life of the process.
LOGGER = trt.Logger(trt.Logger.WARNING)


@dataclass(frozen=True)
class EngineFile:
    """A checksum and then the engine. TensorRT can crash on a damaged one, so it never sees one."""

    path: Path

    @classmethod
    def of(cls, folder: Path, graph: bytes | Path, gpu: str, precision: str) -> "EngineFile":
        # A graph names its external weights by their hash.
        content = graph.read_bytes() if isinstance(graph, Path) else graph
        key = repr((_FORMAT, hashlib.sha256(content).digest(), VERSION, gpu))
        return cls(folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}-{precision}.engine")

    def read(self) -> bytes | None:
        try:
            content = self.path.read_bytes()
        except OSError:
            return None
        checksum, engine = content[:32], content[32:]
        return engine if checksum == self._checksum(engine) else None

    def write(self, engine: bytes) -> None:
        try:
            write_atomically(self.path, self._checksum(engine) + engine)
        except OSError as error:
            log.warning("Cannot keep the engine, so the next start builds it again: %s", error)

    def _checksum(self, engine: bytes) -> bytes:
        return hashlib.sha256(self.path.name.encode() + engine).digest()


def load_engine(
    runtime: Any,
    file: EngineFile,
    graph: bytes | Path,
    precision: str,
    building: Callable[[], None],
) -> Any:
    if (kept := file.read()) and (engine := runtime.deserialize_cuda_engine(kept)) is not None:
        return engine
    building()
    log.info("Building a TensorRT engine (%s). This happens once, and takes minutes.", precision)
    built = _build(graph, precision)
    if (engine := runtime.deserialize_cuda_engine(built)) is None:
        raise BackendError("TensorRT cannot load the engine that it built. Free memory, or reboot.")
    file.write(built)
    return engine


def _build(graph: bytes | Path, precision: str) -> bytes:
    builder = trt.Builder(LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    parser = trt.OnnxParser(network, LOGGER)
    is_parsed = (
        parser.parse_from_file(str(graph)) if isinstance(graph, Path) else parser.parse(graph)
    )
    if not is_parsed:
        faults = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"TensorRT cannot read the model: {faults}. Export it again.")
    config = builder.create_builder_config()
    versions.limit_workspace(config, _WORKSPACE_BYTES)
    if precision == "fp16":
        config.set_flag(trt.BuilderFlag.FP16)
    else:
        # It is set by default, and makes an Orin round FP32 convolutions.
        config.clear_flag(trt.BuilderFlag.TF32)
    if (built := builder.build_serialized_network(network, config)) is None:
        raise BackendError(
            "TensorRT could not build an engine, most often for lack of memory. "
            "Stop other programs or add swap, and try again."
        )
    return bytes(built)
