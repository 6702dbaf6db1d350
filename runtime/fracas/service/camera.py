"""One camera inside the service: its frames, scores, incidents and health."""

import logging
import time
from dataclasses import dataclass, replace
from functools import partial
from threading import Event as Flag
from threading import Lock
from typing import Any, Literal

from fracas.errors import TooSlowError, VideoError
from fracas.incidents.tracker import EndReason, Incident, Tracker
from fracas.inference.cascade import Cascade
from fracas.inference.scorer import Score, Scorer
from fracas.inference.verifier import Verification
from fracas.pipeline.verification_queue import VerificationQueue
from fracas.service.capacity import Capacity
from fracas.service.events import Events, new_id
from fracas.service.metrics import Metrics, RateMeter
from fracas.service.scheduler import Scheduler
from fracas.service.turns import Job
from fracas.tuning.camera import CalibrationState, Tuning
from fracas.video.feed import Feed
from fracas.video.health import Fault
from fracas.video.sampling import MAX_GAP_SECONDS, Frame
from fracas.video.source import NO_KEYFRAME
from fracas.video.view import Box

log = logging.getLogger(__name__)

# Longer than any shipped model's window, which a new connection needs to fill.
BLIND_SECONDS = 10.0
_LATE_SECONDS = 0.05

CameraState = Literal[
    "connecting", "watching", "unwatched", "offline", "ended", "covered", "frozen"
]


@dataclass(frozen=True)
class CameraStatus:
    name: str
    state: CameraState
    problem: str | None
    score: float | None
    where: Box | None
    threshold: float
    calibration: CalibrationState
    trial_seconds_left: int
    """While this is above 0, the camera raises no alerts."""
    in_incident: bool
    fps: float
    scored_fps: float


class Camera:
    """The source's thread reports frames here, and a worker scores them."""

    def __init__(
        self,
        tuning: Tuning,
        scorer: Scorer,
        scheduler: Scheduler,
        events: Events,
        metrics: Metrics,
        capacity: Capacity,
        feed: Feed,
        verification_queue: VerificationQueue,
    ) -> None:
        self.name, self.tuning = tuning.name, tuning
        self.feed, self.ended = feed, False
        self.picture_fault: tuple[Fault, str] | None = None
        self.error: VideoError | None = None
        self._scorer, self._tracker, self._scheduler = (
            scorer,
            Tracker(tuning.rules, tuning.info.rate),
            scheduler,
        )
        self._events, self._metrics, self._capacity = events, metrics, capacity
        self.stopped = Flag()
        self._lock, self._scoring = Lock(), Lock()
        self._up = False
        self._score: Score | None = None
        self._on_trial = tuning.trial_seconds_left > 0
        self._incident_id = ""
        self._arrived = self._scored_at = self._checked_at = self._complete_at = time.monotonic()
        self._received_rate, self._scored_rate = RateMeter(), RateMeter()
        self._verification_queue = verification_queue
        self._cascade = Cascade(tuning.model, tuning.head.adjust_logit) if tuning.head else None
        self._is_file_finished = False
        self._register_metrics()

    def decoded(self) -> None:
        if not self._up:
            with self._lock:
                if not isinstance(self.error, TooSlowError):
                    self._complete_at = time.monotonic()
                self._up, self.error = True, None
                self._events.announce("camera.online", camera=self.name)
        self._received_rate.mark()
        self._received.inc()
        self._last_frame.set_to_current_time()

    def sampled(self, frame: Frame, arrived: float) -> None:
        self._dropped.inc(self._scheduler.submit(self, frame, arrived))

    def failed(self, error: VideoError) -> None:
        self._metrics.reconnects.labels(self.name).inc()
        with self._lock:
            if self.error is None:
                self._events.announce("camera.offline", camera=self.name, reason=str(error))
            elif str(error) != str(self.error):
                log.warning("%s is still down: %s", self.name, error)
            self._up, self.error, self._score = False, error, None

    def finished(self) -> None:
        self._scheduler.submit(self, None, time.monotonic())

    def work(self, job: Job) -> None:
        with self._scoring:
            if not self.stopped.is_set():
                self._score_frame(job)

    def check(self, now: float) -> None:
        """Called often, whether or not frames come."""
        with self._lock:
            self._announce(self._tracker.expire(now))
            if not self.ended and now - self._scored_at > MAX_GAP_SECONDS:
                self._unwatched.inc(now - self._checked_at)
            self._checked_at = now

    def stop(self, reason: EndReason) -> bool:
        """True unless a worker is stuck with its state."""
        self.stopped.set()
        free = self._scoring.acquire(timeout=1)
        if free:
            self._scoring.release()
        # The first stage decides a candidate that still waits.
        self._on_verification(self._arrived, time.monotonic(), None)
        with self._lock:
            self._announce(self._tracker.close(reason))
        return free

    def health(self) -> tuple[CameraState, str | None]:
        """The state, and what is wrong."""
        stream = self.stream_health()
        return (stream[0] == "watching" and self.picture_fault) or stream

    def stream_health(self) -> tuple[CameraState, str | None]:
        with self._lock:
            if self.feed.awaiting_keyframe and not self._up:
                return "connecting", NO_KEYFRAME
            if self.error:
                return "offline", str(self.error)
            if self.ended:
                return "ended", None
            if not self._up:
                return "connecting", "no picture yet."
            if time.monotonic() - self._complete_at > BLIND_SECONDS:
                return "unwatched", self._why_unwatched()
            return "watching", None

    def status(self) -> CameraStatus:
        state, problem = self.health()
        with self._lock:
            return CameraStatus(
                self.name,
                state,
                problem,
                None if self._score is None else self._score.value,
                self._where(),
                self.tuning.threshold,
                self.tuning.calibration,
                self.tuning.trial_seconds_left,
                self._tracker.current is not None and not self._on_trial,
                round(self._received_rate.per_second(), 1),
                round(self._scored_rate.per_second(), 1),
            )

    def _score_frame(self, job: Job) -> None:
        began, cpu, modelled = time.monotonic(), time.thread_time(), self._scorer.frames_modelled
        late = began - job.queued > _LATE_SECONDS
        scores = self._scorer.score(job.frame, late) if job.frame else self._scorer.flush()
        now = time.monotonic()
        if frames := self._scorer.frames_modelled - modelled:
            self._capacity.scored(frames, time.thread_time() - cpu, now - began)
            self._modelled.inc(frames)
        with self._lock:
            self._arrived = job.arrived
            if self._cascade and job.frame:
                self._cascade.add_frame(job.frame)
            for score in scores:
                self._follow_step(score, now)
            self._scored_at = now
            if job.frame is None:
                self._is_file_finished = True
                self._end_file_when_decided()
                return
        self._scored_rate.mark()
        self._scored.inc()
        self._inference.observe(now - began)
        self._frame_age.observe(now - job.arrived)

    def _end_file_when_decided(self) -> None:
        if self._is_file_finished and self._cascade and not self.stopped.is_set():
            self._cascade.request_deferred()
            self._submit_candidate(self._cascade)
        if self._is_file_finished and not (self._cascade and self._cascade.is_pending):
            self._announce(self._tracker.close(EndReason.VIDEO_ENDED))
            self._up = False
            self.ended = True

    def _submit_candidate(self, cascade: Cascade) -> None:
        candidate = cascade.take_candidate()
        if candidate:
            on_result = partial(self._on_verification, self._arrived, time.monotonic())
            self._verification_queue.submit(candidate, on_result)

    def _follow_step(self, score: Score, now: float) -> None:
        if self._cascade:
            score = self._cascade.update(score)
            self._submit_candidate(self._cascade)
        self._follow(score, now)
        if score.complete:
            self._complete_at = now
            self.tuning.record(score.value, self._incident_id if self._tracker.current else None)

    def _on_verification(
        self, arrived: float, submitted_at: float, verification: Verification | None
    ) -> None:
        """Decide at once: the next frame may never come."""
        with self._lock:
            if not (self._cascade and self._cascade.is_pending and self.tuning.head):
                return
            now = time.monotonic()
            outcome = "unverified" if verification is None else "verified"
            self._metrics.verifications.labels(self.name, outcome).inc()
            self._metrics.verification_duration.labels(self.name).observe(now - submitted_at)
            score = self._cascade.resolve(verification)
            self._arrived = arrived
            was_in_incident = self._tracker.current is not None
            # It is no new step, so it must not count as watched, calm time.
            self._follow(replace(score, complete=False), now)
            self.tuning.record_between_steps(score.value)
            if was_in_incident and self._tracker.current:
                self.tuning.head.record_incident_score(self._incident_id, score)
            elif self._on_trial and not self._tracker.current:
                self.tuning.head.record_calm_score(score)
            if not self._up:
                self._score = None
            self._end_file_when_decided()

    def _follow(self, score: Score, now: float) -> None:
        self._score, self._tracker.rules = score, self.tuning.rules
        self.feed.scores.append((now, score.value))
        if self._on_trial and not self.tuning.trial_seconds_left:
            # A fight that is under way must now alert, so it starts again.
            self._announce(self._tracker.close(EndReason.TRIAL_ENDED))
            self._on_trial = False
        self._announce(self._tracker.update(now, score.value, score.complete))

    def _where(self) -> Box | None:
        return None if self._score is None else self.tuning.view.spot(self._score.where)

    def _why_unwatched(self) -> str:
        if self._scheduler.overloaded:
            return "it is waiting for its turn on an overloaded machine."
        return "its video is too broken up to show a fight. Check the network; send 10 FPS or more."

    def _announce(self, changes: list[Incident]) -> None:
        kind = "trial.incident" if self._on_trial else "incident"
        for incident in changes:
            about: dict[str, Any] = {"camera": self.name, "score": round(incident.peak, 4)}
            if incident.end_reason:
                about |= {
                    "seconds": round(incident.end - incident.start, 1),
                    "reason": incident.end_reason.value,
                }
                self._events.announce(f"{kind}.ended", id=self._incident_id, **about)
            else:
                self._incident_id = new_id()
                if self._score and self._score.stages and self.tuning.head:
                    about |= self._score.stages.to_dict()
                    self.tuning.head.record_incident_score(self._incident_id, self._score)
                self._events.announce(
                    f"{kind}.started",
                    id=self._incident_id,
                    where=self._where(),
                    frame_age=round(time.monotonic() - self._arrived, 3),
                    **about,
                )
                self._metrics.incidents.labels(self.name).inc(not self._on_trial)

    def _register_metrics(self) -> None:
        """Every series exists from the start, so that its first increase shows."""
        metrics, name = self._metrics, self.name
        self._received, self._scored = metrics.received.labels(name), metrics.scored.labels(name)
        self._modelled = metrics.modelled.labels(name)
        self._dropped = metrics.dropped.labels(name, "overload")
        self._unwatched = metrics.unwatched.labels(name)
        self._last_frame = metrics.last_frame.labels(name)
        self._inference = metrics.inference.labels(name)
        self._frame_age = metrics.frame_age.labels(name)
        metrics.reconnects.labels(name)
        metrics.incidents.labels(name)
        metrics.verifications.labels(name, "verified")
        metrics.verifications.labels(name, "unverified")
        metrics.verification_duration.labels(name)
        metrics.up.labels(name).set_function(lambda: self._up)
        metrics.watched.labels(name).set_function(lambda: self.health()[0] == "watching")
        metrics.received_fps.labels(name).set_function(self._received_rate.per_second)
        metrics.scored_fps.labels(name).set_function(self._scored_rate.per_second)
        metrics.score.labels(name).set_function(
            lambda: float("nan") if self._score is None else self._score.value
        )
        tuning = self.tuning
        metrics.threshold.labels(name).set_function(lambda: tuning.threshold)
        metrics.void.labels(name).set_function(lambda: tuning.calibration == "void")
        metrics.trial.labels(name).set_function(lambda: tuning.trial_seconds_left)
