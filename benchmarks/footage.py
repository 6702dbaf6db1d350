"""Drawn video as a camera would send it: any size, with sensor noise, for as long as needed."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from fracas.video import drawn
from fracas.video.picture import Size

_FIGHT_SECONDS, _KEYFRAME_SECONDS = 4, 2
_NOISE = 3


def bit_rate(size: Size) -> int:
    """About what cameras default to: 0.5 Mbit/s at 360p, 3 at 1080p and 10 at 4K."""
    return round(5e5 * (size[0] * size[1] / (640 * 360)) ** 0.83)


def write_camera(
    path: Path,
    size: Size,
    fps: int,
    seconds: float,
    still: bool = False,
    every: int = _FIGHT_SECONDS,
) -> None:
    """A fight of four seconds comes `every` so many; in between, the figures stand."""
    scene, random = drawn.Scene(np.random.RandomState(0)), np.random.default_rng(0)
    grain = cv2.merge([random.normal(0, _NOISE, (size[1] + 64, size[0])).astype(np.int8)] * 3)
    options = {"preset": "veryfast", "bf": "0", "g": str(_KEYFRAME_SECONDS * fps)}
    with av.open(str(path), "w") as file:
        stream = file.add_stream("h264", rate=fps, options=options)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.bit_rate = bit_rate(size)
        loop = []
        for index in range(every * fps):
            picture = scene.draw(
                drawn.FIGHT_STARTS
                + 1
                + (0 if still else max(index / fps - every + _FIGHT_SECONDS, 0))
            )
            noise = grain[random.integers(64) :][: size[1]]
            picture = cv2.add(cv2.resize(picture, size), noise, dtype=cv2.CV_8U)
            loop += stream.encode(av.VideoFrame.from_ndarray(np.asarray(picture, np.uint8)))
        loop += stream.encode()
        for index in range(round(seconds * fps)):
            packet = av.Packet(bytes(model := loop[index % len(loop)]))
            packet.stream, packet.is_keyframe = stream, model.is_keyframe
            packet.time_base, packet.duration = Fraction(1, fps), 1
            packet.pts = packet.dts = index
            file.mux(packet)
