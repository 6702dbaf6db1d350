"""A short look at a camera, as the service would see it: its picture, or why there is none."""

import time
from dataclasses import dataclass, field
from threading import Event, Timer

from fracas.errors import LoginRefusedError, VideoError
from fracas.video.address import Address
from fracas.video.failures import REFUSED
from fracas.video.feed import Feed
from fracas.video.gstreamer_source import CONNECT_SECONDS, GStreamerSource
from fracas.video.picture import MAX_PIXELS, Picture, Size
from fracas.video.sampling import TOO_FEW_FRAMES, Frame
from fracas.video.source import NO_KEYFRAME
from fracas.video.supervision import play_once, try_start_attempt
from fracas.video.view import View

_RATE, _LOOK_SECONDS = 10, 1.5
_TURN_SECONDS = 40.0
_SUBSTREAM_PIXELS = 1280 * 720


@dataclass(frozen=True)
class Sighting:
    picture: Picture = field(repr=False)
    size: Size
    fps: float

    def __str__(self) -> str:
        large = self.size[0] * self.size[1] > _SUBSTREAM_PIXELS
        advice = " A substream would cost the box much less." * large
        return f"{self.size[0]}x{self.size[1]} at about {self.fps:.0f} FPS.{advice}"


class _Viewer:
    def __init__(self) -> None:
        self.feed, self.enough = Feed(recorded=False), Event()
        self.picture: Picture | None = None
        self.times: list[float] = []
        self.frames = self.unbroken = 0

    def decoded(self) -> None:
        self.frames += not self.enough.is_set()

    def sampled(self, frame: Frame, arrived: float) -> None:
        if self.enough.is_set():
            return
        self.times.append(frame.tick.time)
        self.unbroken += not frame.tick.fresh
        self.picture = self.feed.picture() or self.picture
        if abs(self.times[-1] - self.times[0]) >= _LOOK_SECONDS:
            self.enough.set()


def look_at(address: Address, quarter_turns: int = 0) -> Sighting:
    """Raises VideoError. It shares the service's back-off, so it cannot lock an account."""
    viewer = _Viewer()
    view = View((32, 32), colour=False, quarter_turns=quarter_turns)
    source = GStreamerSource(address, view, _RATE, viewer.feed, full_size=True)
    deadline = time.monotonic() + _TURN_SECONDS
    while not try_start_attempt(source, viewer):
        now = time.monotonic()
        if (wait := source.login.refused_until() - now) > 0:
            source.slot.release()
            raise LoginRefusedError(
                f"{source.login.refusal or REFUSED} So as not to lock the account, "
                f"this one is next tried in {wait:.0f} s."
            )
        if now > deadline:
            source.slot.release()
            raise VideoError("its other channels are not answering either.")
        time.sleep(0.1)
    (timer := Timer(CONNECT_SECONDS + 3, viewer.enough.set)).start()
    try:
        failure = play_once(source, viewer, viewer.enough)
    finally:
        timer.cancel()
    if failure:
        raise failure
    if not viewer.times:
        raise VideoError(NO_KEYFRAME)
    if viewer.picture is None or viewer.unbroken < len(viewer.times) / 2:
        raise VideoError(f"{TOO_FEW_FRAMES}. Send 10 FPS or more.")
    fps = (viewer.frames - 1) / abs(viewer.times[-1] - viewer.times[0])
    return Sighting(viewer.picture, viewer.picture.fitted(MAX_PIXELS), fps)
