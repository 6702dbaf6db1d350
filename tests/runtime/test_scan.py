import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from fracas.inference.backend_name import BackendName
from fracas.inference.model import load_model
from fracas.inference.selection import open_backend
from fracas.scan import pool
from fracas.scan.trace import Reading
from fracas.video import drawn
from rigs.product import FRACAS, SHIPPED, ffmpeg, fracas, json_lines


@pytest.mark.parametrize("model", ["default", *SHIPPED])
def test_the_drawn_fight_is_one_incident(model, scene):
    (line,) = json_lines(fracas("scan", scene, "--model", model, "--json").stdout)
    (incident,) = line["incidents"]
    assert (line["file"], line["fight"], line["score"]) == (str(scene), True, incident["peak"])
    assert drawn.FIGHT_STARTS < incident["start"] < drawn.FIGHT_STARTS + 3.5
    assert drawn.FIGHT_ENDS - 1 < incident["end"] < drawn.FIGHT_ENDS + 4.5


def test_bad_files_are_errors_and_the_rest_are_scanned(short_scene, tmp_path):
    (tmp_path / "a empty.mp4").touch()
    (tmp_path / "b text.avi").write_text("not a video\n" * 100)
    (tmp_path / "c no index.mp4").write_bytes(short_scene.read_bytes()[:9000])
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "d sound.mp4")
    ffmpeg("-i", short_scene, "-r", 2, tmp_path / "e slide show.mp4")
    ffmpeg("-i", short_scene, "-frames:v", 1, tmp_path / "f one frame.mp4")
    ffmpeg("-i", short_scene, "-t", 1, tmp_path / "g café: 100%d.MP4")
    (tmp_path / "nothing").mkdir()
    result = fracas("scan", tmp_path / "missing.mp4", tmp_path / "nothing", tmp_path, "--json")
    *bad, good = json_lines(result.stdout)
    assert [set(line) - {"unscored"} for line in bad] == [{"file", "error"}] * 8
    assert (good["fight"], good["incidents"], result.returncode) == (False, [], 1)


@pytest.mark.parametrize("name", ["cut.mp4", "cut.avi", "cut.mkv"])
def test_a_cut_off_file_reports_its_fight_and_its_damage(name, scene, tmp_path):
    video = ffmpeg("-i", scene, "-c:v", "libx264", "-movflags", "faststart", tmp_path / name)
    video.write_bytes(video.read_bytes()[: int(video.stat().st_size * 0.8)])
    (line,) = json_lines(fracas("scan", video, "--json").stdout)
    assert line["fight"]
    assert "cut off at" in line["error"]


def test_frame_rate_and_size_do_not_change_the_decision(scene, tmp_path):
    for fps, size in ((10, "640:360"), (25, "352:288"), (30, "960:540")):
        options = ["-vf", f"scale={size},fps={fps}", "-preset", "ultrafast"]
        ffmpeg("-i", scene, *options, tmp_path / f"{fps}.mp4")
    original, *copies = json_lines(fracas("scan", scene, tmp_path, "--json").stdout)
    starts = [incident["start"] for copy in copies for incident in copy["incidents"]]
    assert starts == pytest.approx([original["incidents"][0]["start"]] * 3, abs=0.7)


def test_a_terminal_gets_a_progress_bar_and_a_pipe_only_results(scene):
    ours, theirs = pty.openpty()
    command, shown = [*FRACAS, "scan", scene], b""
    terminal = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=terminal) as process:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
        assert process.stdout.read().startswith(f"{scene}: FIGHT from 0:00:0".encode())
    assert b"Scanning" in shown


def test_memory_does_not_grow_with_the_files_length(scene, tmp_path):
    from product import peak_megabytes

    longer = ffmpeg("-stream_loop", 19, "-i", scene, "-c", "copy", tmp_path / "long.mp4")
    short, long = (peak_megabytes("mdcn-rgb", "cpu", video) for video in (scene, longer))
    assert long - short < 15


@pytest.mark.parametrize(
    ("name", "model", "kept"),
    [("a.mp4", "default", 1), ("b.mkv", "mdcn-rgb", 1), ("c.mp4", "default", 0.6)],
)
def test_a_file_cut_into_stretches_gives_the_scores_of_one_pass(
    name, model, kept, scene, tmp_path, monkeypatch
):
    options = ["-preset", "ultrafast", "-bf", 2, "-g", 20, "-r", 25, "-movflags", "faststart"]
    video = ffmpeg("-i", scene, *options, "-output_ts_offset", 3.03, tmp_path / name)
    video.write_bytes(video.read_bytes()[: int(video.stat().st_size * kept)])
    for setting, value in (
        ("SHORTEST_STRETCH_SECONDS", 5),
        ("SMALLEST_CUT_BYTES", 0),
        ("core_count", lambda: 3),
    ):
        monkeypatch.setattr(pool, setting, value)
    assert pool._plan(video)[1] == 3
    model = load_model(model)
    reading, backend = Reading(model.info, model.info.view), open_backend(model, BackendName.CPU)
    whole, ((_, joined),) = (
        reading.trace(video, backend.new_state()),
        pool.trace_all([video], reading, backend),
    )
    assert joined.times == pytest.approx(whole.times)
    assert joined.scores == pytest.approx(whole.scores, abs=1e-5)
    assert joined.error == whole.error
    assert bool(whole.error) == (kept < 1)


def test_a_cameras_address_is_refused_without_repeating_its_password():
    result = fracas("scan", "rtsp://admin:m4rker@127.0.0.1/live")
    assert "use `fracas run`" in result.stderr
    assert "m4rker" not in result.stdout + result.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, fracas.cli; print({'numpy', 'torch', 'av', 'gi'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
