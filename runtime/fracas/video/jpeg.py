"""Pictures for people to look at."""

import cv2
import numpy as np

from fracas.video.picture import Picture
from fracas.video.view import Box

_QUALITY = 80
_MARK = (40, 40, 255)


def jpeg_of(picture: Picture, longest_side: int, marked: Box | None = None) -> bytes:
    size = picture.fitted(longest_side)
    bgr = cv2.cvtColor(picture.to_rgb(size), cv2.COLOR_RGB2BGR)
    if marked:
        # The model's cells are smaller than two people.
        corners = (np.reshape(marked, (2, 2)) + np.array([[-0.06], [0.06]])).clip(0.005, 0.995)
        near, far = (corners * size).round().astype(int).tolist()
        cv2.rectangle(bgr, near, far, _MARK, max(size[0] // 300, 2))
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()
