import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from fracas.errors import DatasetError
from fracas.incidents.tracker import Rules
from fracas.scan.trace import _STEP, Trace
from fracas.video import drawn
from fracas_export.evaluation.clip_measures import measure_clips
from fracas_export.evaluation.footage import Video, from_table
from fracas_export.evaluation.site_measures import measure_site
from fracas_export.training.dataset import Clip, find_clips, split_at_random
from rigs.product import fracas


def trace_with(high, seconds=3600):
    steps = np.zeros(10 * seconds, _STEP)
    steps["time"], steps["complete"] = np.arange(len(steps)) / 10, 1
    for start, end, score in high:
        steps["score"][10 * start : 10 * end] = score
    return Trace(steps, 10)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), max_size=30))
def test_clip_measures_agree_with_scikit_learn(clips):
    fights, scores = zip((True, 9), (False, 3), *clips, strict=True)
    measured, alerts = measure_clips(fights, scores, 5), [score >= 5 for score in scores]
    counts = [measured.quiet, measured.false_alarms, measured.missed, measured.caught]
    assert counts == metrics.confusion_matrix(fights, alerts).ravel().tolist()
    for name in ("accuracy", "precision", "recall", "f1", "roc_auc"):
        expected = getattr(metrics, f"{name}_score")(
            fights, scores if name == "roc_auc" else alerts
        )
        estimate = getattr(measured, name)
        assert estimate.value == pytest.approx(expected)
        assert estimate.low - 1e-9 <= expected <= estimate.high + 1e-9


def test_a_sites_measures():
    video = Video(Path("a.mp4"), "a", ((100, 110), (200, 210), (300, 310)))
    trace = trace_with([(101, 111, 0.9), (203, 208, 0.8), (302, 304, 0.6), (900, 905, 0.75)])
    outcome = measure_site([(video, trace)], Rules(0.7), lag=0.5)
    site = outcome.measures
    assert (site.alerted.value, site.median_seconds_to_alert) == pytest.approx((2 / 3, 3.5))
    assert site.calm_hours == pytest.approx(1 - 37.8 / 3600)
    assert site.most_false_alarms_per_hour == pytest.approx(4.744 / site.calm_hours, abs=0.01)
    assert [(m.start, m.score) for m in outcome.misses + outcome.false_alarms] == [
        (300, 0.6),
        (900, 0.75),
    ]
    assert measure_site([(video, trace)], Rules(0.85), 0).measures.median_seconds_to_alert is None


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("\ufeffPath, Start, End\r\na b.mp4, 1:15.5, 0:01:20\r\n,,\r\n", ((75.5, 80),)),
        ("path,start,end\na b.mp4,7,5,9\n", "line 2"),
        ("path,start,end\na b.mp4,9,7\n", "line 2"),
        ("path;start;end\n", "lacks a column"),
        ("path,start,end\nother.mp4,1,2\n", "not a video in the folders"),
    ],
)
def test_the_table_of_fights(table, expected, tmp_path):
    (tmp_path / "a b.mp4").touch()
    (path := tmp_path / "fights.csv").write_text(table)
    if isinstance(expected, str):
        with pytest.raises(DatasetError, match=expected):
            from_table([tmp_path], path)
    else:
        assert from_table([tmp_path], path)[0].fights == expected


def test_evaluation_reads_test_or_else_val_and_never_train(tmp_path):
    for name in ("rwf/train", "rwf/val", "own/train", "own/val", "own/test"):
        (folder := tmp_path / name / "Fight").mkdir(parents=True)
        (folder / "a.mp4").touch()
    found = find_clips([tmp_path], {}, "test")
    assert [(clip.set, clip.path.parts[-3]) for clip in found] == [("own", "test"), ("rwf", "val")]
    assert find_clips([tmp_path / "own/test"], {}, "test") == found[:1]


def test_random_splits_differ_and_share_no_clip():
    clips = [Clip(Path(f"{i}.mp4"), "set", "ab"[i % 2], "") for i in range(200)]
    first, second = split_at_random(clips, 1), split_at_random(clips, 2)
    assert [len(part) for part in first] == [140, 20, 40]
    assert {clip for part in first for clip in part} == set(clips)
    assert first == split_at_random(clips[::-1], 1) != second


def test_a_long_video_gives_a_report_that_stands_alone(scene, tmp_path):
    name = "<script>door&.mp4"
    (tmp_path / name).write_bytes(scene.read_bytes())
    (tmp_path / "unlisted.mp4").write_bytes(scene.read_bytes())
    (tmp_path / "broken.mp4").write_text("not a video")
    (table := tmp_path / "fights.csv").write_text(
        f"path,start,end\n{name},{drawn.FIGHT_STARTS},{drawn.FIGHT_ENDS}\n{name},15,16\n"
    )
    done = fracas("evaluate", tmp_path, "--fights", table, "--out", tmp_path / "r")
    assert (done.returncode, "LEFT OUT" in done.stdout) == (1, True)
    (result,) = json.loads((tmp_path / "r.json").read_text())["results"]
    site = result["site"]["all sets"]
    assert (site["fights"], site["alerted"]["value"], site["false_alarms"]) == (2, 0.5, 1)
    assert result["worst_misses"][0]["start"] == 15
    assert result["worst_false_alarms"][0]["file"].endswith("unlisted.mp4")
    assert math.isfinite(result["curve"][0]["most_false_alarms_per_hour"])
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and "&lt;script&gt;door&amp;" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
