"""What a model is fed. Training and serving both go through this module."""

from collections.abc import Sequence
from typing import Any, Final, Literal

import cv2
import numpy as np

from fracas.inference.change import change_between
from fracas.video.picture import Size, resize
from fracas.video.view import View

InputName = Literal["rgb", "flow", "flow_grey", "change", "crop"]
FlowMethod = Literal["dis", "farneback"]
Inputs = dict[str, np.ndarray]

FLOW_SHRINK = 2
"""Flow is measured, and fed to the graph, at half the picture's width and height."""

CROP: Final = "crop"
"""The verifier's input: grey frames, spread evenly over its window, as channels, from 0 to 1."""
CROP_FRAME_COUNT = 8

CHANNELS = {"rgb": 3, "flow": 2, "flow_grey": 1, "change": 1, CROP: CROP_FRAME_COUNT}
FLOW_NAMES = ("flow", "flow_grey")

_MOTION_SECONDS = 0.1


def input_shape(name: str, size: Size) -> tuple[int, int, int, int]:
    shrink = FLOW_SHRINK if name in FLOW_NAMES else 1
    return 1, CHANNELS[name], size[1] // shrink, size[0] // shrink


def view_for(names: Sequence[InputName], size: Size) -> View:
    return View(size, colour="change" not in names and CROP not in names)


class InputMaker:
    """Turns one stream's frames into float32 arrays of 1 x channels x height x width."""

    def __init__(self, names: Sequence[InputName], flow: FlowMethod | None) -> None:
        self._names = names
        self._flow = flow
        self._previous: np.ndarray = np.empty(0)
        self._dis = _dis() if flow == "dis" else None

    def make(self, pixels: np.ndarray, elapsed: float | None) -> Inputs:
        """`elapsed` is the time since the previous frame; None for a picture that stands still."""
        inputs: Inputs = {}
        if "rgb" in self._names:
            planes = np.empty((1, 3, *pixels.shape[:2]), np.float32)
            for plane, colour in zip(planes[0], cv2.split(pixels), strict=True):
                np.multiply(colour, np.float32(1 / 255), out=plane)
            inputs["rgb"] = np.subtract(planes, np.float32(0.5), out=planes)
        if "change" in self._names:
            inputs["change"] = self._change(pixels, elapsed)[None, None]
        if self._flow:
            inputs |= flow_inputs(self._names, self._velocity(pixels, elapsed))
        return inputs

    def _change(self, grey: np.ndarray, elapsed: float | None) -> np.ndarray:
        before, self._previous = self._previous, grey
        if elapsed is None:
            return np.zeros(grey.shape, np.float32)
        return change_between(before, grey, _MOTION_SECONDS / elapsed)

    def _velocity(self, rgb: np.ndarray, elapsed: float | None) -> np.ndarray:
        size = (rgb.shape[1] // FLOW_SHRINK, rgb.shape[0] // FLOW_SHRINK)
        before, now = self._previous, resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size)
        self._previous = now
        if elapsed is None:
            return np.zeros((2, *now.shape), np.float32)
        flow = self._dis.calc(before, now, None) if self._dis else farneback(before, now)
        return np.stack(cv2.split(flow)) * np.float32(_MOTION_SECONDS / elapsed)


def flow_inputs(names: Sequence[InputName], velocity: np.ndarray) -> Inputs:
    """`velocity` is 2 x height x width, in the flow's pixels for each tenth of a second."""
    # On some processors cv2.magnitude's last bit varies between calls, which training magnifies.
    speed, inputs = np.sqrt(np.square(velocity).sum(0)), {}
    # About a square root, so that far, small people are not drowned by near ones.
    gain = 1 / np.sqrt(4 * speed + 1)
    if "flow" in names:
        inputs["flow"] = (velocity * gain)[None]
    if "flow_grey" in names:
        inputs["flow_grey"] = (speed * gain - np.float32(0.5))[None, None]
    return inputs


def farneback(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Farneback flow with the settings of OpenCV's tutorial."""
    return cv2.calcOpticalFlowFarneback(before, now, None, 0.5, 3, 15, 3, 5, 1.2, 0)


def _dis() -> Any:
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    # The preset stops at patches of 64 input pixels, which miss distant people; this gives 16.
    dis.setFinestScale(0)
    dis.setPatchStride(6)
    dis.setGradientDescentIterations(8)
    return dis
