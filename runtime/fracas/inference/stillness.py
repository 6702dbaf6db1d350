"""Telling a scene in which nothing moves, so that the model can rest."""

from collections import deque
from itertools import dropwhile
from operator import not_

import cv2
import numpy as np

from fracas.video.picture import resize

_SHRINK = 4
_LEAST_CHANGE = 5
_TIMES_NOISE = 6
# A clock in the picture and the pulse at each keyframe stir it twice in this many steps at most.
_RECENT_STEPS, _BUSY_STEPS = 8, 3


class Stillness:
    """Counts the steps since anything last kept moving."""

    def __init__(self) -> None:
        self.steps = 0
        self._before: np.ndarray | None = None
        self._stirred: deque[bool] = deque(maxlen=_RECENT_STEPS)

    @property
    def stirring(self) -> int:
        """How many steps ago the recent movement began."""
        return len(list(dropwhile(not_, self._stirred)))

    def see(self, pixels: np.ndarray, steps: int) -> None:
        # Averaging quiets the sensor's noise, and keeps a limb that is two pixels wide.
        now = resize(pixels, (pixels.shape[1] // _SHRINK, pixels.shape[0] // _SHRINK))
        before, self._before = self._before, now
        if before is None:
            return
        change = cv2.absdiff(now, before)
        # The mean overstates the noise while much moves, so the limit has a ceiling.
        noise = min(cv2.norm(change, cv2.NORM_L1) / change.size, _LEAST_CHANGE / 2)
        stirred = cv2.norm(change, cv2.NORM_INF) > max(_LEAST_CHANGE, 2 + _TIMES_NOISE * noise)
        self._stirred.extend([stirred] * steps)
        self.steps = 0 if sum(self._stirred) >= _BUSY_STEPS else self.steps + steps
