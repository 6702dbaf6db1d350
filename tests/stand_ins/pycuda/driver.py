"""The calls that Fracas may make, with CUDA's rules enforced.

Work on a stream is deferred until something waits for it, so a missing wait gives wrong scores.
A broken rule ends the process, as a leaked context or a stray free can on a real board.
"""

import atexit
import os
import sys
import threading
import weakref
from collections import deque
from itertools import count
from types import SimpleNamespace

import numpy as np

event_flags = SimpleNamespace(BLOCKING_SYNC=1, DISABLE_TIMING=2)

_here = threading.local()
_addresses = count(2**20, 256)
_started, _pushed = [], []
_pinned, _memory, _streams = (weakref.WeakValueDictionary() for _ in range(3))


class Error(Exception):
    pass


def _require(condition, rule):
    if not condition:
        print(f"CUDA rule broken: {rule}", file=sys.stderr, flush=True)
        os._exit(70)


def _require_context():
    _require(getattr(_here, "context", None), "a call from a thread without a context")


atexit.register(lambda: _require(not _pushed, "a context was left on a stack"))


class _Owned:
    """Must be used, and freed, by the thread that made it while its context is current."""

    __slots__ = ("__weakref__", "_owner")

    def __init__(self):
        _require_context()
        self._owner = _here.context

    def _check(self, doing="used"):
        current = getattr(_here, "context", None)
        _require(current is self._owner, f"{type(self).__name__} {doing} outside its thread")

    def __del__(self):
        if hasattr(self, "_owner"):
            self._check("freed")


def init():
    if os.environ.get("STAND_IN_FAULT") == "no device":
        raise Error("cuInit failed: no CUDA-capable device is detected")
    _started.append(True)


class Device:
    def __init__(self, ordinal):
        _require(_started and ordinal == 0, "Device before init")

    def name(self):
        return os.environ.get("STAND_IN_GPU", "NVIDIA Tegra X1")

    def compute_capability(self):
        return 5, 3

    def retain_primary_context(self):
        return Context()


class Context:
    def push(self):
        _here.context = self
        _pushed.append(self)

    @staticmethod
    def pop():
        _require_context()
        _pushed.remove(_here.context)
        _here.context = None

    @staticmethod
    def synchronize():
        _require_context()
        for stream in list(_streams.values()):
            while stream._owner is _here.context and stream._work:
                stream._work.popleft()()


class Stream(_Owned):
    def __init__(self):
        super().__init__()
        self.handle, self._work = next(_addresses), deque()
        _streams[self.handle] = self

    def _enqueue(self, work):
        self._check()
        self._work.append(work)

    def wait_for_event(self, event):
        self._enqueue(event._wait)


class Event(_Owned):
    def __init__(self, flags=0):
        super().__init__()
        self._stream, self._pending = None, 0

    def record(self, stream):
        def reached():
            self._pending -= 1

        self._stream, self._pending = stream, self._pending + 1
        stream._enqueue(reached)
        return self

    def query(self):
        self._check()
        return not self._pending

    def synchronize(self):
        self._check()
        self._wait()
        return self

    def _wait(self):
        while self._pending:
            self._stream._work.popleft()()


class DeviceAllocation(_Owned):
    def __init__(self, size):
        super().__init__()
        # New memory is not zeros: these bytes read as NaN.
        self._address, self._bytes = next(_addresses), np.full(size, 255, np.uint8)
        _memory[self._address] = self

    def __int__(self):
        return self._address


class _Pinned(_Owned):
    def __init__(self, shape, dtype):
        super().__init__()
        self._array = np.full(shape, np.nan, dtype)
        self.__array_interface__ = self._array.__array_interface__


def mem_alloc(size):
    _require(type(size) is int, "a size that is no int")
    return DeviceAllocation(size)


def pagelocked_empty(shape, dtype):
    array = np.asarray(pinned := _Pinned(shape, dtype))
    _pinned[array.ctypes.data] = pinned
    return array


def _pair(host, device):
    _require(host.ctypes.data in _pinned, "an asynchronous copy with memory that is not pinned")
    _require(host.nbytes == len(device._bytes), "a copy of the wrong size")
    return host.reshape(-1).view(np.uint8), device._bytes


def memcpy_htod_async(dest, src, stream):
    host, device = _pair(src, dest)
    stream._enqueue(lambda: np.copyto(device, host))


def memcpy_dtoh_async(dest, src, stream):
    host, device = _pair(dest, src)
    stream._enqueue(lambda: np.copyto(host, device))


def memset_d8_async(dest, data, size, stream):
    _require(size <= len(dest._bytes), "a memset past the end")
    stream._enqueue(lambda: dest._bytes[:size].fill(data))
