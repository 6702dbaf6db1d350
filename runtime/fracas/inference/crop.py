"""Locates a suspected fight and crops it for the verifier. Training and serving share this."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from fracas.video.picture import Size, resize

_SIDE_IN_DEVIATIONS = 6.0
_MIN_SIDE_FRACTION = 0.25
_NOISE_GREY_LEVELS = 4
_ENERGY_MAP_SIZE = (80, 48)


@dataclass(frozen=True)
class CropWindow:
    """A square. Its center is in fractions of the frame, and its side in frame heights."""

    center_x: float
    center_y: float
    side: float

    def to_pixels(self, frame_size: Size) -> tuple[int, int, int, int]:
        """Return left, top, width and height, moved and clipped to lie inside the frame."""
        frame_width, frame_height = frame_size
        side = max(round(self.side * frame_height), 1)
        width = min(side, frame_width)
        height = min(side, frame_height)
        left = np.clip(round(self.center_x * frame_width - width / 2), 0, frame_width - width)
        top = np.clip(round(self.center_y * frame_height - height / 2), 0, frame_height - height)
        return int(left), int(top), width, height


def locate_crop(frames: Sequence[np.ndarray], heat_map: np.ndarray) -> CropWindow:
    """Return the window around the motion in `frames`, weighted by the first stage's logits."""
    weights = np.exp(heat_map - heat_map.max(), dtype=np.float32)
    # The constant keeps the result defined when nothing moves.
    energy = _measure_motion_energy(frames) + 1e-3
    mass = energy * cv2.resize(weights, _ENERGY_MAP_SIZE)
    center_x, _ = _compute_mean_and_deviation(mass.sum(axis=0))
    center_y, deviation_y = _compute_mean_and_deviation(mass.sum(axis=1))
    side = min(max(_SIDE_IN_DEVIATIONS * deviation_y, _MIN_SIDE_FRACTION), 1.0)
    return CropWindow(center_x, center_y, side)


def extract_crops(frames: Sequence[np.ndarray], window: CropWindow, size: Size) -> np.ndarray:
    """Return frames x height x width bytes: `window` of each grey frame, scaled to `size`."""
    frame_height, frame_width = frames[0].shape
    left, top, width, height = window.to_pixels((frame_width, frame_height))
    rows = slice(top, top + height)
    columns = slice(left, left + width)
    return np.stack([resize(frame[rows, columns], size) for frame in frames])


def _measure_motion_energy(frames: Sequence[np.ndarray]) -> np.ndarray:
    # Green stands in for brightness in a colour frame.
    planes = [frame if frame.ndim == 2 else cv2.extractChannel(frame, 1) for frame in frames]
    energy = np.zeros(planes[0].shape, np.float32)
    for previous, current in pairwise(planes):
        difference = cv2.absdiff(previous, current)
        cv2.threshold(difference, _NOISE_GREY_LEVELS, 0, cv2.THRESH_TOZERO, difference)
        cv2.accumulateSquare(difference, energy)
    return resize(energy, _ENERGY_MAP_SIZE)


def _compute_mean_and_deviation(mass: np.ndarray) -> tuple[float, float]:
    positions = (np.arange(len(mass)) + 0.5) / len(mass)
    mean = np.average(positions, weights=mass)
    variance = np.average((positions - mean) ** 2, weights=mass)
    return float(mean), float(np.sqrt(variance))
