"""A mock ONVIF camera on loopback. Discovery is pointed at it, so nothing is multicast."""

import base64
import hashlib
import re
import socketserver
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

ENVELOPE = """<?xml version="1.0"?><s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
xmlns:d="http://schemas.xmlsoap.org/ws/2005/04/discovery" xmlns:tt="http://www.onvif.org/ver10/schema"
xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing" xmlns:ter="http://www.onvif.org/ver10/error"
xmlns:tds="http://www.onvif.org/ver10/device/wsdl" xmlns:trt="http://www.onvif.org/ver10/media/wsdl"
xmlns:tr2="http://www.onvif.org/ver20/media/wsdl"><s:Body>{}</s:Body></s:Envelope>"""
MATCH = """<d:ProbeMatches><d:ProbeMatch><a:EndpointReference><a:Address>urn:uuid:1</a:Address>
</a:EndpointReference><d:Types>tds:Device</d:Types><d:Scopes>onvif://www.onvif.org/name/Front%20door
onvif://www.onvif.org/hardware/M1</d:Scopes><d:XAddrs>{}/onvif/device_service</d:XAddrs>
</d:ProbeMatch></d:ProbeMatches>"""
SERVICES = """<tds:GetServicesResponse><tds:Service>
<tds:Namespace>http://www.onvif.org/ver10/media/wsdl</tds:Namespace>
<tds:XAddr>{}/onvif/media</tds:XAddr></tds:Service></tds:GetServicesResponse>"""
PROFILE = """<trt:Profiles token="{0}"><tt:Name>{0}</tt:Name>
<tt:VideoEncoderConfiguration token="v">
<tt:Name>v</tt:Name><tt:UseCount>1</tt:UseCount><tt:Encoding>H264</tt:Encoding><tt:Resolution>
<tt:Width>{1}</tt:Width><tt:Height>{2}</tt:Height></tt:Resolution></tt:VideoEncoderConfiguration>
</trt:Profiles>"""
URI = """<trt:GetStreamUriResponse><trt:MediaUri><tt:Uri>rtsp://camera.invalid:{}/{}</tt:Uri>
</trt:MediaUri></trt:GetStreamUriResponse>"""
MEDIA2_SERVICE = """<tds:Service><tds:Namespace>http://www.onvif.org/ver20/media/wsdl</tds:Namespace>
<tds:XAddr>{}/onvif/media2</tds:XAddr></tds:Service></tds:GetServicesResponse>"""
MEDIA2_PROFILE = """<tr2:Profiles token="{0}"><tr2:Name>{0}</tr2:Name><tr2:Configurations>
<tr2:VideoEncoder token="v"><tt:Name>v</tt:Name><tt:UseCount>1</tt:UseCount>
<tt:Encoding>H265</tt:Encoding><tt:Resolution><tt:Width>{1}</tt:Width><tt:Height>{2}</tt:Height>
</tt:Resolution><tt:Quality>3</tt:Quality></tr2:VideoEncoder></tr2:Configurations></tr2:Profiles>"""
MEDIA2_URI = """<tr2:GetStreamUriResponse><tr2:Uri>rtsp://camera.invalid:{}/{}</tr2:Uri>
</tr2:GetStreamUriResponse>"""
FAULT = """<s:Fault><s:Code><s:Value>s:Sender</s:Value><s:Subcode>
<s:Value>ter:NotAuthorized</s:Value></s:Subcode></s:Code>
<s:Reason><s:Text xml:lang="en">Sender not Authorized</s:Text></s:Reason></s:Fault>"""
POINTED = """
from onvif import ONVIFDiscovery as D
D.WS_DISCOVERY_ADDRESS_IPV4, D.WS_DISCOVERY_PORT = "127.0.0.1", {}
D.get_local_ip = lambda _: "127.0.0.1"
"""
SIZES = {"main": (1920, 1080), "sub": (640, 360), "tiny": (160, 90)}


def _knows(request, password):
    found = [
        re.search(f"{tag}[^>]*>([^<]+)", request) for tag in (":Password", ":Nonce", ":Created")
    ]
    if not all(found):
        return False
    digest, nonce, created = (each[1] for each in found)
    expected = hashlib.sha1(base64.b64decode(nonce) + f"{created}{password}".encode()).digest()
    return base64.b64decode(digest) == expected


def _digests(header, password):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    given = dict(re.findall(r'(\w+)="?([^",]+)', header))
    return bool(given) and given["response"] == md5(
        md5(given["username"], "r", password),
        *("n", given["nc"], given["cnonce"], "auth"),
        md5("POST", given["uri"]),
    )


@contextmanager
def onvif_camera(rtsp_port, password, digest=False, codec="H264", media2=False):
    """Yields its address, the probes that it has had, and code that points discovery at it.

    Media1 lists profiles only if `codec` is H264.
    """
    probes = []

    class Soap(BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["content-length"])).decode()
            if digest and not _digests(self.headers.get("authorization", ""), password):
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Digest realm="r", nonce="n", qop="auth"')
                self.end_headers()
                return
            if "GetServices" in request:
                body = SERVICES.format(address)
                if media2:
                    body = body.replace(
                        "</tds:GetServicesResponse>", MEDIA2_SERVICE.format(address)
                    )
            elif "ver20/media" in request and not media2:
                self.send_error(401)  # Some cameras answer any unknown path this way.
                return
            elif not (digest or _knows(request, password)):
                body = FAULT
            elif token := re.search("ProfileToken>([^<]+)", request):
                body = (MEDIA2_URI if "ver20/media" in request else URI).format(rtsp_port, token[1])
            elif "ver20/media" in request:
                profiles = "".join(MEDIA2_PROFILE.format(name, *SIZES[name]) for name in SIZES)
                body = f"<tr2:GetProfilesResponse>{profiles}</tr2:GetProfilesResponse>"
            elif codec != "H264":
                body = "<trt:GetProfilesResponse/>"
            else:
                profiles = "".join(PROFILE.format(name, *size) for name, size in SIZES.items())
                body = f"<trt:GetProfilesResponse>{profiles}</trt:GetProfilesResponse>"
            self.send_response(400 if body == FAULT else 200)
            self.send_header("Content-Type", "application/soap+xml")
            self.end_headers()
            self.wfile.write(ENVELOPE.format(body).encode())

        def log_message(self, *_):
            pass

    class Probe(socketserver.DatagramRequestHandler):
        def handle(self):
            probes.append(self.rfile.read())
            self.wfile.write(ENVELOPE.format(MATCH.format(address)).encode())

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Soap) as web,
        socketserver.UDPServer(("127.0.0.1", 0), Probe) as discovery,
    ):
        address = f"http://127.0.0.1:{web.server_port}"
        for server in (web, discovery):
            Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield address, probes, POINTED.format(discovery.server_address[1])
        finally:
            web.shutdown()
            discovery.shutdown()
