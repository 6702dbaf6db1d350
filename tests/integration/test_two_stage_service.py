"""The service with the real verifier: alerts, the unverified fallback, and learning."""

import json

import pytest
from playwright.sync_api import expect

from fracas.inference.model import MISSING_WEIGHTS
from fracas.video import drawn
from rigs.browser import log_in
from rigs.product import configuration, fracas, json_lines, running, wait_for

# Other tests may be loading the machine, and the drawn fight scores too high to be learnt.
LIFT_LIMITS = """
from fracas.calibration import adaptation
from fracas.pipeline import verification_queue
verification_queue.TIMEOUT_SECONDS = 60
adaptation.MAX_LOGIT_ADJUSTMENT = 20
"""
EXHAUST_BUDGET = """
from fracas.pipeline.verification_queue import VerificationQueue
assert VerificationQueue._has_budget
VerificationQueue._has_budget = lambda _: False
"""


@pytest.fixture(scope="module")
def fight_video(tmp_path_factory):
    """It ends in mid-fight, so the last verification outlasts the file."""
    path = tmp_path_factory.mktemp("drawn") / "fight.mp4"
    drawn.write_scene(path, start=3, end=6.5)
    return path


@pytest.fixture
def config_path(fight_video, tmp_path):
    return configuration(tmp_path, cameras=[{"name": "door", "source": fight_video}])


def test_without_weights_the_first_stage_alerts_and_health_says_so(config_path):
    with running("--config", config_path) as service:
        (event,) = wait_for(lambda: service.events("incident.started"))
        assert MISSING_WEIGHTS in service.get("/healthz").json()["warnings"]
    assert "verified" not in event["data"]
    assert MISSING_WEIGHTS in "".join(service.log)


@pytest.mark.usefixtures("verifier_weights")
def test_a_candidate_that_times_out_alerts_as_unverified_and_is_counted(config_path):
    with running("--config", config_path, prelude=EXHAUST_BUDGET) as service:
        (event,) = wait_for(lambda: service.events("incident.started"), 90)
        (record,) = wait_for(lambda: service.get("/api/incidents").json())
        warnings = service.get("/healthz").json()["warnings"]
        count = service.metric("fracas_verifications_total", camera="door", outcome="unverified")
    assert (event["data"]["verified"], event["data"]["verifier_score"]) == (False, None)
    assert record["verified"] is False
    assert count >= 1
    assert any("could not be verified in time" in warning for warning in warnings)


@pytest.mark.usefixtures("verifier_weights")
def test_a_false_verdict_is_previewed_learnt_and_undone(config_path, fight_video, new_page):
    def scan_as_camera():
        result = fracas("scan", fight_video, "--config", config_path, "--camera", "door", "--json")
        return json_lines(result.stdout)[0]

    with running("--config", config_path, prelude=LIFT_LIMITS) as service:
        wait_for(lambda: service.events("incident.ended"), 90)
        (record,) = service.get("/api/incidents").json()
        assert record["verified"]
        assert min(record["first_stage_score"], record["verifier_score"]) > 0.3
        service.admin.post(f"/api/incidents/{record['id']}/verdict", json={"verdict": "false"})

        page = log_in(new_page(f"{service.url}#setup"), "admin", service.password)
        page.get_by_role("button", name="Edit door").click()
        output = page.locator("#editor output")
        page.get_by_role("button", name="Learn from verdicts").click()
        expect(output).to_contain_text("of the 1 learnt from: 1 before, 0 after")
        expect(output).to_contain_text("Nothing is changed yet")
        page.get_by_role("button", name="Apply this change").click()
        expect(output).to_contain_text("The change is in force")

    (adapted,) = scan_as_camera()["incidents"]
    assert fracas("learn", "--config", config_path, "--undo").returncode == 0
    assert "no change to undo" in fracas("learn", "--config", config_path, "--undo").stderr
    preview = json.loads(fracas("learn", "--config", config_path, "--json").stdout)
    assert (preview["applied"], preview["before"]["false_alarms"]) == (False, 1)
    (incident,) = scan_as_camera()["incidents"]
    assert adapted["verifier_score"] < incident["verifier_score"]
