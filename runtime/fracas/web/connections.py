"""Timeouts and a limit for HTTP connections, which uvicorn would keep open for ever."""

import asyncio
import socket
from typing import Any, cast

import h11
from fastapi.responses import JSONResponse
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 600
MAX_ACTIVE_REQUESTS = 500
"""Below MAX_CONNECTIONS, so that a probe always finds an idle connection to displace."""
READ_TIMEOUT_SECONDS = 10.0
"""For all of a request's headers, and for each pause in its body."""
WRITE_TIMEOUT_SECONDS = 30.0
"""For a client that neither acknowledges data nor makes room for it."""

_PROBE_PATHS = ("/healthz", "/livez", "/readyz")


class TimeoutProtocol(H11Protocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._read_timer: asyncio.TimerHandle | None = None
        """Set while the server waits for the client."""
        self._unlimited_app = self.app
        self.app = self._run_within_limit

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.get_extra_info("socket").setsockopt(
            socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(1000 * WRITE_TIMEOUT_SECONDS)
        )
        self._start_read_timer()
        if len(self.connections) > MAX_CONNECTIONS:
            timers = [(peer._read_timer, peer) for peer in self._get_peers() if peer._read_timer]
            _, oldest = min(timers, key=lambda entry: entry[0].when())
            oldest._abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_read_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.conn.their_state is h11.SEND_BODY:
            self._start_read_timer()
        elif self.conn.their_state is not h11.IDLE:
            self._cancel_read_timer()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.conn.their_state in (h11.IDLE, h11.SEND_BODY) and not self.transport.is_closing():
            self._start_read_timer()

    async def _run_within_limit(self, scope: Any, receive: Any, send: Any) -> None:
        app = self._unlimited_app
        active_count = sum(peer._read_timer is None for peer in self._get_peers())
        if active_count > MAX_ACTIVE_REQUESTS and scope["path"] not in _PROBE_PATHS:
            detail = f"Over {MAX_ACTIVE_REQUESTS} requests are open. Close some consoles."
            app = JSONResponse({"detail": detail}, 503, {"Connection": "close"})
        await app(scope, receive, send)

    def _get_peers(self) -> set["TimeoutProtocol"]:
        return cast(set[TimeoutProtocol], self.connections)

    def _start_read_timer(self) -> None:
        self._cancel_read_timer()
        self._read_timer = self.loop.call_later(READ_TIMEOUT_SECONDS, self._on_read_timeout)

    def _cancel_read_timer(self) -> None:
        if self._read_timer:
            self._read_timer.cancel()
            self._read_timer = None

    def _on_read_timeout(self) -> None:
        # The server may be what is slow, or may still be sending the previous response.
        if self.flow.read_paused or self.transport.get_write_buffer_size():
            self._start_read_timer()
        else:
            self._abort()

    def _abort(self) -> None:
        self._cancel_read_timer()
        self.connections.discard(self)
        self.transport.abort()
