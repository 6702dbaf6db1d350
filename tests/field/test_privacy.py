"""Cameras' video and logins go only where they are meant to."""

import os
import re
import socket
import subprocess
import sys

import pytest

from fracas.errors import LoginRefusedError, VideoError
from fracas.setup import onvif
from fracas.video.address import parse_address
from fracas.video.probe import look_at
from rigs.cameras import BARS, behind_tls, mjpeg_server, relay, rtsp_server
from rigs.onvif_camera import onvif_camera

LOOK = """
import sys
from fracas.setup.onvif import parse_address, streams
from fracas.video.probe import look_at

device, *cameras = map(parse_address, sys.argv[1:])
print(streams(device)[0].profile, *(look_at(camera).size[0] for camera in cameras))
"""


def test_no_camera_is_reached_through_the_sites_proxy():
    with (
        socket.create_server(("127.0.0.1", 0)) as proxy,
        rtsp_server({"live": BARS}) as server,
        mjpeg_server() as mjpeg,
        onvif_camera(554, "right") as (device, _, _),
    ):
        own = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        own["http_proxy"] = own["all_proxy"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        places = device.replace("//", "//admin:right@"), f"{server.url}/live", f"{mjpeg}/video"
        seen = subprocess.check_output([sys.executable, "-c", LOOK, *places], env=own, text=True)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert seen.split() == ["sub", "320", "322"]


def test_an_rtsps_camera_gets_its_login_only_once_its_certificate_is_trusted(tmp_path):
    def look(password, pin=""):
        return look_at(parse_address(f"rtsps://admin:{password}@{tls.place}/live{pin}"))

    with (
        rtsp_server({"live": BARS}, login=("admin", "right")) as server,
        relay(server.place) as front,
        behind_tls(front.place, tmp_path) as tls,
    ):
        for other in ("", f"#sha256={'0' * 64}"):
            with pytest.raises(VideoError, match=f"not trusted.* #sha256={tls.digest.hex()}$"):
                look("right", other)
        assert front.logins == []
        with pytest.raises(LoginRefusedError):
            look("wrong", pin := f"#sha256={tls.digest.hex(':').upper()}")
        assert len(front.logins) == 1
        assert look("right", pin).size == (320, 180)
        tls.renew()
        known = set(front.logins)
        for earlier in (pin, ""):
            with pytest.raises(VideoError, match="not trusted"):
                look("right", earlier)
        assert set(front.logins) == known


@pytest.mark.parametrize("address", ["rtsps://a/b#sha256=12", f"rtsp://a/b#sha256={'0' * 64}"])
def test_a_fingerprint_that_would_protect_nothing_is_refused(address):
    with pytest.raises(ValueError, match=re.escape("ends an rtsps:// address")):
        parse_address(address)


def test_an_onvif_camera_may_ask_for_http_digest():
    def streams(password):
        return onvif.streams(parse_address(device.replace("//", f"//admin:{password}@")))

    with onvif_camera(554, "right", digest=True) as (device, _, _):
        assert streams("right")[0].url == "rtsp://127.0.0.1:554/sub"
        with pytest.raises(LoginRefusedError):
            streams("wrong")
