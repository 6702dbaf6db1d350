import time
from contextlib import contextmanager
from threading import Event, Thread

import numpy as np

from fracas.errors import ModelError
from fracas.inference.verifier import Candidate, Verification
from fracas.pipeline import verification_queue
from fracas.pipeline.verification_queue import TIMEOUT_SECONDS, VerificationQueue
from rigs.product import wait_for


class FakeVerifier:
    def __init__(self, on_verify=lambda: None):
        self.on_verify = on_verify
        self.verified_scores = []

    def verify(self, candidate):
        self.verified_scores.append(candidate.first_stage_score)
        self.on_verify()
        return Verification(1.0, np.zeros(4))


def create_candidate(score, is_confirmed=False):
    return Candidate((), np.zeros((2, 2)), score, is_confirmed)


@contextmanager
def run_worker(queue, verifier):
    thread = Thread(target=queue.run_worker, args=[verifier])
    thread.start()
    try:
        yield
    finally:
        queue.stop()
        thread.join()


def test_new_fights_are_verified_strongest_first_and_confirmed_ones_last():
    queue = VerificationQueue(lambda: False)
    verifier = FakeVerifier()
    results = []
    for score, is_confirmed in ((0.5, False), (0.99, True), (0.9, False), (0.7, False)):
        queue.submit(create_candidate(score, is_confirmed), results.append)
    with run_worker(queue, verifier):
        wait_for(lambda: len(results) == 4)
    assert verifier.verified_scores == [0.9, 0.7, 0.5, 0.99]
    assert None not in results
    assert queue.list_warnings() == []


def test_running_and_waiting_candidates_expire_with_one_result_each():
    queue = VerificationQueue(lambda: False)
    release = Event()
    verifier = FakeVerifier(release.wait)
    results = []
    with run_worker(queue, verifier):
        submitted_at = time.monotonic()
        queue.submit(create_candidate(0.9), results.append)
        queue.submit(create_candidate(0.8), results.append)
        wait_for(lambda: verifier.verified_scores)
        queue.expire_requests(submitted_at + TIMEOUT_SECONDS - 0.01)
        early_results = list(results)
        queue.expire_requests(time.monotonic() + TIMEOUT_SECONDS)
        release.set()
    assert early_results == []
    assert results == [None, None]
    assert "verified in time: 2." in queue.list_warnings()[0]


def test_nothing_is_verified_while_frames_are_dropped():
    queue = VerificationQueue(lambda: True)
    verifier = FakeVerifier()
    results = []
    with run_worker(queue, verifier):
        queue.submit(create_candidate(0.9), results.append)
        time.sleep(0.2)
    assert verifier.verified_scores == []
    assert results == [None]


def test_verification_pauses_when_its_budget_is_spent(monkeypatch):
    monkeypatch.setattr(verification_queue, "_BURST_SECONDS", 0.01)
    monkeypatch.setattr(verification_queue, "BUDGET_FRACTION", 0)

    def spend_cpu_time():
        deadline = time.thread_time() + 0.02
        while time.thread_time() < deadline:
            pass

    queue = VerificationQueue(lambda: False)
    verifier = FakeVerifier(spend_cpu_time)
    results = []
    queue.submit(create_candidate(0.9), results.append)
    queue.submit(create_candidate(0.8), results.append)
    with run_worker(queue, verifier):
        wait_for(lambda: results)
        time.sleep(0.2)
    assert verifier.verified_scores == [0.9]
    assert results[1:] == [None]


def test_a_failing_verifier_is_reported_and_the_first_stage_decides():
    def raise_error():
        raise ModelError("verifier returned NaN.")

    queue = VerificationQueue(lambda: False)
    results = []
    with run_worker(queue, FakeVerifier(raise_error)):
        queue.submit(create_candidate(0.9), results.append)
        wait_for(lambda: results)
    assert results == [None]
    assert queue.list_warnings()[0].endswith("verifier returned NaN.")
