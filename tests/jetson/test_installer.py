"""deploy/install.sh on made-up boards. No image is built."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fracas.config.loading import load_settings
from fracas.service.watch import NO_CAMERAS
from rigs.boards import NANO, NEW_ORIN, OLD_NANO, ORIN, lay_out
from rigs.product import ROOT, json_lines

PASSWORD = "it's ${x} $(y) #1"
CAMERA = ["--camera", f"rtsp://admin:{PASSWORD}@camera.test/live"]
TOOLS = ["docker", "systemctl", "timedatectl", "nvpmodel", "df", "ip"]


class Board:
    def __init__(self, root, files):
        self.root = lay_out(root, files | {"usr/share/zoneinfo/Europe/Madrid": ""})
        stand_in = ROOT / "tests/stand_ins/host_tools.py"
        script = f'#!/bin/sh\nexec "{sys.executable}" -S "{stand_in}" "${{0##*/}}" "$@"'
        idle = dict.fromkeys(["sleep", "nvidia-container-runtime"], "#!/bin/sh")
        self.tools = lay_out(Path(f"{root}.bin"), dict.fromkeys(TOOLS, script) | idle)
        for tool in self.tools.iterdir():
            tool.chmod(0o755)

    def run(self, script, *options, **environment):
        environment = {"FRACAS_ROOT": str(self.root), "VERSION": "one"} | environment
        environment["PATH"] = f"{self.tools}:{os.environ['PATH']}"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "input": ""}
        return subprocess.run(["bash", script, *options], env=environment, **pipes)

    def install(self, *options, folder=ROOT / "deploy", **environment):
        return self.run(folder / "install.sh", "--yes", *options, **environment)

    def calls(self, *start):
        return [
            c
            for c in json_lines(Path(f"{self.root}.calls").read_text())
            if c[: len(start)] == list(start)
        ]

    def images(self):
        return json.loads(Path(f"{self.root}.docker.json").read_text())

    def files(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}


@pytest.fixture
def nano(tmp_path):
    return Board(tmp_path / "nano", NANO)


@pytest.mark.parametrize(
    ("files", "target", "base"),
    [
        (NANO, "nano", "l4t-base:r32.7.1"),
        (ORIN, "orin", "l4t-jetpack:r36.4.0"),
        (NEW_ORIN, "orin", "l4t-jetpack:r36.4.0"),
    ],
)
def test_a_flashed_board_gets_a_running_service(files, target, base, tmp_path):
    board = Board(
        tmp_path / "board",
        files
        | {
            "etc/docker/daemon.json": '{"data-root": "/ssd"}',
            "dev/video0": "",
            "dev/v4l/by-id/usb-camera": "",
        },
    )
    result = board.install(*CAMERA, "--time-zone", "Europe/Madrid")
    assert result.returncode == 0, result.stdout
    assert "it's" not in result.stdout + str(board.calls())
    (build,), (doctor,) = board.calls("docker", "build"), board.calls("docker", "run")
    assert f"TARGET={target}" in build
    assert base in " ".join(build)
    assert "--privileged" not in doctor
    assert "--device /dev/video0" in " ".join(doctor)
    assert f"{board.root}/dev/v4l:/dev/v4l:ro" in doctor
    configuration = board.root / "etc/fracas/fracas.yaml"
    assert load_settings(configuration).cameras[0].address.password == PASSWORD
    assert configuration.stat().st_mode & 0o777 == 0o600
    daemon = json.loads((board.root / "etc/docker/daemon.json").read_text())
    assert (daemon["data-root"], daemon["default-runtime"]) == ("/ssd", "nvidia")
    assert "NTP=192.0.2.1" in (board.root / "etc/systemd/timesyncd.conf.d/fracas.conf").read_text()
    assert board.calls("timedatectl", "set-timezone", "Europe/Madrid")
    assert board.calls("systemctl", "enable", "docker", "fracas")
    assert board.images() == {"fracas:current": "one"}


@pytest.mark.parametrize(
    ("files", "options", "environment", "message"),
    [
        ({}, CAMERA, {}, "not a Jetson"),
        (OLD_NANO, CAMERA, {}, "32.6.1, which is not supported"),
        (NANO | {"proc/meminfo": "MemTotal: 2027000 kB\n"}, CAMERA, {}, "Add a swap file"),
        (ORIN, CAMERA, {"FREE_KIB": "9000000"}, "8 GB free and needs 27"),
        (NANO, ["--listen", "a\nb: c"], {}, "takes HOST:PORT"),
        (NANO, [*CAMERA, "--time-zone", "Madrid"], {}, "no time zone Madrid"),
        (NANO, ["--rollback"], {}, "no earlier version"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(
    files, options, environment, message, tmp_path
):
    board = Board(tmp_path / "board", files)
    before, result = board.files(), board.install(*options, **environment)
    assert (result.returncode, message in result.stdout) == (1, True), result.stdout
    assert board.files() == before


def test_the_orin_image_has_what_hardware_decoding_needs(tmp_path):
    """The fake apt-get prints its packages, and its failure ends the script there."""
    tools = lay_out(tmp_path, {"apt-get": '#!/bin/sh\necho "$@"; [ "$1" = update ]'})
    (tools / "apt-get").chmod(0o755)
    environment = {"PATH": f"{tools}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    command = ["bash", ROOT / "deploy/image/prepare.sh", "orin"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "kmod" in result.stdout.split()
    dockerfile = (ROOT / "Dockerfile.jetson").read_text().replace("\\\n", " ")
    assert re.search(r"^ENV .* AARCH64_IGPU=1\b", dockerfile, re.M)


def test_a_dry_run_and_an_unanswered_question_change_nothing(nano):
    before = nano.files()
    assert "build the image" in nano.install("--dry-run").stdout
    assert "Nothing was changed" in nano.run(ROOT / "deploy/install.sh", *CAMERA).stdout
    assert (nano.files(), nano.images(), nano.calls("systemctl")) == (before, {}, [])


def test_upgrades_keep_data_and_can_be_undone(nano):
    nano.install(*CAMERA)
    lay_out(nano.root, {"var/lib/fracas/kept": "data", "etc/fracas/secrets.env": "A=b"})
    before = nano.files()
    for _ in range(2):
        assert nano.install(VERSION="two").returncode == 0
        assert nano.images() == {"fracas:current": "two", "fracas:previous": "one"}
    restarts = len(nano.calls("systemctl", "restart"))
    assert "was not started" in nano.install(VERSION="broken").stdout
    assert (nano.images()["fracas:current"], len(nano.calls("systemctl", "restart"))) == (
        "two",
        restarts,
    )
    assert nano.install("--rollback").returncode == 0
    assert nano.images()["fracas:current"] == "one"
    assert nano.files() == before


def test_without_cameras_it_starts_for_the_setup_page_and_says_that_it_watches_nothing(nano):
    health = json.dumps({"status": "degraded", "problems": [NO_CAMERAS]})
    result = nano.install("--listen", "0.0.0.0:8470", HEALTH=health)
    settings = load_settings(nano.root / "etc/fracas/fracas.yaml")
    assert (result.returncode, "watches NOTHING" in result.stdout) == (0, True)
    assert (settings.cameras, settings.listen) == ([], ("0.0.0.0", 8470))


def test_a_service_that_is_not_watching_is_no_success(nano):
    result = nano.install(*CAMERA, HEALTH='{"status":"degraded","problems":["refused the login"]}')
    assert (result.returncode, "refused the login" in result.stdout) == (1, True)


def test_a_bundle_installs_upgrades_and_rolls_back_without_a_build(nano, tmp_path):
    site, sticks = (
        Board(tmp_path / "site", NANO),
        [tmp_path / "usb stick" / name for name in ("one", "two")],
    )
    for stick, options in zip(sticks, (CAMERA, []), strict=True):
        nano.install(*options, VERSION=stick.name)
        assert nano.run(ROOT / "deploy/bundle.sh", stick).returncode == 0
        assert site.install(*options, folder=stick).returncode == 0
        assert site.images()["fracas:current"] == stick.name
    assert site.install("--rollback", folder=sticks[1]).returncode == 0
    assert (site.images()["fracas:current"], site.calls("docker", "build")) == ("one", [])
    assert "for the nano board" in Board(tmp_path / "orin", ORIN).install(folder=sticks[0]).stdout
    (sticks[1] / "image.tar.gz.aa").write_bytes(b"cut off")
    assert "bundle is damaged" in site.install(folder=sticks[1]).stdout
