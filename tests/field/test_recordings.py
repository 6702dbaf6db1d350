"""Video as recorders and phones export it."""

import re
import resource
from threading import Event

import av
import pytest
from typer.testing import CliRunner

from fracas import cli
from fracas.errors import ConfigError, VideoError
from fracas.inference.model import load_model
from fracas.scan import pool
from rigs.listening import Listener, source_for
from rigs.product import configuration, ffmpeg, fracas, json_lines

X264 = ["-c:v", "libx264", "-preset", "ultrafast", "-crf", 18]
EXPORTS = {
    **{f"plain.{suffix}": [] for suffix in ("mov", "mkv", "avi", "ts", "h264")},
    "variable.mp4": ["-vf", "select='mod(n,5)+lt(t,3)'", "-fps_mode", "vfr"],
    "interlaced.ts": ["-vf", "fps=30,scale=720:576,interlace", "-flags", "+ildct+ilme"],
    "sideways.mp4": ["-vf", "transpose=1"],
    "portrait.mp4": ["-vf", "scale=360:640"],
    "odd.mkv": ["-vf", "scale=641:361", "-pix_fmt", "yuv444p"],
    "10-bit.mp4": ["-pix_fmt", "yuv420p10le"],
    "grey.mkv": ["-pix_fmt", "gray"],
    "4k.mp4": ["-vf", "fps=10,scale=3840:2160:flags=fast_bilinear"],
    "sound.mov": ["-f", "lavfi", "-i", "sine=d=12", "-map", "1", "-map", "0"],
    "año 100%d #1.mp4": [],
}


@pytest.fixture(scope="module")
def clean(scene, tmp_path_factory):
    return ffmpeg("-i", scene, "-t", 8, *X264, tmp_path_factory.mktemp("clean") / "clean.mp4")


def scan_json(*arguments):
    """The exit status and the lines of `fracas scan --json`, run in this process."""
    command = ["scan", "--json", *map(str, arguments)]
    result = CliRunner().invoke(cli.app, command, catch_exceptions=False)
    return result.exit_code, json_lines(result.stdout)


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (15, 15))


def test_each_export_gives_the_decisions_of_a_clean_copy(clean, tmp_path):
    for name, options in EXPORTS.items():
        ffmpeg("-i", clean, *options, *X264, tmp_path / name)
    turned = ["-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "phone.mp4"]
    ffmpeg("-i", tmp_path / "sideways.mp4", *turned)
    (tmp_path / "sideways.mp4").unlink()
    original, *copies = json_lines(fracas("scan", clean, tmp_path, "--json").stdout)
    starts = {copy["file"]: [found["start"] for found in copy["incidents"]] for copy in copies}
    expected = pytest.approx([original["incidents"][0]["start"]], abs=0.5)
    assert (len(starts), starts) == (len(EXPORTS), dict.fromkeys(starts, expected))
    assert not any("error" in copy for copy in copies)


def test_a_cut_is_reported_wherever_the_format_can_show_it(clean, tmp_path):
    forms = {
        "a.ts": [],
        "b.m2ts": [],
        "c.mov": ["-movflags", "faststart"],
        "d.mp4": ["-movflags", "frag_keyframe+empty_moov"],
        "e.mkv": [],
        "f.avi": [],
    }
    for name, options in forms.items():
        content = ffmpeg("-i", clean, "-c", "copy", *options, tmp_path / name).read_bytes()
        # Matroska from other makers has no DURATION tag.
        (tmp_path / name).write_bytes(
            content[: len(content) * 9 // 10 | 1].replace(b"DURATION", b"OTHERTAG")
        )
    lines = json_lines(fracas("scan", tmp_path, "--json").stdout)
    assert [(line.get("fight"), "cut off" in line.get("error", "")) for line in lines] == [
        (True, True)
    ] * 6, lines


def test_run_reports_a_cut_off_file_too(short_scene, tmp_path):
    video = ffmpeg("-i", short_scene, "-c", "copy", tmp_path / "cut.mkv")
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.raises(VideoError, match="cut off"):
        source_for(str(video)).play(played := Listener(), Event())
    assert played.frames


def test_what_is_past_a_limit_is_refused_in_little_time_and_memory(clean, tmp_path):
    huge = ffmpeg("-f", "lavfi", "-i", "color=s=8704x8704:d=0.08", *X264, tmp_path / "huge.mp4")
    with (model := tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(8 * 2**30)
    cameras = [{"name": f"c{n}", "source": clean} for n in range(129)]
    for arguments, words in (
        (["scan", huge], "larger than 8K"),
        (["check", huge], "larger than 8K"),
        (["scan", clean, "--model", model], "huge.onnx is over 512 MiB"),
        (["run", "--config", model], "over 256 KiB"),
        (["run", "--config", configuration(tmp_path, cameras=cameras)], "at most 128"),
    ):
        result = fracas(*arguments, preexec_fn=capped)
        assert (result.returncode, words in result.stdout + result.stderr) == (1, True), result


def test_a_model_with_damaged_weights_is_refused_by_its_files_name(clean, tmp_path):
    content = bytearray(load_model("default").graph)
    middle = len(content) // 2
    content[middle : middle + 4096] = b"\x47" * 4096
    (model := tmp_path / "site.onnx").write_bytes(content)
    for command in ("scan", "check"):
        result = fracas(command, clean, "--model", model)
        assert (result.returncode, str(model) in result.stdout + result.stderr) == (1, True)


def test_scan_rotate_finds_the_fight_of_a_sideways_camera(clean, tmp_path):
    sideways = ffmpeg("-i", clean, "-vf", "transpose=1", *X264, tmp_path / "sideways.mp4")
    (expected,), (rotated,) = scan_json(clean)[1], scan_json(sideways, "--rotate", 270)[1]
    assert rotated["score"] == pytest.approx(expected["score"], abs=0.02)
    assert rotated["incidents"][0]["where"] == pytest.approx(
        expected["incidents"][0]["where"], abs=0.15
    )
    with pytest.raises(ConfigError, match="--rotate: write 0, 90, 180 or 270"):
        scan_json(sideways, "--rotate", 45)


@pytest.fixture(scope="module")
def small(scene, tmp_path_factory):
    """The scene's first 14 s, with a keyframe each second. Its fight is from 4 s to 10 s."""
    path = tmp_path_factory.mktemp("small") / "small.mp4"
    return ffmpeg("-i", scene, "-t", 14, "-vf", "scale=320:180", *X264, "-crf", 8, "-g", 15, path)


def write_zeroed_copy(source, path, start, end):
    """Zero the packets from `start` to `end` seconds; to the file's end if `end` is None."""
    content = ffmpeg("-i", source, "-c", "copy", "-movflags", "faststart", path).read_bytes()
    with av.open(str(path)) as file:
        positions = [packet.pos for packet in file.demux() if packet.size]
    first = positions[round(15 * start)]
    last = len(content) if end is None else positions[round(15 * end)]
    path.write_bytes(content[:first] + bytes(last - first) + content[last:])
    return path


def get_unscored(line):
    return [time for gap in line.get("unscored", []) for time in (gap["start"], gap["end"])]


@pytest.mark.parametrize(
    ("kept_frames", "expected_interval"),
    [
        ("lt(t,4)+gte(t,10)+not(mod(n,15))", [4, 10]),
        ("lt(t,4)+not(mod(n,7))", [4, 13.5]),
        ("lt(t,2)+eq(n,112)+eq(n,200)", [2, 13.4]),
    ],
    ids=["1 FPS", "2 FPS to the end", "frames seconds apart"],
)
def test_a_fight_at_too_few_fps_is_listed_as_unscored(
    kept_frames, expected_interval, small, tmp_path
):
    options = ["-vf", f"select='{kept_frames}'", "-fps_mode", "vfr", *X264]
    status, (line,) = scan_json(ffmpeg("-i", small, *options, tmp_path / "variable.mp4"))
    assert (status, "fight" in line, "fewer than 3 frames" in line["error"]) == (1, False, True)
    assert get_unscored(line) == pytest.approx(expected_interval, abs=0.6)


@pytest.mark.parametrize(
    ("suffix", "start", "end", "message", "expected_interval"),
    [
        ("mkv", 4, 10, "damaged", [4, 11]),
        ("flv", 4, 10, "damaged", [4, 10]),
        ("ts", 4, 10, "damaged", [4, 10]),
        ("flv", 4, None, "cut off", [4, 14]),
        ("mkv", 0, 10, "damaged", []),
    ],
)
def test_a_zeroed_fight_is_reported_as_damage(
    suffix, start, end, message, expected_interval, small, tmp_path
):
    status, (line,) = scan_json(write_zeroed_copy(small, tmp_path / f"a.{suffix}", start, end))
    assert (status, "fight" in line, message in line["error"]) == (1, False, True), line
    assert get_unscored(line) == pytest.approx(expected_interval, abs=0.6)


def test_brief_damage_in_an_early_segment_is_not_lost(small, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_plan", lambda _: (14, 2))
    _, (line,) = scan_json(write_zeroed_copy(small, tmp_path / "a.mp4", 1.2, 1.3))
    assert "frames are damaged" in line["error"]


def test_video_before_the_first_keyframe_is_reported(small, tmp_path):
    cut = ["-ss", 11.2, "-c", "copy", "-copyinkf"]
    status, (line,) = scan_json(ffmpeg("-i", small, *cut, tmp_path / "a.mkv"))
    assert (status, "first 0.8 s come before a keyframe" in line["error"]) == (1, True), line


def test_every_file_in_a_directory_is_scanned_or_reported(small, tmp_path, caplog):
    root, other = tmp_path / "recordings", tmp_path / "other"
    root.mkdir()
    other.mkdir()
    video = ffmpeg("-i", small, "-t", 0.5, "-c", "copy", other / "a.mp4")
    (root / "linked").symlink_to(other)
    (root / "loop").symlink_to(root)
    for name in ("export.dat", ".hidden.mp4"):
        (root / name).write_bytes(video.read_bytes())
    (root / "notes.txt").write_text("Not a video.\n" * 500)
    ffmpeg("-i", video, "-frames:v", 1, root / "thumbnail.jpg")
    status, lines = scan_json(root)
    scanned = [line["file"].removeprefix(f"{root}/") for line in lines]
    assert (status, scanned) == (0, ["export.dat", "linked/a.mp4"])
    skipped = re.findall(r"Skipped .*/recordings/(.+?): ", caplog.text)
    assert skipped == [".hidden.mp4", "loop", "notes.txt", "thumbnail.jpg"]
