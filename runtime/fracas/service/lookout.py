"""Noticing cameras that have gone blind, and that they can see again."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from threading import Event as Flag

import numpy as np

from fracas import pulse
from fracas.service.absence import LastWatch
from fracas.service.camera import Camera
from fracas.service.events import Events, new_id
from fracas.video import health

_RECOVERY_SECONDS = 5.0
_CONNECTING_SECONDS = 5.0
_MAX_CODEC_NOISE = 4
_CAUSES = {"connecting": "lost", "offline": "lost", "unwatched": "unscored"}
_ADVICE = {
    "covered": "its picture is blank. The lens may be covered, or the place quite dark.",
    "frozen": "its picture has stopped changing. Restart the camera or its recorder.",
}


@dataclass
class Blindness:
    """Blind time drains at a quarter of the pace, so a camera that keeps dropping out adds up."""

    limit: float
    seconds: float = 0.0
    seeing: float = 0.0
    reported: bool = False

    def update(self, blind: bool, elapsed: float) -> bool:
        """True when `reported` changes."""
        self.seconds = max(self.seconds + (elapsed if blind else -elapsed / 4), 0)
        self.seeing = 0 if blind else self.seeing + elapsed
        if self.reported and self.seeing >= _RECOVERY_SECONDS:
            self.reported, self.seconds = False, 0
            return True
        if blind and not self.reported and self.seconds >= self.limit:
            self.reported = True
            return True
        return False


class _Sight:
    def __init__(self, events: Events, blindness: Blindness) -> None:
        self._events, self._picture, self.blindness = events, health.PictureHealth(), blindness
        self._id = ""
        self._is_resumed_frozen = False
        self._frozen_picture: np.ndarray | None = None

    def resume_outage(self, outage_id: str, is_frozen: bool) -> None:
        self._id = outage_id
        self._is_resumed_frozen = is_frozen
        self.blindness.reported = True

    def _detect_fault(self, grey: np.ndarray) -> health.Fault | None:
        fault = self._picture.see(grey)
        if self._is_resumed_frozen:
            # This run has never seen the picture move, so only a change shows a recovery.
            if self._frozen_picture is None:
                self._frozen_picture = grey
            change = np.abs(grey.astype(np.int16) - self._frozen_picture).max()
            self._is_resumed_frozen = bool(change <= _MAX_CODEC_NOISE)
        return fault or ("frozen" if self._is_resumed_frozen else None)

    def check(self, camera: Camera, elapsed: float) -> None:
        blindness = self.blindness
        picture = camera.feed.picture(colour=False, within_seconds=elapsed)
        fault = self._detect_fault(picture.to_grey(health.SIZE)) if picture else None
        state, problem = camera.stream_health()
        cause = _CAUSES.get(state) or (fault if state == "watching" else None)
        if blindness.update(bool(cause), elapsed):
            if blindness.reported:
                self._id, reason = new_id(), _ADVICE.get(cause or "", problem)
                self._events.announce(
                    f"camera.{cause}", id=self._id, camera=camera.name, reason=reason
                )
            else:
                self._events.announce("camera.recovered", id=self._id, camera=camera.name)
        if not blindness.reported:
            camera.picture_fault = None
        elif fault:
            camera.picture_fault = fault, _ADVICE[fault]


class Lookout:
    """It knows cameras by name, so a blind spell outlasts a change of their settings."""

    def __init__(self, events: Events, limit: float) -> None:
        self.limit, self._events = limit, events
        self._sights: dict[str, _Sight] = {}
        self._resumed_outages: dict[str, tuple[str, bool]] = {}

    def resume_outage(self, camera: str, outage_id: str, is_frozen: bool) -> bool:
        """Continue an outage from before a restart. Return False if the camera has another."""
        state = self._sights.get(camera)
        if camera in self._resumed_outages or (state and state.blindness.reported):
            return False
        self._resumed_outages[camera] = outage_id, is_frozen
        return True

    def resume(self, last: LastWatch, names: list[str]) -> None:
        """A long absence is reported. A short one adds to each camera's blind time."""
        if (seconds := last.seconds_until(LastWatch())) >= self.limit:
            reason = f"No camera was watched for {timedelta(seconds=round(seconds))} (h:mm:ss)."
            self._events.announce(
                "box.resumed",
                id=new_id(),
                camera=self._events.box,
                seconds=round(seconds),
                reason=reason,
            )
            seconds = 0
        for name in names:
            blind = min(last.blind_seconds.get(name, 0) + seconds, self.limit - _CONNECTING_SECONDS)
            self._sights[name] = _Sight(self._events, Blindness(self.limit, max(blind, 0)))

    def blind_seconds(self) -> dict[str, float]:
        seconds = {name: round(sight.blindness.seconds) for name, sight in self._sights.items()}
        return {name: value for name, value in seconds.items() if value}

    def run(self, cameras: Callable[[], Mapping[str, Camera]], stop: Flag) -> None:
        then = time.monotonic()
        while not stop.wait(1):
            pulse.beat()
            elapsed, then, present = time.monotonic() - then, time.monotonic(), cameras()
            self._sights = {
                name: self._sights.get(name) or _Sight(self._events, Blindness(self.limit))
                for name in present
            }
            for name, sight in self._sights.items():
                sight.blindness.limit = self.limit
                if name in self._resumed_outages:
                    sight.resume_outage(*self._resumed_outages.pop(name))
                sight.check(present[name], elapsed)
