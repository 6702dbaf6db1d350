"""All the cameras of one box, with the threads that feed and score them."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import Empty
from threading import Thread
from typing import Literal

from fracas import pulse
from fracas.board import core_count
from fracas.calibration.adaptation import Adaptation
from fracas.errors import ConfigError
from fracas.incidents.calibration import Proposal
from fracas.incidents.tracker import EndReason
from fracas.inference.backend_name import BackendName
from fracas.inference.backends.base import Backend, State
from fracas.inference.model import ModelInfo
from fracas.inference.scorer import Scorer
from fracas.inference.verifier import Verifier
from fracas.pipeline.verification_queue import VerificationQueue
from fracas.service.absence import WatchNote
from fracas.service.camera import Camera, CameraState, CameraStatus
from fracas.service.capacity import Capacity
from fracas.service.crew import Crew
from fracas.service.events import Event, Events
from fracas.service.lookout import Lookout
from fracas.service.metrics import Metrics
from fracas.service.scheduler import Scheduler
from fracas.service.tuner import Tuner
from fracas.tuning.camera import Tuning
from fracas.video.feed import Feed
from fracas.video.source import Source
from fracas.video.supervision import MainStream, keep_playing

log = logging.getLogger(__name__)

NO_CAMERAS = "No camera is set up. An admin can add one under Setup."
ALL_FILES_ENDED = "Every video file has ended, so nothing is watched. Add a camera under Setup."
OVERLOADED = (
    "This machine is too slow for these cameras, so they take turns and short fights can be "
    "missed. Use fewer cameras, their substreams or a lighter model."
)
_CHECK_SECONDS = 0.1
_STOP_SECONDS = 5.0
_SILENT_SECONDS = pulse.STUCK_SECONDS / 2
# A turn fills the window and then watches for half as long again.
_TURN_WINDOWS = 1.5


@dataclass(frozen=True)
class Post:
    """What it takes to watch one camera."""

    tuning: Tuning
    source: Source
    feed: Feed
    main: Source | None = None
    skip_still: bool = True


class Watch:
    def __init__(
        self,
        info: ModelInfo,
        box: str,
        data: Path,
        workers: int | None = None,
        blind_seconds: float = 20,
    ) -> None:
        self.events, self.metrics, self.crew = Events(box), Metrics(), Crew()
        self.stop = self.crew.stop
        self.lookout = Lookout(self.events, blind_seconds)
        self.phase: Literal["starting", "building", "watching"] = "starting"
        self.ends = True
        """With its files, if every camera is one."""
        self._info, self._note = info, WatchNote(data)
        self._cameras: dict[str, Camera] = {}
        """Replaced at each change, so that any thread may go through it."""
        self._held: dict[str, tuple[State, list[Thread]]] = {}
        self._spare_states: list[State] = []
        self._live = False
        turn_frames = round(_TURN_WINDOWS * (info.window + info.lag))
        self._scheduler = Scheduler(workers or core_count(), turn_frames)
        self._verification_queue = VerificationQueue(lambda: self._scheduler.overloaded)
        self._tuner = Tuner(data, self.events)
        self._checked_at: float | None = None
        self._reported: set[str] = set()
        self.metrics.overloaded.set_function(lambda: self._scheduler.overloaded)
        self._capacity, self._warned_of_capacity = Capacity(core_count(), info.rate), False
        self.metrics.capacity.set_function(
            lambda: math.nan if self._capacity.cameras is None else self._capacity.cameras
        )

    def reserve_states(self, count: int, backend: Backend) -> None:
        """Allocate model states for `count` cameras, so that starting them cannot fail on that."""
        while len(self._spare_states) < count:
            self._spare_states.append(backend.new_state())

    def set_posts(self, names: Sequence[str], posts: Sequence[Post], backend: Backend) -> None:
        """Watch the cameras of these names. Those with a post start anew; the rest play on."""
        self.reserve_states(len(posts), backend)
        self._capacity.on_gpu = backend.name in (BackendName.TENSORRT, BackendName.CUDA)
        kept = set(names) - {post.tuning.name for post in posts}
        leaving = [camera for name, camera in self._cameras.items() if name not in kept]
        self._release(leaving, EndReason.SETTINGS_CHANGED)
        for camera in leaving:
            self._tuner.remove(camera.tuning)
            if camera.name not in names:
                self.metrics.forget(camera.name)
        cameras = dict(self._cameras)
        try:
            for post in posts:
                cameras[post.tuning.name] = self._start(post)
        finally:
            # Also after a failure: a started camera must be listed, or nothing could stop it.
            self._cameras = {name: cameras[name] for name in names if name in cameras}

    def run(self, verifier: Verifier | None = None) -> Iterator[Event | None]:
        """Watch until stopped or every file has ended. Yields events, and None now and then."""
        if self._live and (last := self._note.read()):
            self.lookout.resume(last, list(self._cameras))
        start, scheduler = self.crew.start, self._scheduler
        threads = [start(f"model worker {n}", scheduler.work) for n in range(scheduler.workers)]
        threads += [
            start("tuner", partial(self._tuner.run, self.stop)),
            start("lookout", partial(self.lookout.run, lambda: self._cameras, self.stop)),
            start("note", self._keep_note),
        ]
        if verifier:
            threads.append(
                start("verifier", partial(self._verification_queue.run_worker, verifier))
            )
        self.phase = "watching"
        try:
            while not (self.stop.is_set() or self._files_are_over()):
                self._check()
                yield self._next_event()
        finally:
            self.stop.set()
            scheduler.stop()
            self._verification_queue.stop()
            self._release(list(self._cameras.values()), EndReason.SERVICE_STOPPED)
            _join(threads)
        while not self.events.unread.empty():
            yield self.events.unread.get()
        if self.crew.crash:
            raise self.crew.crash

    def calibrate(self, name: str, per_day: float) -> Proposal:
        return self._tuner.calibrate(self._get_tuning(name), per_day)

    def fit_head(self, name: str, should_apply: bool) -> Adaptation:
        return self._tuner.fit_head(self._get_tuning(name), should_apply)

    def undo_head(self, name: str) -> None:
        self._tuner.undo_head(self._get_tuning(name))

    def list_warnings(self) -> list[str]:
        warnings = {camera.tuning.model.warning for camera in self._cameras.values()}
        return [*filter(None, warnings), *self._verification_queue.list_warnings()]

    def _get_tuning(self, name: str) -> Tuning:
        if name not in self._cameras:
            raise ConfigError("There is no such camera.")
        return self._cameras[name].tuning

    def building(self) -> None:
        self.phase = "building"

    @property
    def alive(self) -> bool:
        """False when the main loop is stuck, so that only a restart would help."""
        return self._checked_at is None or time.monotonic() - self._checked_at < _SILENT_SECONDS

    def cameras(self) -> list[CameraStatus]:
        return [camera.status() for camera in self._cameras.values()]

    def problems(self) -> list[str]:
        """Every reason why a fight might now go unreported."""
        cameras = self._cameras
        problems = [f"{name}: {why}" for name, c in cameras.items() if (why := c.health()[1])]
        if self.phase == "watching" and not cameras:
            problems.append(NO_CAMERAS)
        if cameras and all(camera.ended for camera in cameras.values()):
            problems.append(ALL_FILES_ENDED)
        if self._scheduler.overloaded:
            problems.append(OVERLOADED)
        if not self.alive:
            problems.append("The service's main loop is stuck. Restart the service.")
        return problems

    def _start(self, post: Post) -> Camera:
        self._tuner.add(tuning := post.tuning)
        self._live |= not post.source.ends
        # A GPU gives its memory back only when the service ends.
        state = self._spare_states.pop()
        scorer = Scorer(self._info, state, post.skip_still)
        camera = Camera(
            tuning,
            scorer,
            self._scheduler,
            self.events,
            self.metrics,
            self._capacity,
            post.feed,
            self._verification_queue,
        )
        streams = {f"camera {camera.name}": partial(keep_playing, post.source, camera)}
        if post.main:
            streams[f"main {camera.name}"] = partial(
                keep_playing, post.main, MainStream(camera.name)
            )
        threads = [self.crew.start(name, partial(s, camera.stopped)) for name, s in streams.items()]
        self._held[camera.name] = state, threads
        return camera

    def _release(self, cameras: list[Camera], reason: EndReason) -> None:
        threads = []
        for camera in cameras:
            state, own = self._held.pop(camera.name, (None, []))
            if camera.stop(reason) and state:
                self._spare_states.append(state)
            threads += own
        _join(threads)
        for camera in cameras:
            self._scheduler.forget(camera)

    def _files_are_over(self) -> bool:
        cameras = self._cameras.values()
        return self.ends and bool(cameras) and all(camera.ended for camera in cameras)

    def _keep_note(self) -> None:
        while True:
            if self._live:
                self._note.write(self.lookout.blind_seconds())
            if self.stop.wait(1):
                return

    def _next_event(self) -> Event | None:
        with suppress(Empty):
            return self.events.unread.get(timeout=_CHECK_SECONDS)
        return None

    def _check(self) -> None:
        self._checked_at = now = time.monotonic()
        self.crew.check()
        self._verification_queue.expire_requests(now)
        for camera in self._cameras.values():
            camera.check(now)
        health = {name: camera.health() for name, camera in self._cameras.items()}
        self._report_troubles(health)
        self._check_capacity(now, [state for state, _ in health.values()])

    def _check_capacity(self, now: float, states: list[CameraState]) -> None:
        up = sum(state not in ("connecting", "offline", "ended") for state in states)
        self._capacity.sample(now, time.process_time(), up)
        room, wanted = self._capacity.cameras, len(states) - states.count("ended")
        if room is not None and room < wanted and not self._warned_of_capacity:
            self._warned_of_capacity = True
            log.warning(
                "This box has %d cameras, but room for about %d when every scene is busy. "
                "Use fewer, or their substreams.",
                wanted,
                room,
            )

    def _report_troubles(self, health: dict[str, tuple[CameraState, str | None]]) -> None:
        """Log what has no event of its own, once as it comes and once when all is well."""
        blind = {
            f"{name} is not watched: {problem}"
            for name, (state, problem) in health.items()
            if state == "unwatched"
        }
        troubles = {OVERLOADED} if self._scheduler.overloaded else blind
        for trouble in troubles - self._reported:
            log.warning(trouble)
        self._reported |= troubles
        if self._reported and not self.problems():
            log.info("Every camera is watched again.")
            self._reported.clear()


def _join(threads: list[Thread]) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
