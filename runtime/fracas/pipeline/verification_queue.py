"""Runs live cameras' verifications on one low-priority thread, within a time budget."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from threading import Condition, get_native_id

from fracas import pulse
from fracas.errors import FracasError
from fracas.inference.verifier import Candidate, Verification, Verifier

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 3.0
BUDGET_FRACTION = 0.75
"""The long-term fraction of one core's time that verification may use."""

_BURST_SECONDS = 5.0
_POLL_SECONDS = 0.05
# Enough to let scoring go first. Much more would let other programs starve verification.
_NICENESS = 2
_WARNING_SECONDS = 600.0

ResultCallback = Callable[[Verification | None], None]
"""Receives None if the candidate could not be verified in time."""


@dataclass(frozen=True, eq=False)
class _Request:
    candidate: Candidate
    on_result: ResultCallback
    deadline: float

    @property
    def priority(self) -> tuple[bool, float]:
        """A fight that has not alerted yet precedes one that has; then the strongest is first."""
        return not self.candidate.is_confirmed, self.candidate.first_stage_score


class VerificationQueue:
    """Every submitted candidate gets exactly one result, within TIMEOUT_SECONDS."""

    def __init__(self, is_overloaded: Callable[[], bool]) -> None:
        self._is_overloaded = is_overloaded
        self._condition = Condition()
        self._requests: list[_Request] = []
        """Includes the request that is being verified, so that it too can expire."""
        self._is_stopped = False
        self._available_seconds = _BURST_SECONDS
        self._refilled_at = time.monotonic()
        self._unverified_count = 0
        self._unverified_at = float("-inf")
        self._logged_error = ""

    def submit(self, candidate: Candidate, on_result: ResultCallback) -> None:
        """Never blocks. `on_result` is called from another thread."""
        request = _Request(candidate, on_result, time.monotonic() + TIMEOUT_SECONDS)
        with self._condition:
            self._requests.append(request)
            self._condition.notify()

    def run_worker(self, verifier: Verifier) -> None:
        with suppress(PermissionError):
            niceness = os.getpriority(os.PRIO_PROCESS, get_native_id()) + _NICENESS
            os.setpriority(os.PRIO_PROCESS, get_native_id(), niceness)
        while request := self._wait_for_request():
            started_at = time.thread_time()
            with pulse.watched():
                verification = self._verify(verifier, request.candidate)
            self._available_seconds -= time.thread_time() - started_at
            self._finish(request, verification)

    def expire_requests(self, now: float) -> None:
        """Call this often, from a thread other than the worker."""
        with self._condition:
            expired = [request for request in self._requests if request.deadline <= now]
        for request in expired:
            self._finish(request, None)

    def stop(self) -> None:
        """The first stage decides the candidates that still wait."""
        with self._condition:
            self._is_stopped = True
            self._condition.notify()
        self.expire_requests(float("inf"))

    def list_warnings(self) -> list[str]:
        if time.monotonic() - self._unverified_at > _WARNING_SECONDS:
            return []
        cause = self._logged_error or "This box is too slow for its cameras. Use fewer."
        return [
            f"Suspected fights that could not be verified in time: {self._unverified_count}. "
            f"They were decided by the first stage alone, which is wrong more often. {cause}"
        ]

    def _wait_for_request(self) -> _Request | None:
        with self._condition:
            while not self._is_stopped:
                if self._requests and self._has_budget():
                    return max(self._requests, key=lambda request: request.priority)
                self._condition.wait(_POLL_SECONDS if self._requests else None)
        return None

    def _has_budget(self) -> bool:
        """While frames are being dropped, scoring gets the whole machine."""
        now = time.monotonic()
        refill = BUDGET_FRACTION * (now - self._refilled_at)
        self._available_seconds = min(self._available_seconds + refill, _BURST_SECONDS)
        self._refilled_at = now
        return self._available_seconds > 0 and not self._is_overloaded()

    def _verify(self, verifier: Verifier, candidate: Candidate) -> Verification | None:
        try:
            verification = verifier.verify(candidate)
        except FracasError as error:
            if str(error) != self._logged_error:
                log.error("The verifier failed, so the first stage decides alone: %s", error)
            self._logged_error = str(error)
            return None
        self._logged_error = ""
        return verification

    def _finish(self, request: _Request, verification: Verification | None) -> None:
        with self._condition:
            if request not in self._requests:
                return
            self._requests.remove(request)
            if verification is None:
                now = time.monotonic()
                if now - self._unverified_at > _WARNING_SECONDS:
                    self._unverified_count = 0
                self._unverified_count += 1
                self._unverified_at = now
        request.on_result(verification)
