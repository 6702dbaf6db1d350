"""The one thread that touches CUDA: pycuda ties a context and its memory to a thread."""

import gc
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any

import pycuda.driver as cuda

from fracas.errors import BackendError, FracasError

_CLOSE_SECONDS = 5.0


class GpuThread:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future] | None] = SimpleQueue()
        self._context: Any = None
        self._thread = Thread(target=self._serve, name="cuda", daemon=True)
        self._thread.start()
        try:
            self.device_name: str = self.call(self._open)
        except BackendError:
            self.close()
            raise

    def call(self, job: Callable[[], Any]) -> Any:
        """Run a job and wait for it. If it returns a CUDA event, also wait for that.

        Only the caller waits for the event, so other cameras' steps queue up on the GPU meanwhile.
        """
        if not self._thread.is_alive():
            raise BackendError("The GPU has been released. Restart the service.")
        self._jobs.put((job, future := Future[Any]()))
        return future.result()

    def close(self, free: Callable[[], None] = lambda: None) -> None:
        """`free` drops what is still allocated, once the GPU has finished with it."""
        self._free = free
        self._jobs.put(None)
        self._thread.join(_CLOSE_SECONDS)

    def _open(self) -> str:
        cuda.init()
        device = cuda.Device(0)
        context = device.retain_primary_context()
        context.push()
        self._context = context
        return "{} sm{}{}".format(device.name(), *device.compute_capability())

    def _serve(self) -> None:
        running: deque[tuple[Any, Future]] = deque()
        while True:
            if running and (not self._jobs.qsize() or _has_happened(running[0][0])):
                _attempt(running[0][0].synchronize, running.popleft()[1], None)
            elif job := self._jobs.get():
                _attempt(*job, running)
            else:
                break
        while running:
            _attempt(running[0][0].synchronize, running.popleft()[1], None)
        job = None
        if self._context:
            with suppress(cuda.Error):  # It has been reported to whoever was stepping.
                self._context.synchronize()
            self._free()
            gc.collect()
            # A context left on the stack aborts the process as it exits.
            self._context.pop()
            self._context = None


def _has_happened(event: Any) -> bool:
    try:
        return event.query()
    except cuda.Error:
        return True  # Waiting for it reports the error.


def _attempt(job: Callable[[], Any], future: Future, running: deque | None) -> None:
    try:
        result = job()
    except Exception as error:
        message = str(error)
        if not isinstance(error, FracasError):
            message = f"CUDA failed: {error}. Run `fracas doctor`, and check the power supply."
        # A new error, since the traceback would carry GPU objects to another thread.
        future.set_exception(BackendError(message))
    else:
        if running is None:
            future.set_result(None)
        elif isinstance(result, cuda.Event):
            running.append((result, future))
        else:
            future.set_result(result)
