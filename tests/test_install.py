"""Installed as users install it: outside the checkout, with no torch and no GStreamer."""

import shutil
import subprocess
import sys

import pytest

from rigs.product import ROOT, json_lines


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes count too."""
    copy = tmp_path_factory.mktemp("repository")
    listing = call("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT, check=True)
    for name in filter(None, listing.stdout.split("\0")):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        call("git", *command, cwd=copy, check=True)
    return copy


def test_a_wheel_and_a_git_url_install_and_scan(repository, scene, tmp_path):
    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, repository, check=True)
    call(sys.executable, "-m", "venv", tmp_path / "venv", check=True)
    pip, fracas = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/fracas"
    for source in (next(tmp_path.glob("*.whl")), f"git+{repository.as_uri()}"):
        call(pip, "uninstall", "-y", "fracas", check=True)
        call(pip, "install", "--no-compile", source, check=True)
        (line,) = json_lines(call(fracas, "scan", scene, "--json", cwd=tmp_path).stdout)
        assert line["fight"]
    assert "torch" not in call(pip, "list").stdout
    assert 'pip install ".[train]"' in call(fracas, "train", tmp_path).stderr
    assert "apt-get install gstreamer1.0" in call(fracas, "run", scene).stderr
