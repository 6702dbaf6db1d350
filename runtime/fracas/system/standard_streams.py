"""Standard output and standard error that carry the right content and never block the service."""

import io
import logging
import os
import stat
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from select import select
from threading import Condition, Thread
from typing import TextIO

log = logging.getLogger(__name__)

MAX_QUEUED_LINES = 10_000
STALL_TIMEOUT_SECONDS = 5.0
_STDOUT, _STDERR = 1, 2


class QueuedStream(io.TextIOBase):
    """A text stream whose lines a background thread writes. On overflow, the oldest are dropped."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self._name = name
        self._encoding = stream.encoding
        self._is_terminal = stream.isatty()
        self._descriptor = os.dup(stream.fileno())
        self._lines: deque[str] = deque()
        self._partial_line = ""
        self._dropped_count = 0
        self._write_started_at: float | None = None
        self._write_error: str | None = None
        self._condition = Condition()
        Thread(target=self._write_lines, name=name, daemon=True).start()

    @property
    def problem(self) -> str | None:
        """Why output is not reaching its reader, or None."""
        if self._write_error:
            return f"{self._name} cannot be written: {self._write_error}. Check what reads it."
        if self._is_stalled():
            return f"{self._name} is not being read, so its lines wait. Check what reads it."
        return None

    def isatty(self) -> bool:
        return self._is_terminal

    def write(self, text: str) -> int:
        with self._condition:
            *lines, self._partial_line = (self._partial_line + text).split("\n")
            self._lines.extend(lines)
            while len(self._lines) > MAX_QUEUED_LINES:
                self._lines.popleft()
                self._dropped_count += 1
            self._condition.notify_all()
        return len(text)

    def drain(self) -> int:
        """Wait while the reader keeps reading. Return the number of lines left unwritten."""
        with self._condition:
            while (self._lines or self._write_started_at) and not self._is_stalled():
                self._condition.wait(0.1)
            return len(self._lines) + self._dropped_count + bool(self._write_started_at)

    def _is_stalled(self) -> bool:
        started_at = self._write_started_at
        return started_at is not None and time.monotonic() - started_at > STALL_TIMEOUT_SECONDS

    def _write_lines(self) -> None:
        while True:
            with self._condition:
                self._write_started_at = None
                self._condition.notify_all()
                self._condition.wait_for(lambda: self._lines)
                line = self._lines.popleft()
                self._write_started_at = time.monotonic()
            try:
                self._write_bytes(f"{line}\n".encode(self._encoding, "backslashreplace"))
                self._write_error = None
            except OSError as error:
                self._write_error = error.strerror
            with self._condition:
                dropped_count, self._dropped_count = self._dropped_count, 0
            if dropped_count:
                log.error("%s was not read, so %d lines were dropped.", self._name, dropped_count)

    def _write_bytes(self, content: bytes) -> None:
        while content:
            try:
                content = content[os.write(self._descriptor, content) :]
            except BlockingIOError:
                select([], [self._descriptor], [])


def separate_native_output() -> None:
    """Keep standard output for results. TensorRT and NVIDIA's plugins print to descriptor 1."""
    sys.stdout = io.TextIOWrapper(
        os.fdopen(os.dup(_STDOUT), "wb"),
        sys.stdout.encoding,
        # A name that the terminal cannot show must not stop an alert.
        errors="backslashreplace",
        line_buffering=True,
    )
    os.dup2(_STDERR, _STDOUT)


@contextmanager
def queue_output() -> Iterator[None]:
    """Within this, no write to standard output or standard error blocks its thread."""
    output = QueuedStream(sys.stdout, "Standard output")
    errors = QueuedStream(sys.stderr, "Standard error")
    _unblock_native_output()
    with redirect_stdout(output), redirect_stderr(errors):
        try:
            yield
        finally:
            if unwritten_count := output.drain():
                log.error("Standard output was not read, so %d lines are lost.", unwritten_count)
            errors.drain()


def _unblock_native_output() -> None:
    """Make native libraries' writes to a full pipe fail, where they would block a decoder.

    The pipe is opened again because O_NONBLOCK would also affect the processes that share it.
    """
    with suppress(OSError):
        if stat.S_ISFIFO(os.fstat(_STDERR).st_mode):
            descriptor = os.open(f"/proc/self/fd/{_STDERR}", os.O_WRONLY | os.O_NONBLOCK)
            os.dup2(descriptor, _STDOUT)
            os.dup2(descriptor, _STDERR)
            os.close(descriptor)
