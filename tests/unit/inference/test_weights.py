import hashlib
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest

from fracas.errors import ModelError
from fracas.inference import weights as weights_module
from fracas.inference.model import MISSING_WEIGHTS, load_model
from fracas.inference.selection import open_backend
from fracas.inference.weights import ExternalWeights, fetch_weights

HUB_CONTENT = np.random.default_rng(0).bytes(9000)
EXPECTED = HUB_CONTENT[100:2000] + HUB_CONTENT[5000:8000]
WEIGHTS = ExternalWeights(
    repository="owner/model",
    revision="a" * 40,
    byte_ranges=((100, 2000), (5000, 8000)),
    sha256=hashlib.sha256(EXPECTED).hexdigest(),
)


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == f"/owner/model/resolve/{WEIGHTS.revision}/model.safetensors":
            self.send_response(302)
            self.send_header("Location", "/storage")
            self.end_headers()
            return
        start, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        self.server.requested_starts.append(start)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(last + 1 - start))
        self.end_headers()
        self.wfile.write(self.server.content[start : last + 1])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.content = HUB_CONTENT
        server.status = 206
        server.requested_starts = []
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(weights_module, "_CHUNK_BYTES", 500)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_an_interrupted_download_resumes_and_is_not_repeated(hub):
    hub.content = HUB_CONTENT[:6000]
    with pytest.raises(ModelError, match="Run this again to resume"):
        fetch_weights(WEIGHTS)
    assert not WEIGHTS.is_present()
    hub.content = HUB_CONTENT
    fetch_weights(WEIGHTS)
    fetch_weights(WEIGHTS)
    assert WEIGHTS.path.read_bytes() == EXPECTED
    assert hub.requested_starts == [100, 5000, 6000]


def test_wrong_content_is_never_installed(hub):
    hub.content = HUB_CONTENT[::-1]
    with pytest.raises(ModelError, match="do not match their SHA-256"):
        fetch_weights(WEIGHTS)
    assert list(WEIGHTS.path.parent.iterdir()) == []


def test_a_refusal_names_the_status(hub):
    hub.status = 403
    with pytest.raises(ModelError, match="answered 403"):
        fetch_weights(WEIGHTS)


@pytest.mark.parametrize(
    ("name", "content"),
    [("model.safetensors", HUB_CONTENT), (WEIGHTS.file_name, EXPECTED)],
    ids=["hub", "box"],
)
def test_a_named_directory_repairs_damaged_weights(name, content, tmp_path):
    WEIGHTS.path.parent.mkdir(parents=True)
    WEIGHTS.path.write_bytes(bytes(len(EXPECTED)))
    with pytest.raises(ModelError, match="holds neither"):
        fetch_weights(WEIGHTS, tmp_path)
    (tmp_path / name).write_bytes(content)
    fetch_weights(WEIGHTS, tmp_path)
    assert WEIGHTS.path.read_bytes() == EXPECTED


def test_without_weights_the_default_warns_and_a_named_verifier_fails():
    model = load_model("default")
    assert (model.verifier, model.warning) == (None, MISSING_WEIGHTS)
    assert model.threshold == load_model("motion").threshold
    with pytest.raises(ModelError, match="Run `fracas fetch`"):
        open_backend(load_model("motion", "default").verifier)


@pytest.mark.parametrize(
    ("model", "verifier", "message"),
    [("verifier", "auto", "cannot run alone"), ("motion", "spike", "is not a verifier")],
)
def test_a_stage_in_the_wrong_role_is_refused(model, verifier, message):
    with pytest.raises(ModelError, match=message):
        load_model(model, verifier)
