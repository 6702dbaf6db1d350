"""A strict stand-in for TensorRT 8.2.1 or 10.3.0, as STAND_IN_TENSORRT says.

It offers only that version's calls, as bound in NVIDIA's python/src/infer/pyCore.cpp, and
computes with ONNX Runtime, rounding to FP16 where the engine was built so.
"""

import os
import time
from enum import IntEnum
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from pycuda import driver
from pycuda.driver import _Owned, _require

from rigs.half import in_half_precision
from rigs.parser_8_2 import faults_in

__version__ = os.environ["STAND_IN_TENSORRT"]
_TEN = __version__.startswith("10.")

NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", {"EXPLICIT_BATCH": 0})
BuilderFlag = IntEnum("BuilderFlag", {"FP16": 0, "TF32": 7})
if _TEN:
    MemoryPoolType = IntEnum("MemoryPoolType", {"WORKSPACE": 0})
    TensorIOMode = IntEnum("TensorIOMode", {"INPUT": 1, "OUTPUT": 2})


def _stamp():
    return f"{__version__} {driver.Device(0).name()}\n".encode()


class Logger:
    WARNING = 2

    def __init__(self, min_severity):
        pass


class _Network:
    graph = None


class OnnxParser:
    def __init__(self, network, logger):
        self._network, self._errors, self.num_errors = network, [], 0

    def parse(self, model):
        self._errors = list(faults_in(model))
        self._network.graph, self.num_errors = model, len(self._errors)
        return not self._errors

    def parse_from_file(self, model):
        _require(isinstance(model, str), "parse_from_file takes a str")
        content = Path(model).read_bytes()
        for tensor in onnx.load_from_string(content).graph.initializer:
            if (
                tensor.external_data
                and not Path(model).with_name(tensor.external_data[0].value).exists()
            ):
                self._errors, self.num_errors = ["no external data beside the model"], 1
                return False
        return self.parse(content)

    def get_error(self, index):
        return self._errors[index]


class IBuilderConfig:
    __slots__ = ("_half", "_workspace" if _TEN else "max_workspace_size", "_no_tf32")

    def clear_flag(self, flag):
        self._no_tf32 = flag is BuilderFlag.TF32

    def set_flag(self, flag):
        self._half = flag is BuilderFlag.FP16

    if _TEN:

        def set_memory_pool_limit(self, pool, pool_size):
            self._workspace = pool_size


class Builder(_Owned):
    def __init__(self, logger):
        super().__init__()

    def create_network(self, flags=0):
        _require(_TEN or flags & 1, "8.2 parses ONNX only with EXPLICIT_BATCH")
        return _Network()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        _require(getattr(config, IBuilderConfig.__slots__[1], 0), "no workspace was set")
        while Path(os.environ.get("STAND_IN_BUILDS_WHILE", "/no/such/file")).exists():
            time.sleep(0.05)
        if os.environ.get("STAND_IN_FAULT") == "no memory":
            return None
        half = getattr(config, "_half", False)
        _require(half or getattr(config, "_no_tf32", False), "TF32 is on by default, so no FP32")
        return memoryview(_stamp() + (in_half_precision(network.graph) if half else network.graph))


class Runtime(_Owned):
    def __init__(self, logger):
        super().__init__()

    def deserialize_cuda_engine(self, serialized_engine):
        content = bytes(serialized_engine)
        if not content.startswith(_stamp()):
            return None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # A real engine holds its weights. This one reads them again.
        if weights_directory := os.environ.get("FRACAS_WEIGHTS"):
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, weights_directory)
        try:
            return ICudaEngine(onnxruntime.InferenceSession(content[len(_stamp()) :], options))
        except Exception:
            _require(False, "a damaged engine, which can crash TensorRT")


class ICudaEngine(_Owned):
    def __init__(self, session):
        super().__init__()
        self._session = session
        # The real order is not the ONNX file's either.
        self._inputs = {tensor.name: tensor.shape for tensor in session.get_inputs()[::-1]}
        self._shapes = self._inputs | {t.name: t.shape for t in session.get_outputs()[::-1]}
        self._names = list(self._shapes)

    def create_execution_context(self):
        return IExecutionContext(self)

    if _TEN:
        num_io_tensors = property(lambda self: len(self._names))

        def get_tensor_name(self, index):
            return self._names[index]

        def get_tensor_shape(self, name):
            return self._shapes[name]

        def get_tensor_mode(self, name):
            return TensorIOMode.INPUT if name in self._inputs else TensorIOMode.OUTPUT
    else:
        num_bindings = property(lambda self: len(self._names))

        def get_binding_name(self, index):
            return self._names[index]

        def get_binding_shape(self, index):
            return self._shapes[self._names[index]]

        def binding_is_input(self, index):
            return self._names[index] in self._inputs


class IExecutionContext(_Owned):
    def __init__(self, engine):
        super().__init__()
        self._engine, self._addresses, self._stream, self._steps = engine, {}, None, 0

    if _TEN:

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory
            return name in self._engine._shapes

        def execute_async_v3(self, stream_handle):
            return self._enqueue(dict(self._addresses), stream_handle)
    else:

        def execute_async_v2(self, bindings, stream_handle):
            _require(type(bindings) is list, "bindings must be a list")
            return self._enqueue(
                dict(zip(self._engine._names, bindings, strict=True)), stream_handle
            )

    def _enqueue(self, addresses, stream_handle):
        self._check()
        engine, self._steps = self._engine, self._steps + 1
        _require(stream_handle in driver._streams, "the default stream, or an unknown one")
        _require(self._stream in (None, stream_handle), "one context on two streams")
        _require(len(set(addresses.values())) == len(engine._names), "tensors share memory")
        self._stream = stream_handle
        if os.environ.get("STAND_IN_FAULT") == "dies" and self._steps > 80:
            return False
        arrays = {
            name: driver._memory[addresses[name]]._bytes.view(np.float32).reshape(shape)
            for name, shape in engine._shapes.items()
        }
        written = [name for name in engine._names if name not in engine._inputs]

        def compute():
            results = engine._session.run(written, {name: arrays[name] for name in engine._inputs})
            for name, result in zip(written, results, strict=True):
                arrays[name][...] = result

        driver._streams[stream_handle]._enqueue(compute)
        return True
