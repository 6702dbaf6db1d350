"""One validation for an edit, `fracas check` and start-up; atomic reloads; the fallback."""

import socket
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from fracas import app, cli
from fracas.config import editing
from fracas.config.loading import load_settings
from fracas.config_validation import validate_edit, validate_server
from fracas.errors import BackendError, ConfigError, FracasError
from fracas.files import sole_use_of
from fracas.inference.backend_name import BackendName
from fracas.inference.model import load_model
from fracas.inference.selection import open_backend
from fracas.service.watch import ALL_FILES_ENDED, Watch
from fracas.setup.keeper import Keeper
from fracas.web import setup
from fracas.web.api import make_app
from rigs.desk import box
from rigs.product import configuration, ffmpeg, running, wait_for
from rigs.receivers import webhook

BASE_SETTINGS = {"cameras": [], "listen": "127.0.0.1:0"}


@pytest.fixture
def occupied_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def start_keeper(config):
    keeper = Keeper(config)
    keeper.mark_started()
    keeper.validate = validate_edit
    keeper.prepare = lambda _: lambda: None
    return keeper


def edit_settings(keeper, **changes):
    directory = keeper.path.parent / "draft"
    directory.mkdir(exist_ok=True)
    content = configuration(directory, **BASE_SETTINGS | changes).read_bytes()
    keeper.edit(lambda _: content)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "missing.onnx"}, "There is no model"),
        ({"backend": "cuda"}, "cuda back end is not installed"),
        ({"backend": "tensorrt"}, "tensorrt back end cannot load"),
        ({"web": {"certificate": __file__, "key": __file__}}, "Cannot use the certificate"),
        ({"web": {"https": True}, "data": f"{__file__}/data"}, "Cannot store a certificate"),
        ({"listen": "0.0.0.0:0", "web": {"login": False}}, "for loopback only"),
        ({"listen": "occupied"}, "the port is in use"),
    ],
)
def test_edit_check_and_start_reject_the_same_settings(
    changes, message, occupied_address, tmp_path, monkeypatch
):
    if changes.get("listen") == "occupied":
        changes = {"listen": occupied_address}
    config = configuration(tmp_path, **BASE_SETTINGS)
    original_content = config.read_bytes()
    with pytest.raises(ConfigError, match=f"Nothing was saved.*{message}"):
        edit_settings(start_keeper(config), **changes)
    assert config.read_bytes() == original_content

    configuration(tmp_path, **BASE_SETTINGS | changes)
    assert message in CliRunner().invoke(cli.app, ["check", "--config", str(config)]).output
    # The watchdog would otherwise end the test process with SIGALRM.
    monkeypatch.setattr("fracas.service.crew.Crew.take_over_process", lambda *_: None)
    with pytest.raises(FracasError, match=message):
        app.serve(load_settings(config), as_json=True)


def test_the_port_of_the_running_service_is_accepted(occupied_address, tmp_path):
    settings = load_settings(configuration(tmp_path, cameras=[], listen=occupied_address))
    with sole_use_of(settings.data):
        validate_server(settings)
    keeper = start_keeper(tmp_path / "fracas.yaml")
    edit_settings(keeper, listen=occupied_address, web={"login": False})
    assert keeper.warning == "Restart the service for the new web."


def test_an_accepted_edit_that_fails_to_start_falls_back_and_stays_reported(tmp_path):
    config = configuration(tmp_path, **BASE_SETTINGS)
    edit_settings(start_keeper(config), model="spike", blind_seconds=7)

    keeper = Keeper(config)
    keeper.fall_back(BackendError("The engine build failed."))
    assert keeper.settings.model == "default"
    keeper.mark_started()
    keeper.prepare = lambda _: lambda: None
    keeper.edit(lambda content: content)
    assert keeper.settings.blind_seconds == 7
    assert keeper.problem.endswith("with the new model. The engine build failed.")
    edit_settings(keeper, blind_seconds=8)
    assert keeper.problem is None
    assert [path.name for path in tmp_path.glob(".*")] == [".fracas.yaml.last-good"]


def test_without_a_fallback_the_first_error_is_raised(tmp_path):
    start_keeper(config := configuration(tmp_path, **BASE_SETTINGS))
    configuration(tmp_path, **BASE_SETTINGS, model="spike")
    keeper = Keeper(config)
    keeper.fall_back(BackendError("first"))
    with pytest.raises(BackendError, match="first"):
        keeper.fall_back(BackendError("second"))


@pytest.fixture
def service(short_scene, tmp_path):
    """A real Keeper, _Fitter and Watch, with one camera."""
    cameras = [{"name": "door", "source": str(short_scene)}]
    keeper = Keeper(configuration(tmp_path, cameras=cameras))
    model = load_model("default")
    watch = Watch(model.info, "box", keeper.settings.data)
    office = app.Office(app.Desk(keeper.settings, watch, {}))
    fitter = app._Fitter(model, office, repeat_files=True)
    with closing(open_backend(model, BackendName.CPU)) as fitter.backend:
        fitter.prepare(keeper.settings)()
        keeper.prepare = fitter.prepare
        yield SimpleNamespace(keeper=keeper, watch=watch, backend=fitter.backend, office=office)
        watch.set_posts([], [], fitter.backend)


@pytest.mark.parametrize("failing_step", ["new_state", "_start"])
def test_a_reload_that_fails_on_its_second_camera_changes_nothing(
    failing_step, service, short_scene, monkeypatch
):
    owner = service.backend if failing_step == "new_state" else service.watch
    original = getattr(owner, failing_step)
    calls = []

    def fail_second_call(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise BackendError("The GPU is out of memory.")
        return original(*arguments)

    monkeypatch.setattr(owner, failing_step, fail_second_call)
    original_content = service.keeper.path.read_bytes()
    cameras = [{"name": name, "source": str(short_scene)} for name in ("yard", "hall")]
    with pytest.raises(ConfigError, match=r"Nothing was saved\. The GPU is out of memory"):
        service.keeper.edit(editing.added, "cameras", cameras)
    assert service.keeper.path.read_bytes() == original_content
    assert [camera.name for camera in service.watch.cameras()] == ["door"]
    assert list(service.watch._held) == list(service.office.desk.feeds) == ["door"]

    service.keeper.edit(editing.added, "cameras", cameras)
    assert [camera.name for camera in service.watch.cameras()] == ["door", "yard", "hall"]


@pytest.mark.parametrize("method", ["POST", "PATCH"])
def test_deeply_nested_masks_are_refused_with_422(method, tmp_path):
    masks = "[" * 500 + "]" * 500
    body = f'{{"name": "door", "masks": {masks}}}'
    with box(tmp_path) as site:
        api = make_app(site.gate, [setup.router], ["*"], start_keeper(tmp_path / "fracas.yaml"))
        response = TestClient(api, headers=site.admin.headers).request(
            method,
            "/api/setup/cameras?name=door",
            content=f"[{body}]" if method == "POST" else body,
            headers={"Content-Type": "application/json"},
        )
    assert (response.status_code, "nested more than 16 deep" in response.text) == (422, True)


def test_a_failed_start_alerts_and_the_console_outlives_a_video_file(short_scene, tmp_path):
    video = ffmpeg("-i", short_scene, "-t", 0.5, tmp_path / "brief.mp4")
    with webhook() as hook:
        settings = {"cameras": [{"name": "door", "source": video}], "destinations": [hook.settings]}
        start_keeper(configuration(tmp_path, **settings))
        with running("--config", configuration(tmp_path, **settings, backend="cuda")) as service:
            (alert,) = wait_for(lambda: hook.taken)
            wait_for(lambda: ALL_FILES_ENDED in service.get("/healthz").text)
            assert "cuda back end is not installed" in service.get("/healthz").text
            service.admin.get("/api/setup").raise_for_status()
            with pytest.raises(subprocess.TimeoutExpired):
                service.process.wait(1.5)
    assert alert["type"] == "box.resumed"
    assert "cuda back end is not installed" in alert["data"]["reason"]
