"""Real connections, without the rest of the service."""

from contextlib import contextmanager
from itertools import pairwise
from threading import Event, Thread
from time import sleep

import pytest

from fracas.video import supervision
from fracas.video.address import parse_address
from fracas.video.gstreamer_source import GStreamerSource
from fracas.video.view import View
from rigs.product import wait_for


class Listener:
    def __init__(self, seconds_a_frame=0):
        self.frames, self.errors, self.seconds_a_frame = [], [], seconds_a_frame

    def decoded(self):
        sleep(self.seconds_a_frame)

    def sampled(self, frame, _arrived):
        self.frames.append(frame)

    def failed(self, error):
        self.errors.append(error)


def source_for(url, feed=None):
    return GStreamerSource(parse_address(url), View((64, 64)), 10, feed)


@contextmanager
def listening(url, feed=None, **options):
    listener, stop = Listener(**options), Event()
    thread = Thread(target=supervision.keep_playing, args=(source_for(url, feed), listener, stop))
    thread.start()
    try:
        yield listener
    finally:
        stop.set()
        thread.join()


def steady_frames(url):
    with listening(url) as camera:
        wait_for(lambda: len(camera.frames) >= 15 or camera.errors, 9)
    assert camera.errors == []
    times = [frame.tick.time for frame in camera.frames[:15]]
    assert all(before < after for before, after in pairwise(times))
    assert times[-1] - times[0] == pytest.approx(1.4, abs=0.5)
    return camera.frames
