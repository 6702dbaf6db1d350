"""Fitting a camera to its site: thresholds, trials, regions and masks."""

import json
import math
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracas.config.loading import load_settings
from fracas.errors import ConfigError, StoreError
from fracas.incidents.calibration import propose, upper_bound, with_sensitivity
from fracas.incidents.tracker import Rules, Tracker, incidents_in
from fracas.inference.model import load_model
from fracas.tuning.store import KEPT_DAYS, Calibration, TuningStore
from fracas.video import drawn
from rigs.product import fracas, json_lines, running, wait_for


def configured(folder, source=__file__, **settings):
    camera = {"name": "door", "source": str(source)} | settings
    (path := folder / "fracas.yaml").write_text(json.dumps({"cameras": [camera], "data": "data"}))
    return path


def days_with_peaks(days, peaks):
    scores = np.full(int(days * 86400), 0.1)
    scores[100 + 500 * np.arange(len(peaks))] = peaks
    return scores


@given(
    st.lists(st.tuples(st.sampled_from([0.1, 0.5, 0.65, 0.9]), st.booleans(), st.integers(1, 40)))
)
def test_leaping_over_calm_finds_what_a_tracker_finds(steps):
    scores, complete, gaps = np.array(steps).reshape(-1, 3).T
    times, rules = gaps.cumsum(), Rules(0.7)
    tracker = Tracker(rules, 1)
    changes = [
        c for step in zip(times, scores, complete, strict=True) for c in tracker.update(*step)
    ]
    expected = [incident for incident in changes + tracker.close() if incident.ended]
    assert incidents_in(times, scores, complete, rules, 1) == expected


def test_the_upper_bound_is_poissons():
    assert upper_bound(0) == pytest.approx(-math.log(0.05), abs=1e-3)
    assert [upper_bound(1), upper_bound(10)] == pytest.approx([4.744, 16.962], abs=1e-3)


def test_the_threshold_lets_the_wanted_alarms_through_and_states_its_cost():
    found = propose(
        days_with_peaks(2, [0.95, 0.9, 0.8, 0.7]), 1, Rules(0.6), 1, [0.5, 0.7, 0.9, 1, 1]
    )
    assert (found.outcome, found.threshold, found.alarms, found.usual_alarms) == (
        "found",
        0.81,
        2,
        4,
    )
    assert (found.recall, found.usual_recall) == (0.6, 0.8)
    assert found.most_per_day == pytest.approx(6.296 / 2, abs=0.01)


def test_only_enough_footage_can_lower_a_threshold():
    brief, long = (propose(days_with_peaks(d, [0.5] * 2), 1, Rules(0.6), 1, []) for d in (0.5, 1))
    assert (brief.outcome, brief.threshold) == ("too little footage", 0.6)
    assert (long.outcome, long.threshold) == ("found", 0.51)


def test_a_camera_that_always_scores_high_is_not_one_long_harmless_incident():
    scores = 0.75 + 0.1 * np.random.default_rng(0).random(86400)
    assert propose(scores, 1, Rules(0.6), 1, []).threshold >= 0.85
    assert propose(days_with_peaks(1, [0.99] * 9), 1, Rules(0.6), 1, []).outcome == "out of reach"


@given(st.floats(0.3, 0.98))
def test_sensitivity_moves_the_threshold_within_bounds(threshold):
    low, normal, high = (with_sensitivity(threshold, s) for s in ("low", "normal", "high"))
    assert 0 < high < normal < low < 1
    assert normal == pytest.approx(threshold, abs=1e-6)


def test_the_store_keeps_recent_scores_by_camera_and_setup(tmp_path):
    store = TuningStore(tmp_path)
    for day in range(KEPT_DAYS + 2):
        store.add_peaks("door'; --", "a", bytes([day]) * 86400, 0)
    store.add_peaks("yard", "b", bytes([50]), 7)
    assert np.unique(store.peaks("door'; --", "a"))[[0, -1]].tolist() == [0.02, 0.15]
    assert (len(store.peaks("yard", "a")), store.trial_seconds("yard")) == (0, 7)
    with closing(sqlite3.connect(store.path)) as database:
        database.execute("PRAGMA user_version = 9")
    with pytest.raises(StoreError, match="newer release"):
        store.calibrations()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"region": [0, 0, 640, 360]}, "not pixels"),
        ({"region": [0.6, 0, 0.2, 1]}, "right must exceed left"),
        ({"region": "0, 0, 1, 1"}, r"write \[left"),
        ({"masks": [0, 0, 0.5, 0.5]}, "a list of masks"),
        ({"masks": [[[0, 0], [1, "x"], [1, 1]]]}, "a list of masks"),
        ({"region": [0, 0, 0.5, 0.5], "masks": [[0, 0, 0.5, 0.5]]}, "hide nearly all"),
        ({"threshold": 0.8, "sensitivity": "low"}, "Keep one"),
        ({"sensitivity": "max"}, "'low', 'normal' or 'high'"),
    ],
)
def test_mistakes_in_a_cameras_view_are_explained(settings, message, tmp_path):
    with pytest.raises(ConfigError, match=f"line 1: .*{message}"):
        load_settings(configured(tmp_path, **settings))


def test_a_mask_hides_a_fight_and_a_region_keeps_its_place(scene, tmp_path):
    def scanned(**settings):
        config = configured(tmp_path, **settings)
        return json_lines(
            fracas("scan", scene, "--config", config, "--camera", "door", "--json").stdout
        )[0]

    assert not scanned(masks=[[0.2, 0.2, 0.8, 1]])["fight"]
    (incident,) = scanned(region=[0.25, 0.1, 1, 1])["incidents"]
    left, top, right, bottom = incident["where"]
    assert 0.3 < (left + right) / 2 < 0.7 and 0.35 < (top + bottom) / 2 < 0.95


def test_footage_calibrates_a_camera_until_its_view_changes(scene, tmp_path):
    config = configured(tmp_path, scene)
    drawn.write_scene(calm := tmp_path / "calm.mp4", end=3.5)
    brief = fracas("calibrate", calm, "--config", config)
    assert (brief.returncode, "too little footage" in brief.stdout) == (1, True)
    assert TuningStore(tmp_path / "data").calibrations() == {}

    (found,) = json_lines(
        fracas("calibrate", *[calm] * 25, "--config", config, "--per-day", 1000, "--json").stdout
    )
    assert found["set"] and found["threshold"] < found["usual_threshold"]
    assert found["recall"] > found["usual_recall"]
    with running("--config", config) as service:
        (camera,) = wait_for(lambda: service.get("/api/cameras").json())
        assert (camera["calibration"], camera["threshold"]) == ("applied", found["threshold"])
        TuningStore(tmp_path / "data").set_calibration("door", Calibration("another model", 0.9))
        wait_for(lambda: service.metric("fracas_calibration_void", camera="door"))
        assert service.metric("fracas_threshold_ratio", camera="door") == found["usual_threshold"]
        wait_for(lambda: "calibration is void" in "".join(service.log))


def test_another_model_or_mask_is_another_setup(tmp_path):
    setups = set()
    for name, masks in (("default", []), ("mdcn", []), ("default", [[0, 0, 0.1, 0.1]])):
        settings = load_settings(configured(tmp_path, masks=masks))
        setups.add(settings.tuning(load_model(name), settings.camera(None)).setup)
    assert len(setups) == 3


def test_a_trial_is_silent_then_proposes_and_a_fight_under_way_alerts(scene, tmp_path):
    config = configured(tmp_path, scene, trial_hours=7 / 3600)
    with running("--config", config) as service:
        wait_for(lambda: service.events("trial.incident.started"))
        assert service.get("/healthz").json()["on_trial"] == ["door"]
        assert service.events("incident.started") == []
        (alert,) = wait_for(lambda: service.events("incident.started"))
        (ended,) = wait_for(lambda: service.events("trial.ended"))
        assert [i["silenced"] for i in service.get("/api/incidents").json()] == [None, "trial"]
    assert len(alert["data"]["where"]) == 4
    assert ended["data"]["threshold"] > load_model("default").info.threshold
    recent = fracas("calibrate", "--config", config, "--json")
    assert json_lines(recent.stdout)[0]["usual_alarms"] == 1
    with running("--config", config, "--model", "mdcn-rgb") as service:
        assert wait_for(lambda: service.get("/api/cameras").json())[0]["trial_seconds_left"] == 0


def test_a_damaged_store_silences_no_camera(scene, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/tuning.db").write_text("not a database" * 100)
    with running("--config", configured(tmp_path, scene, trial_hours=24)) as service:
        wait_for(lambda: service.events("incident.started"))
    assert "".join(service.log).count("Cannot use") == 1
