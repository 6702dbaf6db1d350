"""Keeping a source connected. Every kind of camera shares this one retry loop."""

import logging
import random
from collections.abc import Iterator
from threading import Event
from time import monotonic
from typing import Protocol

from fracas.errors import VideoError
from fracas.video.logins import Login
from fracas.video.sampling import Frame
from fracas.video.source import Receiver, Source

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 2.0
_STEADY_SECONDS = 15.0
_TURN_POLL_SECONDS = 0.1


class Supervised(Receiver, Protocol):
    def failed(self, error: VideoError) -> None: ...

    def finished(self) -> None:
        """A file has ended, well or not."""


class MainStream:
    """While it is down, clips come from the watched stream, so it only needs a line in the log."""

    def __init__(self, name: str) -> None:
        self._name, self._down = name, False

    def decoded(self) -> None:
        self._down = False

    def sampled(self, frame: Frame, arrived: float) -> None:
        """It is never decoded."""

    def failed(self, error: VideoError) -> None:
        if not self._down:
            log.warning(
                "%s: its main stream is down, so clips will be smaller: %s", self._name, error
            )
        self._down = True

    def finished(self) -> None:
        """The watched stream decides when a camera has ended."""


class _Attempt:
    """Passes frames on, and tells the login of the first."""

    def __init__(self, receiver: Receiver, login: Login) -> None:
        self._receiver = receiver
        self._unproven: Login | None = login

    def decoded(self) -> None:
        if login := self._unproven:
            self._unproven = None
            login.accepted(self._receiver)
        self._receiver.decoded()

    def sampled(self, frame: Frame, arrived: float) -> None:
        self._receiver.sampled(frame, arrived)


def try_start_attempt(source: Source, receiver: Receiver) -> bool:
    """True if the host has a free slot and the login may be tried. Else call it again soon.

    The caller releases `source.slot` if it gives up.
    """
    now = monotonic()
    if not source.slot.try_acquire(now):
        return False
    if source.login.may_try(receiver, now):
        return True
    source.slot.release()
    return False


def play_once(source: Source, receiver: Receiver, stop: Event) -> VideoError | None:
    """For a receiver for which `try_start_attempt` has returned True."""
    failure = None
    source.slot.start_attempt()
    try:
        source.play(_Attempt(receiver, source.login), stop)
    except VideoError as error:
        # A fresh one, since a traceback would keep the dead pipeline and its descriptors alive.
        failure = type(error)(*error.args)
    finally:
        source.slot.release()
    source.login.ended(receiver, failure, monotonic())
    return failure


def keep_playing(source: Source, camera: Supervised, stop: Event) -> None:
    waits, login = _waits(), source.login
    failure: VideoError | None = None
    while not stop.is_set():
        began = monotonic()
        if not try_start_attempt(source, camera):
            if (refusal := login.refusal) and refusal is not failure:
                camera.failed(failure := refusal)
            stop.wait(_TURN_POLL_SECONDS)
            continue
        if failure := play_once(source, camera, stop):
            camera.failed(failure)
        if source.ends:
            camera.finished()
            return
        if monotonic() - began > _STEADY_SECONDS:
            waits = _waits()
        # Jitter, so that a recorder's channels do not all return at one moment.
        stop.wait(next(waits) * random.uniform(0.5, 1))
    source.slot.release()


def _waits() -> Iterator[float]:
    wait = FIRST_RETRY_SECONDS
    while True:
        yield wait
        wait = min(2 * wait, LAST_RETRY_SECONDS)
