"""What a model sees of a picture: which part, at what size, and in colour or not."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from fracas.video.picture import Picture, Size

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright picture's width and height."""
Outline = tuple[tuple[float, float], ...]
"""The corners of a shape, in the same shares."""

WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
MAX_DETAIL_SIDE = 960
_MASKED = 128


@dataclass(frozen=True)
class View:
    size: Size
    colour: bool = True
    region: Box = WHOLE
    masks: tuple[Outline, ...] = ()
    # Not in the repr, which is the key of training's frame cache.
    quarter_turns: int = field(default=0, repr=False)
    """The camera's `rotate`, as anticlockwise turns. It applies before `region` and `masks`."""
    keeps_detail: bool = False
    """Frames also carry the picture at a resolution that the verifier can crop."""

    def of(self, picture: Picture) -> np.ndarray:
        """Height x width bytes of grey, or x 3 of RGB."""
        picture = picture.rotate(self.quarter_turns)
        if self.region != WHOLE:
            picture = self._cropped(picture)
        pixels = picture.to_rgb(self.size) if self.colour else picture.to_grey(self.size)
        if self.masks:
            pixels[self._hidden] = _MASKED
        return pixels

    def extract_detail(self, picture: Picture) -> np.ndarray | None:
        """Return the same region and masks in grey, at the picture's own aspect ratio."""
        if not self.keeps_detail:
            return None
        return _get_detail_view(self, picture.rotate(self.quarter_turns).size).of(picture)

    @property
    def visible_share(self) -> float:
        return 1 - float(self._hidden.mean())

    def spot(self, where: np.ndarray) -> Box:
        """The part of the whole picture around the peak of a model's map."""
        strong = (where >= where.max() - np.ptp(where) / 4).astype(np.uint8)
        _, patches, boxes, _ = cv2.connectedComponentsWithStats(strong)
        x, y, width, height, _ = boxes[patches.flat[where.argmax()]]
        corners = np.array([[x, y], [x + width, y + height]]) / where.shape[::-1]
        origin, far = np.reshape(self.region, (2, 2))
        left, top, right, bottom = (origin + corners * (far - origin)).round(3).ravel().tolist()
        return left, top, right, bottom

    @cached_property
    def _hidden(self) -> np.ndarray:
        origin, far = np.reshape(self.region, (2, 2))
        hidden = np.zeros(self.size[::-1], np.uint8)
        for outline in self.masks:
            corners = (np.array(outline) - origin) / (far - origin) * self.size - 0.5
            cv2.fillPoly(hidden, [corners.round().astype(np.int32)], (1,))
        # Scaling and compression smear a little of what is masked past its edge.
        return cv2.dilate(hidden, np.ones((3, 3), np.uint8)).astype(bool)

    def _cropped(self, picture: Picture) -> Picture:
        left, top, right, bottom = self.region
        planes = []
        for plane in picture.planes:
            upright = np.rot90(plane, picture.quarter_turns)
            height, width = upright.shape
            rows = slice(int(top * height), int(np.ceil(bottom * height)))
            columns = slice(int(left * width), int(np.ceil(right * width)))
            planes.append(np.rot90(upright[rows, columns], -picture.quarter_turns))
        return replace(picture, planes=tuple(planes), bt709=picture.is_bt709)


@lru_cache(maxsize=256)
def _get_detail_view(view: View, picture_size: Size) -> View:
    """Cached, because a view caches the mask that it draws."""
    left, top, right, bottom = view.region
    width = max(round(picture_size[0] * (right - left)), 1)
    height = max(round(picture_size[1] * (bottom - top)), 1)
    # Halving is the fastest way to shrink.
    while max(width, height) > MAX_DETAIL_SIDE:
        width = (width + 1) // 2
        height = (height + 1) // 2
    return replace(view, size=(width, height), colour=False)
