"""Random changes to a stretch of frames that leave its label true."""

import cv2
import numpy as np

from fracas.video.picture import Size

_BRIGHT_ENOUGH_TO_MOVE = 12


def as_another_camera(frames: np.ndarray, size: Size, random: np.random.Generator) -> np.ndarray:
    """Another view, exposure and sensor. A smaller `size` is a crop around the motion."""
    height, width = frames.shape[1:3]
    zoom = np.exp(random.uniform(-0.35, 0.3) + random.uniform(-0.15, 0.15, 2))
    if random.random() < 0.3:
        zoom = np.ones(2)
    spare = np.abs([width, height] - size / zoom) / 2
    middle = np.array([width, height]) / 2
    whole = size == (width, height)
    wanted = middle + random.uniform(-spare, spare) if whole else _moving_spot(frames, random)
    centre = np.clip(wanted, middle - spare, middle + spare).round()
    zoom[0] *= random.choice([-1, 1])
    matrix = np.column_stack([np.diag(zoom), np.array(size) / 2 - zoom * centre])
    exposure = _exposure(random)
    if frames.ndim == 3:
        exposure = np.array([[exposure[0, :3].sum(), exposure[0, 3]]])
    viewed = np.stack([cv2.transform(warp(frame, matrix, size), exposure) for frame in frames])
    if viewed.ndim == 4:  # Changes between frames never show it.
        _add_texture(viewed, random)
    return _compressed(_with_noise(viewed, random), random)


def brightened_and_rotated(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """2s-MDCN's augmentation. The paper names the two kinds but not their ranges."""
    height, width = frames.shape[1:3]
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(-15, 15), 1)
    gain = random.uniform(0.7, 1.3)
    return np.stack(
        [cv2.convertScaleAbs(warp(frame, turn, (width, height)), alpha=gain) for frame in frames]
    )


def warp(frame: np.ndarray, matrix: np.ndarray, size: Size) -> np.ndarray:
    return cv2.warpAffine(frame, matrix, size, borderMode=cv2.BORDER_REFLECT)


def _moving_spot(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A place drawn in proportion to the square of the motion around it."""
    stride, middle = 4, len(frames) // 2
    green = frames[max(middle - 3, 0) : middle + 4, ::stride, ::stride, 1].astype(np.int16)
    moving = (np.abs(np.diff(green, axis=0)) > _BRIGHT_ENOUGH_TO_MOVE).sum(0, dtype=np.float32)
    weights = cv2.blur(moving, (11, 11)).astype(np.float64).ravel() ** 2 + 1e-6
    row, column = divmod(random.choice(len(weights), p=weights / weights.sum()), moving.shape[1])
    return np.array([column, row]) * stride


def _exposure(random: np.random.Generator) -> np.ndarray:
    saturation = 0 if random.random() < 0.15 else random.uniform(0.6, 1.2)
    colours = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    gain = random.uniform(0.6, 1.3)
    return np.column_stack([gain * colours, np.full(3, (1 - gain) * random.uniform(0, 160))])


def _add_texture(frames: np.ndarray, random: np.random.Generator) -> None:
    """Brickwork and gravel turn into a fixed grain after a scaler that does not average."""
    if random.random() < 0.3:
        grain = random.standard_normal(frames.shape[1:3], np.float32) * random.uniform(1, 8)
        sheet = cv2.merge([grain.round().astype(np.int8)] * 3)
        for frame in frames:
            cv2.add(frame, sheet, frame, dtype=cv2.CV_8U)


def _with_noise(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Sensor noise, as strong as it is after a scaler that does not average."""
    if random.random() < 0.55:
        return frames
    count, height, width = frames.shape[:3]
    # Drawing fresh noise for each frame would take longer than all the rest.
    noise = random.standard_normal((height + 32, width + 32), np.float32)
    strength = 12 * random.random() ** 2
    sheet = cv2.merge([(noise * strength).round().astype(np.int8)] * frames[0, 0, 0].size)
    for frame, (top, left) in zip(frames, random.integers(0, 32, (count, 2)), strict=True):
        cv2.add(frame, sheet[top : top + height, left : left + width], frame, dtype=cv2.CV_8U)
    return frames


def _compressed(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if random.random() < 0.1:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(25, 80))]
        for frame in frames:
            frame[:] = cv2.imdecode(cv2.imencode(".jpg", frame, quality)[1], cv2.IMREAD_UNCHANGED)
    return frames
