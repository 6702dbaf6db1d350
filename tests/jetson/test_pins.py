import re
import subprocess
import sys
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rigs.product import ROOT

PINS = ROOT / "deploy/image/requirements.txt"


@pytest.mark.parametrize(("python", "glibc"), [("3.11", 27), ("3.10", 35)], ids=["nano", "orin"])
def test_the_pins_resolve_to_wheels_for_the_board(python, glibc, tmp_path):
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
    board = [f"--python-version={python}", *(f"--platform={tag}_aarch64" for tag in tags)]
    command = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--require-hashes"]
    subprocess.run([*command, *board, "-q", "-d", tmp_path, "-r", PINS], check=True)
    assert list(tmp_path.glob(f"onnxruntime-1.20.1-cp{python.replace('.', '')}-*aarch64.whl"))
    assert not list(tmp_path.glob("torch*"))


def test_the_pins_meet_the_projects_requirements():
    pinned = dict(re.findall(r"^([\w.-]+)==(\S+)", PINS.read_text(), re.MULTILINE))
    for needed in map(Requirement, requires("fracas")):
        assert needed.marker or pinned[canonicalize_name(needed.name)] in needed.specifier
