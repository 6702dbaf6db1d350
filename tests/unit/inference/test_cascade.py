from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracas.inference.cascade import MAX_UNVERIFIED_SCORE, MEMORY_SECONDS, Cascade
from fracas.inference.scorer import Score
from fracas.inference.verifier import Verification
from fracas.video.sampling import Frame, Tick

THRESHOLD = 0.87
FIRST_STAGE_THRESHOLD = 0.8
MODEL = SimpleNamespace(
    info=SimpleNamespace(threshold=FIRST_STAGE_THRESHOLD, fight_scores=(0.4, 0.4, 0.9)),
    threshold=THRESHOLD,
    verifier=SimpleNamespace(info=SimpleNamespace(window=16)),
)
FIGHT = Verification(6.0, np.ones(2))
CALM = Verification(-6.0, np.ones(2))


def add_step(cascade, step, first_stage_score, column=0, is_fresh=False):
    heat_map = np.zeros((6, 10))
    heat_map[3, column] = 1
    cascade.add_frame(Frame(Tick(step / 10, 0 if is_fresh else 1), np.full((1, 1), step)))
    return cascade.update(Score(step / 10, first_stage_score, heat_map, True))


def run_cascade(first_stage_scores, verification, columns=None, first_step=0, cascade=None):
    """Return the combined scores, and the steps that were verified."""
    cascade = cascade or Cascade(MODEL)
    scores = []
    verified_steps = []
    for step in range(first_step, len(first_stage_scores)):
        score = add_step(cascade, step, first_stage_scores[step], columns[step] if columns else 0)
        if cascade.take_candidate():
            score = cascade.resolve(verification(step) if callable(verification) else verification)
            verified_steps.append(step)
        scores.append(score.value)
    return scores, verified_steps


def test_scores_below_the_gate_are_low_and_never_verified():
    scores, verified_steps = run_cascade([0.1, 0.39] * 20, FIGHT)
    assert verified_steps == []
    assert 0 < scores[0] < scores[1] < MAX_UNVERIFIED_SCORE


@pytest.mark.parametrize(("verification", "should_alert"), [(FIGHT, True), (CALM, False)])
def test_the_verifier_decides_a_candidate(verification, should_alert):
    scores, _ = run_cascade([0.9] * 20, verification)
    assert (max(scores) >= THRESHOLD) == should_alert


def test_a_spot_that_has_not_changed_is_verified_far_less_often():
    _, unchanged_steps = run_cascade([0.6] * 600, CALM)
    moving_columns = [9 * (step // 5 % 2) for step in range(600)]
    _, moving_steps = run_cascade([0.6] * 600, CALM, moving_columns)
    assert len(unchanged_steps) < len(moving_steps) / 3


def test_a_rejected_spot_is_verified_again_when_its_score_rises():
    _, verified_steps = run_cascade([0.5] * 46 + [0.95] * 6, CALM)
    assert verified_steps[-1] >= 46


@pytest.mark.parametrize(("peak", "should_alert"), [(0.81, True), (0.79, False)])
def test_an_unverified_candidate_is_decided_by_its_peak_while_it_waited(peak, should_alert):
    cascade = Cascade(MODEL)
    waiting_scores = [add_step(cascade, *step) for step in enumerate([0.5, peak, 0.1])]
    assert max(score.value for score in waiting_scores) <= MAX_UNVERIFIED_SCORE
    decided = cascade.resolve(None)
    assert (decided.value >= THRESHOLD) == should_alert
    assert decided.stages.to_dict() == {
        "first_stage_score": peak,
        "verifier_score": None,
        "verified": False,
    }


def test_a_short_fight_that_peaks_during_a_wait_is_verified_afterwards():
    cascade = Cascade(MODEL)
    for step, score in enumerate([0.5] * 6 + [0.9, 0.7, 0.1]):
        add_step(cascade, step, score)
    cascade.take_candidate()
    assert cascade.resolve(CALM).value < THRESHOLD
    add_step(cascade, 9, 0.1)
    assert cascade.take_candidate().frames[-1].pixels.item() == 6
    assert cascade.resolve(FIGHT).value >= THRESHOLD
    add_step(cascade, 10, 0.1)
    assert cascade.take_candidate() is None


def test_a_candidate_holds_the_latest_frames_and_none_from_before_a_gap():
    cascade = Cascade(MODEL)
    for step in range(30):
        add_step(cascade, step, 0.9 if step == 29 else 0.1, is_fresh=step == 20)
    steps = [frame.pixels.item() for frame in cascade.take_candidate().frames]
    assert steps == [20] * 7 + list(range(21, 30))


def test_a_cameras_head_adjusts_the_verifiers_logit():
    cascade = Cascade(MODEL, adjust_head=lambda features: features @ [-6, -6])
    assert run_cascade([0.9] * 20, FIGHT, cascade=cascade) == run_cascade([0.9] * 20, CALM)


@given(
    st.lists(st.sampled_from([0.1, 0.45, 0.6, 0.95]), min_size=25, max_size=25),
    st.integers(1, 40),
    st.sampled_from([FIGHT, CALM]),
)
def test_a_segment_with_a_run_up_scores_like_the_whole_file(levels, first_step, verification):
    first_stage_scores = np.repeat(levels, 7).tolist()
    whole, _ = run_cascade(first_stage_scores, verification)
    segment, _ = run_cascade(first_stage_scores, verification, first_step=first_step)
    run_up_steps = round(10 * MEMORY_SECONDS)
    assert segment[run_up_steps:] == pytest.approx(whole[first_step + run_up_steps :])
