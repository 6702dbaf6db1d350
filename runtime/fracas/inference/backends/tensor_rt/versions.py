"""Everything in which TensorRT 8.2 and 10 differ."""

from collections.abc import Mapping
from typing import Any

import tensorrt as trt

_BY_NAME = hasattr(trt.IExecutionContext, "execute_async_v3")


def limit_workspace(config: Any, size: int) -> None:
    if _BY_NAME:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, size)
    else:
        config.max_workspace_size = size


def tensors_of(engine: Any) -> dict[str, tuple[tuple[int, ...], bool]]:
    """Each tensor's shape and whether it is an input, in the engine's order."""
    if _BY_NAME:
        return {
            name: (
                tuple(engine.get_tensor_shape(name)),
                engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT,
            )
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors))
        }
    return {
        engine.get_binding_name(i): (tuple(engine.get_binding_shape(i)), engine.binding_is_input(i))
        for i in range(engine.num_bindings)
    }


def enqueue(context: Any, addresses: Mapping[str, int], stream: int) -> bool:
    """`addresses` is in the engine's order."""
    if _BY_NAME:
        bound = all(context.set_tensor_address(name, at) for name, at in addresses.items())
        return bound and context.execute_async_v3(stream)
    return context.execute_async_v2(list(addresses.values()), stream)
