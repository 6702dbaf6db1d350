"""Standard output and standard error when nobody reads them, or a native library writes to them."""

import fcntl
import os
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

from broker import free_port
from fracas.system import standard_streams
from fracas.system.standard_streams import QueuedStream
from rigs.product import client, configuration, json_lines, wait_for

NATIVE_PRINT = """
import ctypes, fracas.inference.selection as selection
open_backend = selection.open_backend

def open_noisy_backend(*arguments):
    libc = ctypes.CDLL(None)
    libc.puts(b"Opening in BLOCKING MODE")
    libc.fflush(None)
    return open_backend(*arguments)

selection.open_backend = open_noisy_backend
"""
MAIN = "from fracas.cli import main; main()"


@pytest.fixture
def full_pipe():
    """The reading and writing files of a pipe that holds one line and has no room left."""
    read_descriptor, write_descriptor = os.pipe()
    capacity = fcntl.fcntl(write_descriptor, fcntl.F_SETPIPE_SZ, 4096)
    os.write(write_descriptor, b"." * (capacity - 1) + b"\n")
    with os.fdopen(read_descriptor) as reader, os.fdopen(write_descriptor, "w") as writer:
        yield reader, writer


def test_the_service_watches_and_stops_while_both_streams_are_full(full_pipe, scene, tmp_path):
    port = free_port()
    cameras = [{"name": "door", "source": scene}]
    config = configuration(
        tmp_path, cameras=cameras, listen=f"127.0.0.1:{port}", web={"login": False}
    )
    short_timeout = "import fracas.system.standard_streams as s; s.STALL_TIMEOUT_SECONDS = 0.2\n"
    code = NATIVE_PRINT + short_timeout + MAIN
    command = [sys.executable, "-c", code, "run", "--json", "--config", config]
    api = client(f"http://127.0.0.1:{port}")

    def is_scoring():
        with suppress(httpx.TransportError):
            return any(camera["scored_fps"] for camera in api.get("/api/cameras").json())
        return False

    with subprocess.Popen(command, stdout=full_pipe[1], stderr=full_pipe[1]) as process:
        try:
            wait_for(is_scoring)
            wait_for(lambda: "Standard output is not being read" in api.get("/healthz").text)
            process.terminate()
            assert process.wait(15) == 0
        finally:
            process.kill()


def test_overflow_drops_the_oldest_whole_lines_and_counts_them(full_pipe, monkeypatch, caplog):
    monkeypatch.setattr(standard_streams, "MAX_QUEUED_LINES", 3)
    monkeypatch.setattr(standard_streams, "STALL_TIMEOUT_SECONDS", 0.05)
    reader, writer = full_pipe
    stream = QueuedStream(writer, "Output")
    print("first", file=stream)
    wait_for(lambda: stream.problem)
    for index in range(10):
        print("line", index, file=stream)
    lines = [reader.readline() for _ in range(5)]
    assert lines[1:] == ["first\n", "line 7\n", "line 8\n", "line 9\n"]
    assert "7 lines were dropped" in caplog.text
    wait_for(lambda: stream.problem is None)


def test_a_closed_reader_is_reported_and_raises_nothing(full_pipe):
    reader, writer = full_pipe
    reader.close()
    stream = QueuedStream(writer, "Output")
    print("event", file=stream)
    assert "Broken pipe" in wait_for(lambda: stream.problem)


def test_native_output_does_not_break_json(short_scene):
    command = [sys.executable, "-c", NATIVE_PRINT + MAIN, "scan", short_scene, "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [line["file"] for line in json_lines(result.stdout)] == [str(short_scene)]
    assert "BLOCKING MODE" in result.stderr
