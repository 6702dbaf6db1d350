from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fracas.calibration.adaptation import (
    MAX_LOGIT_ADJUSTMENT,
    MAX_RECALL_LOSS,
    Samples,
    SiteData,
    fit_head,
)
from fracas.calibration.adaptation_store import MAX_CALM_CANDIDATES, AdaptationStore
from fracas.errors import StoreError
from fracas.inference.feature_codec import encode_features
from fracas.inference.logits import to_score
from fracas.inference.model import ReferenceFeatures

THRESHOLD = 0.5
FEATURE_COUNT = 24
FIGHT_MEAN = np.repeat([1.0, 0.0], FEATURE_COUNT // 2)
ESCALATOR_MEAN = np.repeat([0.5, 1.0], FEATURE_COUNT // 2)


def draw_samples(mean, count, random, logit=0.7):
    features = random.normal(mean, 0.15, (count, FEATURE_COUNT))
    return Samples(features, np.full(count, logit))


def create_verifier_info(random):
    anchors, validation = (draw_samples(FIGHT_MEAN, 100, random).features for _ in range(2))
    return SimpleNamespace(
        reference_features=ReferenceFeatures(
            anchors=encode_features(anchors), validation=encode_features(validation)
        ),
        fight_scores=tuple(to_score(np.linspace(-0.5, 2, 100))),
    )


def test_five_false_verdicts_silence_similar_crops_and_keep_recall():
    random = np.random.default_rng(0)
    site = SiteData([draw_samples(ESCALATOR_MEAN, 3, random) for _ in range(5)], [])
    result = fit_head(site, create_verifier_info(random), THRESHOLD, None)
    assert result.outcome == "improved"
    assert (result.before.false_alarms, result.after.false_alarms) == (5, 0)
    assert result.after.recall >= result.before.recall - MAX_RECALL_LOSS
    assert draw_samples(ESCALATOR_MEAN, 50, random).compute_logits(result.weights).max() < 0


def test_a_trials_calm_candidates_are_learnt_without_any_verdict():
    random = np.random.default_rng(0)
    site = SiteData([], [], draw_samples(ESCALATOR_MEAN, 200, random, logit=-0.2))
    result = fit_head(site, create_verifier_info(random), THRESHOLD, None)
    assert result.outcome == "improved"
    assert draw_samples(ESCALATOR_MEAN, 50, random, 0.3).compute_logits(result.weights).max() < 0


def test_a_clear_fight_alerts_even_if_it_looks_just_like_the_learnt_false_alarms():
    random = np.random.default_rng(0)
    false_alarms = [draw_samples(ESCALATOR_MEAN, 3, random, logit) for logit in (0.5, 6, 8)]
    result = fit_head(SiteData(false_alarms, []), create_verifier_info(random), THRESHOLD, None)
    assert (result.outcome, result.after.false_alarms) == ("improved", 2)
    fights = draw_samples(2 * ESCALATOR_MEAN, 50, random, MAX_LOGIT_ADJUSTMENT)
    assert fights.compute_logits(result.weights).min() >= 0


def test_fights_that_are_judged_false_are_refused():
    random = np.random.default_rng(0)
    site = SiteData([draw_samples(FIGHT_MEAN, 8, random) for _ in range(5)], [])
    result = fit_head(site, create_verifier_info(random), THRESHOLD, None)
    assert result.outcome == "costs too much recall"
    assert "Check the verdicts" in result.explain()


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1), st.floats(0, 1), st.integers(0, 12), st.integers(0, 3))
def test_no_verdicts_can_apply_a_change_that_loses_fights(seed, blend, false_count, real_count):
    random = np.random.default_rng(seed)
    mean = blend * FIGHT_MEAN + (1 - blend) * ESCALATOR_MEAN
    false_alarms = [draw_samples(mean, 3, random) for _ in range(false_count)]
    real_fights = [draw_samples(mean, 3, random) for _ in range(real_count)]
    site = SiteData(false_alarms, real_fights)
    result = fit_head(site, create_verifier_info(random), THRESHOLD, None)
    if result.outcome == "improved":
        assert result.after.recall >= result.before.recall - MAX_RECALL_LOSS
        assert all(fight.compute_logits(result.weights).max() >= 0 for fight in real_fights)
    assert result.before.false_alarms == false_count


def test_the_same_verdicts_teach_nothing_twice():
    random = np.random.default_rng(0)
    site = SiteData([draw_samples(ESCALATOR_MEAN, 3, random)], [])
    info = create_verifier_info(random)
    weights = fit_head(site, info, THRESHOLD, None).weights
    assert fit_head(site, info, THRESHOLD, weights).outcome == "nothing to learn"


def test_heads_are_undone_in_order_and_belong_to_one_camera_and_verifier(tmp_path):
    store = AdaptationStore(tmp_path)
    for value in (1.0, 2.0):
        store.push_head("door", "v1", np.full(3, value))
    assert store.get_head("yard", "v1") is None
    assert store.get_head("door", "v2") is None
    assert store.get_head("door", "v1").tolist() == [2, 2, 2]
    assert store.pop_head("door", "v1")
    assert store.get_head("door", "v1").tolist() == [1, 1, 1]
    assert store.pop_head("door", "v1")
    assert not store.pop_head("door", "v1")


def test_only_the_strongest_calm_candidates_are_kept(tmp_path):
    store = AdaptationStore(tmp_path)
    count = MAX_CALM_CANDIDATES + 5
    store.add_calm_candidates("door", "v1", Samples(np.ones((count, 2)), np.arange(count)))
    assert sorted(store.get_calm_candidates("door", "v1").logits) == list(range(5, count))


def test_incident_features_are_private_and_a_damaged_file_is_named(tmp_path):
    store = AdaptationStore(tmp_path)
    store.save_incident_features("abc", "v1", Samples(np.ones((2, 3)), np.array([1.0, 2.0])))
    path = tmp_path / "features/abc.npz"
    assert path.stat().st_mode & 0o077 == 0
    assert store.load_incident_features("abc", "v1").logits.tolist() == [1, 2]
    assert store.load_incident_features("abc", "v2") is None
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(StoreError, match=r"abc\.npz"):
        store.load_incident_features("abc", "v1")
