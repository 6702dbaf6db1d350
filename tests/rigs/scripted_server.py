"""A server on loopback that gives scripted responses to RTSP or HTTP requests."""

import socketserver
from contextlib import contextmanager, suppress
from itertools import takewhile
from threading import Thread
from types import SimpleNamespace


def format_rtsp_response(request, status, *headers):
    sequence = next(line for line in request.splitlines() if line.startswith("CSeq"))
    return "\r\n".join([f"RTSP/1.0 {status}", sequence, *headers, "", ""]).encode()


def format_http_response(status, *headers, body=b""):
    return "\r\n".join([f"HTTP/1.0 {status}", *headers, "", ""]).encode() + body


@contextmanager
def run_scripted_server(respond):
    """`respond` maps a request's text to bytes, or to an iterator of them.

    An HTTP response ends its connection. Yields the server's `port` and the `requests` it has had.
    """
    requests = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                while request := b"".join(takewhile(bytes.strip, self.rfile)).decode():
                    requests.append(request)
                    response = respond(request)
                    for chunk in [response] if isinstance(response, bytes) else response:
                        self.wfile.write(chunk)
                    if not chunk.startswith(b"RTSP/"):
                        return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield SimpleNamespace(port=server.server_address[1], requests=requests)
        finally:
            server.shutdown()
