import re
from urllib.parse import quote

import pytest

from fracas.config.loading import files_named_in, load_settings, sections_of
from fracas.config.settings import Settings, settings_for_sources
from fracas.errors import ConfigError
from fracas.video.address import parse_address
from rigs.product import ROOT

CAMERA = "cameras:\n  - name: door\n    source: rtsp://camera.test/live\n"
LOGIN = CAMERA + "    username: admin\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "fracas.yaml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "fracas.yaml")

    return write_and_load


@pytest.mark.parametrize(
    "typed", ["no", "01", "22:00", "1e3", "null", "0x1F", "2027-01-04", "Café 👩\u200d🔧"]
)
def test_values_stay_as_typed(typed, load):
    (camera,) = load(LOGIN.replace("door", typed) + f"    password: {typed}\n").cameras
    assert (camera.name, camera.address.password) == (typed, typed)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(encoding, load):
    assert load(CAMERA.replace("\n", "\r\n"), encoding) == load(CAMERA)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace(": ", ":\t").replace("\n", " \t\n"),
        lambda text: text.replace("\n", "\t# a note\n"),
        lambda text: f"---\n{text}...\n",
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n  ", "\n").rstrip(),
    ],
)
def test_files_from_editors_and_web_pages(saved, load):
    assert load(saved(LOGIN)) == load(LOGIN)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            CAMERA + "    treshold: 0.5\n",
            "line 4: `treshold` is not a setting. Did you mean `threshold`",
        ),
        (CAMERA + "    threshold: 75\n", "line 4: cameras.threshold: Input should be less than 1"),
        (CAMERA + "    threshold: 0,7\n", "line 4: cameras.threshold: a number is expected"),
        (CAMERA + "    threshold: nan\n", "line 4: cameras.threshold"),
        (CAMERA + "    name: hall\n", "line 4: this is already set on line 2"),
        (CAMERA + "  - name: hall\n", "line 4: cameras.source: this setting is missing"),
        (CAMERA + CAMERA[9:], "line 1: cameras: 2 cameras are called 'door'"),
        (CAMERA + "\tthreshold: 0.5\n", "line 4: YAML does not allow tabs"),
        (CAMERA + "listen: 8470\n", "line 4: listen: write HOST:PORT"),
        (CAMERA + "backend: gpu\n", "line 4: backend: Input should be"),
        (
            CAMERA + "    password: hunter2\n",
            "line 2: cameras: there is a password but no username",
        ),
        (LOGIN + "    password: ${FRACAS_UNSET}\n", "line 5: the variable FRACAS_UNSET is not set"),
        (LOGIN + "    password: ${file:none}\n", "line 5: cannot read"),
        (LOGIN + "    password: !hunter2\n", "line 5: a value starts with `!`"),
        (LOGIN + "    password: #hunter2\n", "line 5: the value is empty"),
        (LOGIN + "    password: &hunter2\n", "line 5: the value is empty"),
        (LOGIN + "    password: &a hunter2\n    password: hunter2\n", "line 6"),
        (LOGIN + "    password: *hunter2\n", "line 5: this is not valid YAML"),
        (LOGIN + "    password: 'hunter2\n", "line 5: this is not valid YAML"),
        (LOGIN + "    password: [hunter2]\n", "line 5: cameras.password: text is expected"),
        (LOGIN + "    password:hunter2\n", "line 5: this is not valid YAML"),
        (
            CAMERA.replace("rtsp://", "rtps://admin:hunter2@"),
            "line 3: cameras.source: this is neither",
        ),
        (LOGIN + "    password: \u201chunter2\u201d\n", "line 5: the value is in curly quotes"),
        (LOGIN + "    password: hunter2\u200b\n", "line 5: the value holds an invisible"),
        (
            CAMERA + "  - {name: a, recorder: b, channel: 1}",
            "line 4: cameras: its `recorder` is not",
        ),
        (CAMERA + "    channel: 1", "line 2: cameras: a `channel` needs a `recorder`"),
        (CAMERA + "destinations: [{name: a, url: 'ntyf://u:hunter2@b'}]", "not one that Apprise"),
        (LOGIN + '    password: "hunter2\\0"\n', "line 5: the value holds an invisible"),
        (CAMERA + "destinations: [{name: a, url: 'mqtt://a..test'}]", "write an address"),
        ("", "line 1: cameras: this setting is missing"),
        ("cameras: " + "[" * 600, "nested"),
        ("a: &a [*a]", "nested"),
        (
            "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)),
            "values",
        ),
        ("#" * 300_000, "over 256 KiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistakes_are_reported_by_line_without_the_password(text, expected, load):
    with pytest.raises(ConfigError, match=re.escape(expected)) as caught:
        load(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("secret", ["p@ss#1/?", "50%40", "a b!c", "${x}"])
def test_secrets_come_whole_from_the_environment_and_files(secret, load, monkeypatch, tmp_path):
    monkeypatch.setenv("SECRET", secret)
    (tmp_path / "secret.txt").write_text(secret + "\r\n")
    for text in (
        LOGIN + "    password: ${SECRET}\n",
        LOGIN + "    password: ${file:secret.txt}\n",
        CAMERA.replace("//", "//admin:${SECRET}@"),
    ):
        settings = load(text)
        assert settings.cameras[0].address.password == secret
        assert secret not in f"{settings} {settings!r} {settings.cameras[0].address}"


@pytest.mark.parametrize("password", ["p@ss#1/?", "a b!c", "a:b", "100%"])
@pytest.mark.parametrize("encode", [str, lambda text: quote(text, safe="")])
def test_passwords_in_an_address_may_be_raw_or_encoded(password, encode):
    address = parse_address(f"RTSP://first.last:{encode(password)}@camera.test:554/live?channel=1")
    assert (address.username, address.password) == ("first.last", password)
    assert address.location == "rtsp://camera.test:554/live?channel=1"


def test_an_address_that_reads_two_ways_is_refused():
    with pytest.raises(ValueError, match="unclear where the login"):
        parse_address("rtsp://camera.test:554/live?password=a@b")


def test_cameras_from_the_command_line_get_distinct_names_without_secrets():
    sources = [
        "rtsp://a:b@camera.test/1",
        "rtsp://camera.test/password=c",
        "/dev/video2",
        "csi://0",
    ]
    names = [camera.name for camera in settings_for_sources(sources).cameras]
    assert names == ["camera.test", "camera.test-2", "video2", "csi0"]


def test_the_example_names_every_setting_and_shows_the_defaults(monkeypatch):
    for secret in ("LOBBY_PASSWORD", "MQTT_PASSWORD", "VMS_SECRET", "NVR_PASSWORD"):
        monkeypatch.setenv(secret, "A" * 32)
    example = ROOT / "docs" / "fracas.yaml"
    settings = load_settings(example)
    examples = {name: getattr(settings, name) for name in ("recorders", "cameras", "destinations")}
    assert dict(settings) == dict(Settings(**examples))
    written = set(re.findall(r"(\w+):", example.read_text()))
    sections = [Settings, *sections_of(Settings).values()]
    assert written >= {name for section in sections for name in section.model_fields}


def test_a_verifier_beside_the_configuration_is_found_and_backed_up(tmp_path):
    (verifier_path := tmp_path / "site.onnx").touch()
    (config_path := tmp_path / "fracas.yaml").write_text("cameras: []\nverifier: site.onnx\n")
    assert load_settings(config_path).verifier == str(verifier_path)
    assert files_named_in(config_path) == {verifier_path}
