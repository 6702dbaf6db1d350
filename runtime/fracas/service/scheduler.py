"""The worker threads that score cameras' frames."""

import time
from threading import Condition
from typing import Protocol

from fracas import pulse
from fracas.service.turns import Job, Turns
from fracas.video.sampling import Frame


class Scored(Protocol):
    def work(self, job: Job) -> None: ...


class Scheduler:
    def __init__(self, workers: int, turn_frames: int) -> None:
        self.workers = workers
        self._turns: Turns[Scored] = Turns(workers, turn_frames)
        self._changed = Condition()
        self._stopped = False

    @property
    def overloaded(self) -> bool:
        return self._turns.overloaded(time.monotonic())

    def submit(self, camera: Scored, frame: Frame | None, arrived: float) -> int:
        """Never waits. Returns how many of the camera's frames were given up."""
        with self._changed:
            self._changed.notify()
            return self._turns.put(camera, Job(frame, arrived, time.monotonic()))

    def work(self) -> None:
        """The body of one worker thread."""
        while taken := self._next():
            camera, job = taken
            with pulse.watched():
                camera.work(job)
            with self._changed:
                self._turns.done(camera, time.monotonic())

    def forget(self, camera: Scored) -> None:
        with self._changed:
            self._turns.forget(camera)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _next(self) -> tuple[Scored, Job] | None:
        with self._changed:
            while not self._stopped:
                if taken := self._turns.take():
                    return taken
                self._changed.wait()
            return None
