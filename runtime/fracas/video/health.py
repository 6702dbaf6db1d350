"""Telling a covered or frozen camera from a dim or still room. Pure: one picture a second."""

from collections import deque
from typing import Literal

import cv2
import numpy as np

Fault = Literal["covered", "frozen"]

SIZE = (320, 180)
_COARSE, _TILES = (40, 24), (32, 18)
_FAINTEST_EDGE = 1.0
_FEWEST_EDGES = 0.12
"""A clock and a caption on a covered lens stay below this share of the picture."""
_COMPARED, _LEARNING, _REMEMBERED = 4, 10, 300
_CLOCK_TILES = 0.03
_NEW_LIGHT = 20
# A sensor shows in every keyframe, and smart codecs send one at least this often.
_NOTHING_NEW, _PICTURES_IN_A_CYCLE = 300, 64


class PictureHealth:
    def __init__(self) -> None:
        self._recent: deque[np.ndarray] = deque(maxlen=_COMPARED)
        self._alive: deque[bool] = deque(maxlen=_REMEMBERED)
        self._changed = np.zeros(_TILES[::-1], bool)
        self._level = self._usual_change = 0.0
        self._known: deque[int] = deque(maxlen=_PICTURES_IN_A_CYCLE)
        self._repeats = 0

    def see(self, grey: np.ndarray) -> Fault | None:
        if abs(grey.mean() - self._level) > _NEW_LIGHT:
            # A sensor that is noisy in the dark may be clean once the lights are on.
            self._level = float(grey.mean())
            self._alive.clear()
        frozen = self._is_frozen(grey) | self._only_repeats(grey)
        self._recent.append(grey)
        return "covered" if _is_featureless(grey) else "frozen" if frozen else None

    def _only_repeats(self, grey: np.ndarray) -> bool:
        """For a picture that was frozen before we ever saw it alive."""
        if (mark := hash(grey.tobytes())) not in self._known:
            self._known.append(mark)
            self._repeats = 0
        self._repeats = 0 if self._changed.any() else self._repeats + 1
        return self._repeats > _NOTHING_NEW

    def _is_frozen(self, grey: np.ndarray) -> bool:
        if not self._recent:
            return False
        # An encoder fed one picture repeats itself from keyframe to keyframe, not every second.
        change = min((cv2.absdiff(grey, before) for before in self._recent), key=np.sum)
        tiles = _shrunk(change, _TILES)
        changed, before = tiles > 0.5, self._changed
        self._changed = changed
        noisy = np.median(tiles) > 0.05
        ticking = changed.mean() <= _CLOCK_TILES and (changed & before).any()
        if change.mean() <= self._usual_change / 10 and not changed.any():
            if len(self._alive) >= _LEARNING and np.mean(self._alive) >= 0.8:
                return True
        else:
            self._usual_change += (min(float(change.mean()), 0.5) - self._usual_change) / 10
        self._alive.append(bool(noisy or ticking))
        return False


def _is_featureless(grey: np.ndarray) -> bool:
    """Shrinking averages the noise away, and leaves the edges of even a very dim room."""
    edges = np.abs(cv2.Laplacian(_shrunk(grey, _COARSE), cv2.CV_32F))
    noise = float(np.median(np.abs(cv2.Laplacian(grey[::2, ::2], cv2.CV_16S))))
    return bool(np.mean(edges > max(_FAINTEST_EDGE, min(noise / 2, 8))) < _FEWEST_EDGES)


def _shrunk(grey: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(grey.astype(np.float32), size, interpolation=cv2.INTER_AREA)
