import os

import pytest

from rigs.product import ROOT

STAND_INS = ["8.2.1.8", "10.3.0"]


@pytest.fixture
def stand_in(monkeypatch):
    """Commands started after this find TensorRT 8.2 and pycuda."""
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'tests/stand_ins'}:{ROOT / 'tests'}")
    monkeypatch.setenv("STAND_IN_TENSORRT", STAND_INS[0])


@pytest.fixture(params=["real"] if os.environ.get("FRACAS_REAL_GPU") else STAND_INS)
def tensorrt(request, monkeypatch):
    """Each stand-in in turn, or the board's own TensorRT."""
    if request.param != "real":
        request.getfixturevalue("stand_in")
        monkeypatch.setenv("STAND_IN_TENSORRT", request.param)
