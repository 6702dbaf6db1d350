"""A decoded picture, and the one way in which it becomes RGB or grey."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from fracas.errors import VideoError

Size = tuple[int, int]
"""Width and height."""

# Work is spread over cameras and files; OpenCV's own pool would only compete with that.
cv2.setNumThreads(1)


MAX_PIXELS = 8192 * 4320

_LARGEST_SD_HEIGHT = 576
_TO_FULL_RANGE = ((np.arange(256) - 16) * 255 / 219).round().clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Picture:
    """Y, U and V planes as a decoder gives them, and how to read them."""

    planes: tuple[np.ndarray, ...]
    bt709: bool | None
    """None when the video does not say. Players then take HD as BT.709, and the rest as BT.601."""
    full_range: bool
    quarter_turns: int = 0
    """Anticlockwise turns that set the picture upright."""

    @property
    def is_bt709(self) -> bool:
        return len(self.planes[0]) > _LARGEST_SD_HEIGHT if self.bt709 is None else self.bt709

    def rotate(self, quarter_turns: int) -> "Picture":
        """Add anticlockwise turns. No pixel is copied."""
        if not quarter_turns:
            return self
        return replace(self, quarter_turns=(self.quarter_turns + quarter_turns) % 4)

    def fitted(self, longest_side: int) -> Size:
        """Its upright size, shrunk if need be, in even numbers."""
        width, height = self.size
        scale = min(longest_side / max(width, height), 1)
        return max(round(width * scale / 2), 1) * 2, max(round(height * scale / 2), 1) * 2

    @property
    def size(self) -> Size:
        """The upright width and height."""
        height, width = self.planes[0].shape
        return (height, width) if self.quarter_turns % 2 else (width, height)

    def to_rgb(self, size: Size) -> np.ndarray:
        """Stretch the whole picture to `size`. Colour is converted last, on the fewest pixels."""
        yuv = cv2.merge([self._stretched(plane, size) for plane in self.planes])
        return self._upright(cv2.transform(yuv, _yuv_to_rgb(self.is_bt709, self.full_range)))

    def to_grey(self, size: Size) -> np.ndarray:
        luma = self._stretched(self.planes[0], size)
        return self._upright(luma.copy() if self.full_range else cv2.LUT(luma, _TO_FULL_RANGE))

    def _stretched(self, plane: np.ndarray, size: Size) -> np.ndarray:
        return resize(plane, size[::-1] if self.quarter_turns % 2 else size)

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        if not self.quarter_turns:
            return pixels
        return np.ascontiguousarray(np.rot90(pixels, self.quarter_turns))


def require_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(
            f"its picture is {width}x{height}, larger than 8K. Use a smaller stream or export."
        )


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Scale so that every pixel counts. Halving is several times faster than INTER_AREA."""
    while (current := (image.shape[1], image.shape[0])) != size:
        step = [max(wanted, (now + 1) // 2) for now, wanted in zip(current, size, strict=True)]
        image = cv2.resize(image, step, interpolation=cv2.INTER_LINEAR)
    return image


@cache
def _yuv_to_rgb(bt709: bool, full_range: bool) -> np.ndarray:
    red, blue = (0.2126, 0.0722) if bt709 else (0.299, 0.114)
    luma = np.array([red, 1 - red - blue, blue])
    to_yuv = np.stack(
        [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    )
    span = np.array([255, 255, 255] if full_range else [219, 224, 224]) / 255
    matrix = np.linalg.inv(to_yuv * span[:, None])
    offset = -matrix @ [0 if full_range else 16, 128, 128]
    return np.column_stack([matrix, offset]).astype(np.float32)
