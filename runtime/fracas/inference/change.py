"""How a grey picture changed since the one before, less the camera's own shake and lighting."""

from functools import cache

import cv2
import numpy as np

from fracas.video.picture import Size, resize

_TILES = (10, 6)
_SETTLED = 1.0
"""Grey levels. Most tiles change by less than this on a steady camera in steady light."""
_WORTHWHILE = 0.8
_NOISE_LEVELS = 2
_FEWEST_POINTS = 8
_LEVELS = np.arange(256).astype(np.int8).astype(np.float32)


def change_between(before: np.ndarray, now: np.ndarray, gain: float) -> np.ndarray:
    """The signed square root of how far each pixel moved beyond the noise, times `gain`."""
    unrest = _unrest(before, now)
    for correct in (_relit, _aligned):
        # People change a few tiles. When most change, the cause may be the lamp or the camera.
        if unrest > _SETTLED:
            corrected = correct(before, now)
            if (left := _unrest(corrected, now)) < _WORTHWHILE * unrest:
                before, unrest = corrected, left
    difference = cv2.subtract(now, before, dtype=cv2.CV_8S)
    # What even the quiet third of the picture still shows is noise, not people.
    sample = np.abs(difference[::5, ::5]).view(np.uint8)
    quiet = np.sort(sample, axis=None, kind="stable")[sample.size // 3]
    beyond = np.maximum(np.abs(_LEVELS) - (_NOISE_LEVELS + 3 * float(quiet)), 0)
    curve = np.copysign(np.sqrt(beyond * np.float32(gain)) / 4, _LEVELS)
    return cv2.LUT(difference.view(np.uint8), curve)


def _unrest(before: np.ndarray, now: np.ndarray) -> float:
    """The mean difference in the median tile."""
    sums = cv2.integral(cv2.absdiff(before, now))
    down, across = len(now) // _TILES[1], now.shape[1] // _TILES[0]
    corners = sums[::down, ::across]
    tiles = corners[1:, 1:] - corners[1:, :-1] - corners[:-1, 1:] + corners[:-1, :-1]
    return float(np.sort(tiles, axis=None)[tiles.size // 2]) / (down * across)


def _relit(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Each grey level becomes the one of the same rank in the new picture."""
    was, has = (np.bincount(grey[::3, ::3].ravel(), minlength=256) for grey in (before, now))
    levels = np.searchsorted(has.cumsum(), was.cumsum() - was / 2)
    return cv2.LUT(before, levels.clip(max=255).astype(np.uint8))


def _aligned(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Shifted, turned and zoomed as most of a grid of points was."""
    height, width = now.shape
    half = width // 2, height // 2
    starts = _grid(half)
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        resize(before, half), resize(now, half), starts, None, winSize=(12, 12), maxLevel=2
    )
    if np.count_nonzero(followed := found.ravel() == 1) < _FEWEST_POINTS:
        return before
    matrix, _ = cv2.estimateAffinePartial2D(
        2 * starts[followed], 2 * ends[followed], ransacReprojThreshold=0.8, maxIters=50
    )
    if matrix is None:
        return before
    # What has just come into view has no past, so it counts as unchanged.
    return cv2.warpAffine(
        before, matrix, (width, height), now.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )


@cache
def _grid(size: Size) -> np.ndarray:
    across, down = (np.linspace(0.08, 0.92, n) * side for n, side in zip((8, 5), size, strict=True))
    return np.stack(np.meshgrid(across, down), -1).reshape(-1, 1, 2).astype(np.float32)
