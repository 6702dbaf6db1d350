from hypothesis import given
from hypothesis import strategies as st

from fracas.incidents.tracker import EndReason, Incident, Rules, Tracker

RULES = Rules(threshold=0.75, release=0.8, calm_seconds=2)


def changes_for(scores, complete=True):
    tracker = Tracker(RULES, rate=10)
    return [c for step, s in enumerate(scores) for c in tracker.update(step / 10, s, complete)]


def test_an_incident_starts_at_the_threshold_and_ends_after_calm():
    assert changes_for([0.7, 0.75, 0.9, 0.65] + [0.1] * 20) == [
        Incident(0.1, 0.1, 0.75),
        Incident(0.1, 0.3, 0.9, ended=True),
    ]


def test_a_brawl_with_pauses_is_one_incident():
    assert len(changes_for(([0.9] * 30 + [0.1] * 19) * 5)) == 1


def test_an_alarm_that_never_ends_alerts_again():
    assert [change.start for change in changes_for([0.9] * 2500) if not change.ended] == [
        0,
        120.1,
        240.2,
    ]


def test_a_window_that_is_still_filling_does_not_end_an_incident():
    assert len(changes_for([0.9] + [0.1] * 100, complete=False)) == 1


def test_an_incident_that_nobody_can_see_is_closed_in_the_end():
    tracker = Tracker(RULES, rate=10)
    tracker.update(0, 0.9, True)
    assert tracker.expire(29) == []
    assert tracker.expire(31) == [Incident(0, 0, 0.9, ended=True)]


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 30))))
def test_incidents_alternate_and_cover_every_high_score(runs):
    scores = [score for score, length in runs for _ in range(length)]
    changes = changes_for(scores + [0] * 20)
    assert [change.ended for change in changes] == [False, True] * (len(changes) // 2)
    for step, score in enumerate(scores):
        if score >= RULES.threshold:
            assert any(i.start <= step / 10 <= i.end and i.peak >= score for i in changes[1::2])
    assert all(incident.peak >= RULES.threshold for incident in changes)


def test_a_long_fight_ends_for_its_length_before_the_next_incident_starts():
    tracker = Tracker(Rules(0.7), 1)
    scores = [0.96] * 130 + [0.1] * 10
    changes = [c for time, score in enumerate(scores) for c in tracker.update(time, score, True)]
    reasons = [change.end_reason for change in changes]
    assert reasons == [None, EndReason.CONTINUES, None, EndReason.CALM]
