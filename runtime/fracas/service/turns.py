"""Which frame is scored next, and which are given up when the machine is too slow.

Thinning frames would speed up all motion and turn walking into fighting. So cameras stand in a
line instead: those in front are scored without a break, those behind get what time is left, and
while anyone is missing out, a camera that has had a full turn goes to the back.

Pure: the time is an argument, and the caller does the locking.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from fracas.video.sampling import Frame, Tick

MAX_WAIT_SECONDS = 1.0
OVERLOAD_MEMORY_SECONDS = 10.0
"""The service counts as overloaded for this long after it last gave up a frame."""

Camera = TypeVar("Camera")


@dataclass(frozen=True)
class Job:
    frame: Frame | None
    """None marks the end of a file."""
    arrived: float
    queued: float


@dataclass
class _Place:
    jobs: deque[Job] = field(default_factory=deque)
    busy: bool = False
    served: int = 0
    broken: bool = False
    """A frame was given up, so the next one must start afresh."""


class Turns(Generic[Camera]):
    def __init__(self, workers: int, turn_frames: int) -> None:
        self._workers, self._turn_frames = workers, turn_frames
        self._line: dict[Camera, _Place] = {}
        self._dropped_at = float("-inf")

    def overloaded(self, now: float) -> bool:
        return now - self._dropped_at < OVERLOAD_MEMORY_SECONDS

    def put(self, camera: Camera, job: Job) -> int:
        """Queue a job. Returns how many of the camera's frames were given up."""
        place, dropped = self._line.setdefault(camera, _Place()), 0
        if job.frame and place.jobs:
            oldest = place.jobs[0]
            late = job.queued - oldest.queued > MAX_WAIT_SECONDS
            # A camera that is waiting for its turn should begin it with the newest frame.
            waiting = self.overloaded(job.queued) and oldest.frame and oldest.frame.tick.fresh
            if waiting or (late and not self._in_front(camera)):
                dropped, place.broken, self._dropped_at = len(place.jobs), True, job.queued
                place.jobs.clear()
                place.served = 0
            elif late and place.served + len(place.jobs) >= self._turn_frames:
                # Even the first in line is behind. It runs late to finish one whole turn.
                place.broken, self._dropped_at = True, job.queued
                return 1
        if job.frame and place.broken:
            job = replace(job, frame=replace(job.frame, tick=Tick(job.frame.tick.time, steps=0)))
            place.broken = False
        place.jobs.append(job)
        return dropped

    def take(self) -> tuple[Camera, Job] | None:
        for camera, place in self._line.items():
            if place.jobs and not place.busy:
                place.busy = True
                return camera, place.jobs.popleft()
        return None

    def done(self, camera: Camera, now: float) -> None:
        if (place := self._line.get(camera)) is None:
            return
        place.busy, place.served = False, place.served + 1
        if place.served >= self._turn_frames and self.overloaded(now):
            place.served = 0
            self._line[camera] = self._line.pop(camera)

    def forget(self, camera: Camera) -> None:
        self._line.pop(camera, None)

    def _in_front(self, camera: Camera) -> bool:
        waiting = [other for other, place in self._line.items() if place.jobs or place.busy]
        return camera in waiting[: self._workers]
