"""Many connections at once: to a slow recorder, and from HTTP clients that stall."""

import socket
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from fracas.video import gstreamer_source
from fracas.video.connection_slots import ConnectionSlot, HostSlots
from fracas.web import connections
from rigs.cameras import LIVE_H264, relay, rtsp_server
from rigs.desk import box
from rigs.listening import listening
from rigs.product import client, wait_for


@pytest.mark.slow
def test_all_channels_of_a_recorder_that_sets_up_one_session_at_a_time_connect(monkeypatch):
    monkeypatch.setattr(gstreamer_source, "CONNECT_SECONDS", 3.5)
    with (
        rtsp_server({"live": LIVE_H264}) as server,
        relay(server.place, setup_seconds=0.35) as recorder,
        ExitStack() as stack,
    ):
        url = f"rtsp://{recorder.place}/live"
        channels = [stack.enter_context(listening(f"{url}?channel={n}")) for n in range(12)]
        wait_for(lambda: all(channel.frames or channel.errors for channel in channels))
        assert [channel.errors for channel in channels] == [[]] * 12


def test_a_working_channel_reconnects_before_dead_ones():
    host = HostSlots()
    first, second, dead, working = (ConnectionSlot(host) for _ in range(4))
    dead.start_attempt()
    assert [slot.try_acquire(0) for slot in (first, second, dead)] == [True, True, False]
    assert not working.try_acquire(5)
    first.mark_connected()
    assert [slot.try_acquire(6) for slot in (dead, working)] == [False, True]
    second.release()
    assert dead.try_acquire(7)


@pytest.fixture
def site(tmp_path):
    with box(tmp_path, web={"login": False}) as running_site:
        yield running_site


@pytest.fixture
def connect(site):
    with ExitStack() as stack:

        def open_connection(content, receive_buffer_bytes=65536):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer_bytes)
            connection.settimeout(10)
            connection.connect(("127.0.0.1", urlsplit(site.url).port))
            connection.sendall(content)
            return connection

        yield open_connection


def read_until_closed(connection):
    """Raises TimeoutError if the server keeps the connection open."""
    content = b""
    with suppress(ConnectionResetError):
        while chunk := connection.recv(65536):
            content += chunk
    return content


def format_request(path, method="GET", *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


INCOMPLETE_REQUESTS = [
    b"",
    b"GET /livez HTTP/1.1\r\nHost: loc",
    format_request("/api/login", "POST", "Content-Length: 99") + b"{",
]


def test_incomplete_requests_time_out_but_a_slow_upload_and_a_stream_do_not(
    site, connect, monkeypatch
):
    monkeypatch.setattr(connections, "READ_TIMEOUT_SECONDS", 0.8)
    stalled = [connect(content) for content in INCOMPLETE_REQUESTS]
    connect(format_request("/api/stream"))
    body = b'{"minutes": 0}'
    headers = "Content-Type: application/json", f"Content-Length: {len(body)}"
    upload = connect(format_request("/api/mute", "POST", *headers))
    for byte in body:
        time.sleep(0.08)
        upload.sendall(bytes([byte]))
    assert upload.recv(12) == b"HTTP/1.1 204"
    assert [read_until_closed(connection) for connection in stalled] == [b""] * 3
    assert len(site.desk.listeners) == 1


def test_probes_answer_when_every_connection_is_taken(site, connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_ACTIVE_REQUESTS", 4)
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 8)
    stalled = [connect(content) for content in INCOMPLETE_REQUESTS * 5]
    assert client(site.url).get("/api/state").status_code == 200
    assert read_until_closed(stalled[0]) == b""

    for _ in range(4):
        connect(format_request("/api/stream"))
    wait_for(lambda: len(site.desk.listeners) == 4)
    assert client(site.url).get("/api/state").status_code == 503
    assert client(site.url).get("/livez").status_code == 200


def test_a_stream_that_is_not_read_stops_counting_as_an_audience(site, connect, monkeypatch):
    monkeypatch.setattr(connections, "WRITE_TIMEOUT_SECONDS", 0.3)
    connect(format_request("/api/stream"), receive_buffer_bytes=1024)
    wait_for(lambda: site.desk.listeners)
    # Each wake-up sends the state again, which fills the client's buffer.
    wait_for(lambda: site.desk.listeners.wake() or not site.desk.listeners, 15)
