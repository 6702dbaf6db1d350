"""A real RTSP server on loopback, in a process of its own. Prints its port."""

import json
import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtsp", "1.0")
gi.require_version("GstRtspServer", "1.0")

from gi.repository import GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

port, mounts, login = json.loads(sys.argv[1])
Gst.init(None)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=str(port))
if login:
    token = GstRtspServer.RTSPToken()
    token.set_string("media.factory.role", "user")
    auth = GstRtspServer.RTSPAuth()
    name, password, *basic = login
    auth.add_basic(GstRtspServer.RTSPAuth.make_basic(name, password), token)
    auth.add_digest(name, password, token)
    # Nearly every camera asks for digest.
    auth.set_supported_methods(getattr(GstRtsp.RTSPAuthMethod, "BASIC" if basic else "DIGEST"))
    server.set_auth(auth)
for path, launch in mounts.items():
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(f"( {launch} )")
    if login:
        role = "user,media.factory.access=true,media.factory.construct=true"
        factory.add_role_from_structure(Gst.Structure.new_from_string(role))
    server.get_mount_points().add_factory(f"/{path}", factory)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
