import json

import pytest

from fracas.board import Board
from fracas.inference.backend_name import BackendName
from fracas.service.metrics import BoardCollector
from fracas.setup.doctor import Examination
from rigs.boards import NANO, NEW_ORIN, OLD_NANO, ORIN, lay_out
from rigs.product import fracas, json_lines


@pytest.mark.parametrize(
    ("files", "samples", "mode", "clocks"),
    [
        (NANO, [({"sensor": "CPU-therm"}, 41.5), ({}, 0.25), ({}, 4.2)], "5W", {"gpu": 922}),
        (ORIN, [({"sensor": "gpu-thermal"}, 50.25), ({}, 0), ({}, 6)], "15W", {"gpu": 625}),
        ({}, [], None, {}),
    ],
)
def test_sensors_are_exported_where_the_board_has_them(files, samples, mode, clocks, tmp_path):
    board = Board(lay_out(tmp_path, files))
    found = [
        (s.labels, s.value) for family in BoardCollector(board).collect() for s in family.samples
    ]
    assert found == [(labels, pytest.approx(value)) for labels, value in samples]
    assert (board.power_mode(), board.clocks()) == (mode, clocks)


@pytest.mark.parametrize("files", [NANO, ORIN, NEW_ORIN])
def test_doctor_accepts_each_supported_release(files, tmp_path):
    examination = Examination("spike", BackendName.CPU, tmp_path, Board(lay_out(tmp_path, files)))
    finding = next(examination.findings())
    assert (finding.link, finding.verdict) == ("board", "ok")


def test_doctor_gives_the_fix_for_each_link_that_fails(tmp_path):
    (data := tmp_path / "a file").touch()
    board = Board(lay_out(tmp_path, OLD_NANO))
    found = {f.link: f for f in Examination("spike", BackendName.TENSORRT, data, board).findings()}
    for link, verdict, fix in [
        ("board", "FAIL", "Flash JetPack 4.6.1"),
        ("decoder", "FAIL", "--runtime nvidia"),
        ("CUDA", "FAIL", "--runtime nvidia"),
        ("TensorRT", "FAIL", "--runtime nvidia"),
        ("engine", "FAIL", "--backend cpu"),
        ("disk", "FAIL", "--data"),
        ("power mode", "warn", "nvpmodel -m 0"),
    ]:
        assert (found[link].verdict, fix in found[link].detail) == (verdict, True)


@pytest.mark.usefixtures("stand_in")
def test_doctor_passes_a_working_machine_and_its_report_holds_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("DOOR", "m4rker-one")
    cameras = [{"name": "door", "source": "rtsp://m4rker:${DOOR}@m4rker.test/live?key=m4rker"}]
    (config := tmp_path / "fracas.yaml").write_text(json.dumps({"cameras": cameras}))
    result = fracas("doctor", "--config", config, "--json", "--report", tmp_path / "report.json")
    verdicts = {line["link"]: line["verdict"] for line in json_lines(result.stdout)}
    assert [
        verdicts[link] for link in ("decoder", "CUDA", "TensorRT", "engine", "known answer")
    ] == ["ok"] * 5
    report = (tmp_path / "report.json").read_text()
    assert (result.returncode, json.loads(report)["cameras"]) == (0, ["rtsp"])
    assert "m4rker" not in report + result.stdout + result.stderr
