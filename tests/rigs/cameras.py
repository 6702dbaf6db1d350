"""Cameras for tests, all on loopback."""

import base64
import json
import re
import socket
import socketserver
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile
from pathlib import Path
from select import select
from threading import Lock, Thread
from types import SimpleNamespace

import av
import cv2
import numpy as np

from fracas.web.certificate import own_certificate

BALL = "videotestsrc is-live=true pattern=ball ! video/x-raw,width=320,height=180,framerate=15/1"
I420 = "videoconvert ! video/x-raw,format=I420"
X264 = f"{I420} ! x264enc tune=zerolatency speed-preset=ultrafast key-int-max=15"
LIVE_H264 = f"{BALL} ! {X264} ! rtph264pay name=pay0"
BARS = LIVE_H264.replace("pattern=ball", "pattern=smpte")
"""The ball on black counts as a covered lens."""


def recording(path, codec="h264"):
    return f'filesrc location="{path}" ! qtdemux ! {codec}parse ! rtp{codec}pay name=pay0'


@contextmanager
def rtsp_server(mounts, port=0, login=None):
    script = Path(__file__).parents[2] / "benchmarks/rtsp_server.py"
    command = [sys.executable, script, json.dumps([port, mounts, login])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            place = f"127.0.0.1:{int(process.stdout.readline())}"
            yield SimpleNamespace(place=place, url=f"rtsp://{place}", process=process)
        finally:
            process.kill()


class _Mjpeg(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/video":
            self.send_error(401 if self.path.startswith("/locked") else 404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        began = time.monotonic()
        with suppress(ConnectionError):
            for index in range(900):
                picture = np.full((180, 322, 3), (200, 90, 30), np.uint8)
                cv2.circle(picture, (5 * index % 320, 150), 15, (255, 255, 255), -1)
                jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(max(began + (index + 1) / 15 - time.monotonic(), 0))

    def log_message(self, *_):
        pass


@contextmanager
def mjpeg_server():
    """Serves a blue picture, RGB 30, 90, 200, at /video."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Mjpeg) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_reel(path, sizes, seconds, pictures):
    """For `live_camera`: a loop of `pictures(second)` at each size, a keyframe a second."""
    renditions = []
    for size in sizes:
        encoder = av.CodecContext.create("h264", "w")
        encoder.width, encoder.height, encoder.pix_fmt = *size, "yuv420p"
        encoder.time_base = Fraction(1, 15)
        encoder.options = {"preset": "veryfast", "bf": "0", "g": "15", "sc_threshold": "0"}
        packets = []
        for index in range(15 * seconds):
            frame = av.VideoFrame.from_ndarray(cv2.resize(pictures(index / 15), size))
            frame.pts = index
            packets += encoder.encode(frame)
        renditions.append([base64.b64encode(p).decode() for p in packets + encoder.encode()])
    path.write_text(json.dumps(renditions))
    return path


def live_camera(reel, port, ahead=0):
    """Its process, once it answers. SIGUSR1 changes its size."""
    command = [sys.executable, Path(__file__).with_name("live_camera.py"), reel, port, ahead]
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)
    with process.stdout:
        assert process.stdout.readline()
    return process


@contextmanager
def relay(place, restamp=lambda stamp: stamp, hangs_up=False, setup_seconds=0):
    """Stands before an RTSP server. It counts logins, and can change RTP timestamps, or hang up
    after each challenge. With `setup_seconds`, it handles one DESCRIBE at a time, that slowly."""
    logins, setup_lock = [], Lock()

    class Relay(socketserver.BaseRequestHandler):
        open = True

        def handle(self):
            host, port = place.split(":")
            with socket.create_connection((host, int(port))) as server, suppress(OSError):
                Thread(target=self.answer, args=[server.makefile("rb")], daemon=True).start()
                while (request := self.request.recv(65536)) and self.open:
                    logins.extend([self] * (b"Authorization" in request))
                    if request.startswith(b"DESCRIBE"):
                        with setup_lock:
                            time.sleep(setup_seconds)
                    server.sendall(request)
                server.shutdown(socket.SHUT_RDWR)

        def answer(self, server):
            with server, suppress(OSError):
                while first := server.peek(1)[:1]:
                    answer = self.packet(server) if first == b"$" else self.text(server)
                    if closing := hangs_up and answer.startswith(b"RTSP/1.0 401"):
                        self.open = False
                    self.request.sendall(answer)
                    if closing:
                        self.request.shutdown(socket.SHUT_RDWR)

        def packet(self, server):
            head = server.read(4)
            body = bytearray(server.read(int.from_bytes(head[2:], "big")))
            if head[1] == 0:
                body[4:8] = (restamp(int.from_bytes(body[4:8], "big")) % 2**32).to_bytes(4, "big")
            return head + body

        def text(self, server):
            head = b"".join(takewhile(bytes.strip, server)) + b"\r\n"
            length = re.search(rb"Content-Length: (\d+)", head)
            return head + server.read(int(length[1]) if length else 0)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as front:
        front.daemon_threads = True
        Thread(target=front.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield SimpleNamespace(place=f"127.0.0.1:{front.server_address[1]}", logins=logins)
        finally:
            front.shutdown()


@contextmanager
def behind_tls(place, folder):
    """A TLS front with a self-signed certificate, as cameras have. `renew` makes another."""

    def renew():
        (folder / "certificate.pem").unlink(missing_ok=True)
        certificate, key = own_certificate(folder, ["127.0.0.1"])
        tls.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.context.load_cert_chain(certificate, key)
        tls.digest = sha256(ssl.PEM_cert_to_DER_cert(certificate.read_text())).digest()

    (tls := SimpleNamespace(renew=renew)).renew()

    class Front(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                tls.context.wrap_socket(self.request, server_side=True) as outer,
                socket.create_connection(place.split(":")) as inner,
            ):
                other = {outer: inner, inner: outer}
                while data := (ready := select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Front) as front:
        front.daemon_threads = True
        Thread(target=front.serve_forever, args=(0.02,), daemon=True).start()
        try:
            tls.place = f"127.0.0.1:{front.server_address[1]}"
            yield tls
        finally:
            front.shutdown()
