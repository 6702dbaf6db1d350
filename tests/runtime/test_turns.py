"""The scheduling rules, on a simulated clock."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fracas.service.turns import MAX_WAIT_SECONDS, Job, Turns
from fracas.video.sampling import Frame, Tick

TURN, SETTLE, SECONDS = 57, 13, 180


@dataclass
class Outcome:
    stretches: dict = field(default_factory=lambda: defaultdict(list))
    oldest: float = 0
    dropped: int = 0

    def full_turns(self, camera):
        return sum(len(stretch) // (TURN - 1) for stretch in self.stretches[camera])


def simulate(cameras, workers, load):
    """`load` is the work offered, as a multiple of what the workers can do."""
    step_seconds = load * workers / (10 * cameras)
    turns, outcome, idle, order = Turns(workers, TURN), Outcome(), workers, count()
    agenda = [
        (step / 10 + camera / 173, next(order), camera, step)
        for camera in range(cameras)
        for step in range(10 * SECONDS)
    ]
    heapq.heapify(agenda)
    while agenda:
        now, _, camera, step = heapq.heappop(agenda)
        if step is None:
            turns.done(camera, now)
            idle += 1
        else:
            outcome.dropped += turns.put(
                camera, Job(Frame(Tick(step, min(step, 1)), None), now, now)
            )
        while idle and (taken := turns.take()):
            camera, job = taken
            tick, idle = job.frame.tick, idle - 1
            if tick.fresh:
                outcome.stretches[camera].append([])
            outcome.stretches[camera][-1].append(tick.time)
            outcome.oldest = max(outcome.oldest, now - job.arrived)
            busy_until = now + step_seconds * (SETTLE if tick.fresh else 1)
            heapq.heappush(agenda, (busy_until, next(order), camera, None))
    return outcome


def test_below_capacity_every_frame_is_scored():
    outcome = simulate(cameras=8, workers=2, load=0.4)
    assert outcome.dropped == 0
    assert all(stretches == [list(range(10 * SECONDS))] for stretches in outcome.stretches.values())


@pytest.mark.parametrize(("cameras", "workers"), [(4, 1), (8, 2), (32, 4)])
def test_at_twice_the_capacity_turns_are_fair_and_nothing_is_late(cameras, workers):
    outcome = simulate(cameras, workers, load=2)
    turns = [outcome.full_turns(camera) for camera in range(cameras)]
    assert min(turns) >= 0.6 * max(turns)
    assert min(turns) * TURN >= 0.25 * 10 * SECONDS
    assert outcome.oldest < 2.5 * MAX_WAIT_SECONDS


def test_a_nearly_full_machine_gets_over_all_cameras_starting_at_once():
    for stretches in simulate(cameras=8, workers=2, load=0.85).stretches.values():
        assert stretches[-1][0] < 300


def test_a_camera_too_heavy_for_one_core_still_gets_whole_turns():
    outcome = simulate(cameras=1, workers=1, load=2)
    assert outcome.full_turns(0) >= 10
    assert outcome.oldest < 10


@settings(max_examples=25)
@given(st.integers(1, 10), st.integers(1, 3), st.floats(0.8, 3))
def test_motion_is_never_sped_up_and_no_camera_starves(cameras, workers, load):
    outcome = simulate(cameras, min(workers, cameras), load)
    for camera in range(cameras):
        assert outcome.full_turns(camera) >= 3
        for stretch in outcome.stretches[camera]:
            assert all(after - before == 1 for before, after in pairwise(stretch))
