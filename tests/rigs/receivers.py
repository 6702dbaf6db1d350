"""What alerts are sent to in tests, all on loopback."""

import base64
import json
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from paho.mqtt.client import CallbackAPIVersion, Client
from standardwebhooks import Webhook, WebhookVerificationError

from broker import wait_until_listening

SECRET = f"whsec_{base64.b64encode(bytes(range(32))).decode()}"


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        try:
            event, status = Webhook(SECRET).verify(body, dict(self.headers)), self.server.status
        except WebhookVerificationError:
            self.send_error(401)
            return
        assert event["id"] == self.headers["webhook-id"]
        status = self.server.status_by_type.get(event["type"], status)
        (self.server.taken if status == 204 else self.server.refused).append(event)
        self.send_response(status)
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()

    def do_GET(self):
        self.server.taken.append({"type": "heartbeat"})
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook(name="hook", port=0, **settings):
    """Takes only what the Standard Webhooks verifier accepts."""
    with ThreadingHTTPServer(("127.0.0.1", port), _Hook) as server:
        server.taken, server.refused, server.status = [], [], 204
        server.status_by_type, server.retry_after = {}, None
        server.url = f"http://127.0.0.1:{server.server_port}/m4rker"
        server.settings = {"name": name, "url": server.url, "secret": SECRET} | settings
        server.types = lambda: [event["type"] for event in server.taken]
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _AppriseHandler(_Hook):
    def do_POST(self):
        self.server.taken.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(200)
        self.end_headers()


@contextmanager
def apprise_receiver(name="people", **settings):
    """A destination for people: Apprise's `json://` posts each message's title and text."""
    with webhook() as server:
        server.RequestHandlerClass = _AppriseHandler
        server.settings = {"name": name, "url": f"json://127.0.0.1:{server.server_port}"} | settings
        yield server


@contextmanager
def program(port, *command):
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            wait_until_listening(port)
            yield process
        finally:
            process.kill()


@contextmanager
def subscriber(port):
    """Yields the client, and the last payload on each topic."""
    client, heard = Client(CallbackAPIVersion.VERSION2), {}

    def note(_client, _data, message):
        text = message.payload.decode()
        heard[message.topic] = json.loads(text) if text.startswith("{") else text

    client.on_message = note
    client.connect("127.0.0.1", port)
    client.subscribe("#", 1)
    client.loop_start()
    try:
        yield client, heard
    finally:
        client.disconnect()
        client.loop_stop()
