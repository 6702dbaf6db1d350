import numpy as np

from fracas.incidents.calibration import propose, with_sensitivity
from fracas.incidents.tracker import Rules
from fracas.inference.model import load_model
from fracas.tuning.camera import Tuning
from fracas.tuning.store import TuningStore

DAY_SECONDS = 86400


def test_a_calibration_never_gives_up_more_than_a_quarter_of_the_recall():
    scores = np.full(DAY_SECONDS, 0.1)
    scores[[1000, 2000, 3000]] = 0.97
    proposal = propose(scores, 1, Rules(0.87), 1, [0.88, 0.9, 0.92, 0.99])
    assert (proposal.outcome, proposal.threshold, proposal.recall) == ("out of reach", 0.9, 0.75)


def test_a_quiet_day_lowers_the_threshold_by_one_step_of_sensitivity():
    proposal = propose(np.full(DAY_SECONDS, 0.1), 1, Rules(0.87), 1, [0.9])
    assert proposal.outcome == "found"
    assert proposal.threshold == round(with_sensitivity(0.87, "high"), 2)


def test_incidents_judged_real_are_not_counted_as_false_alarms(tmp_path):
    model = load_model("motion")
    store = TuningStore(tmp_path)

    def record_seconds(tuning, seconds, score, incident_id=None):
        for _ in range(round(seconds * model.info.rate)):
            tuning.record(score, incident_id)

    # Each incident is recorded by a new service, and is split by a save.
    for incident_id in ("real-1", "false-1", "real-2"):
        tuning = Tuning("door", model, model.view, Rules(0.8))
        record_seconds(tuning, 20, 0.1)
        record_seconds(tuning, 3, 0.99, incident_id)
        tuning.save(store)
        record_seconds(tuning, 3, 0.99, incident_id)
        record_seconds(tuning, 20, 0.1)
        tuning.save(store)
    assert tuning.proposal(store, 1, []).usual_alarms == 3
    assert tuning.proposal(store, 1, ["real-1", "real-2"]).usual_alarms == 1
