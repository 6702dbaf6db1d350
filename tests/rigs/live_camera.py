"""An RTSP camera on loopback whose scene follows the monotonic clock, whoever is watching."""

import base64
import json
import signal
import sys
import time
from pathlib import Path

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")

from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

FPS = 15
SOURCE = "appsrc name=in is-live=true format=time caps=video/x-h264,stream-format=byte-stream"
reel, port, ahead = sys.argv[1:]
renditions = [list(map(base64.b64decode, each)) for each in json.loads(Path(reel).read_text())]


def now():
    return (time.monotonic() + float(ahead)) * FPS


def buffers():
    index = first = int(now() / FPS + 1) * FPS
    while True:
        if index % FPS == 0:
            index, packets = max(index, int(now() / FPS) * FPS), renditions[0]
        time.sleep(max(index - now(), 0) / FPS)
        buffer = Gst.Buffer.new_wrapped(packets[index % len(packets)])
        buffer.pts = buffer.dts = (index - first) * Gst.SECOND // FPS
        yield buffer
        index += 1


def feed(_factory, media):
    source, supply = media.get_element().get_by_name("in"), buffers()
    source.connect("need-data", lambda pad, _: pad.emit("push-buffer", next(supply)))


Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(f"( {SOURCE},alignment=au ! h264parse ! rtph264pay name=pay0 )")
factory.connect("media-configure", feed)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.get_mount_points().add_factory("/live", factory)
GLib.unix_signal_add(0, signal.SIGUSR1, lambda: renditions.reverse() or True)
if server.attach(None):
    print("ready", flush=True)
    GLib.MainLoop().run()
