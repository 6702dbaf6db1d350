"""What happens to real cameras and is no fight, added to clips of every class."""

import cv2
import numpy as np

from fracas.inference.inputs import Inputs
from fracas.video.picture import resize
from fracas_export.training.augment import warp


def disturbed(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    kinds = [_lights, _cut, _rain, _shake, _shake, _pan, _smear]
    return kinds[random.integers(len(kinds))](frames.copy(), random)


def pasted(
    steps: list[Inputs], calm: list[Inputs], scale: float, random: np.random.Generator
) -> list[Inputs]:
    """One clip's changes, shrunk and laid over a calm scene's, as if seen from further away.

    Two calm clips together make people who cross and crowd without fighting.
    """
    height, width = steps[0]["change"].shape[2:]
    size = round(width * scale * random.uniform(0.8, 1.1)), round(height * scale)
    left, top = random.integers(width - size[0] + 1), random.integers(height - size[1] + 1)
    rows, columns = (np.minimum(np.hanning(side) * 12, 1, dtype=np.float32) for side in size[::-1])
    fade, merged = np.outer(rows, columns), []
    for near, scene in zip(steps, calm, strict=True):
        change, shrunk = scene["change"].copy(), resize(near["change"][0, 0], size) * fade
        place = change[0, 0, top : top + size[1], left : left + size[0]]
        # Where the pasted clip moves, it hides what is behind it.
        place[:] = shrunk + place * np.maximum(1 - 4 * np.abs(shrunk), 0)
        merged.append({"change": change})
    return merged


def _lights(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A lamp or the infrared filter switches, and the exposure catches up."""
    at, gain, recovery = random.integers(1, len(frames)), random.uniform(-1.2, 0.9), random.random()
    for age, frame in enumerate(frames[at:]):
        cv2.convertScaleAbs(frame, frame, alpha=np.exp(gain * recovery ** (age / 3)))
    return frames


def _cut(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    at = random.integers(1, len(frames))
    frames[at:] = frames[at:, :, ::-1].copy()
    return frames


def _rain(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    drops, strength = random.integers(20, 400), random.uniform(0.1, 0.5)
    fall = np.array([random.uniform(-4, 4), random.uniform(2, 14)])
    for frame in frames:
        tops = random.random((drops, 1, 2)) * frame.shape[1::-1]
        streaks = np.concatenate([tops, tops + fall], 1).astype(np.int32)
        wet = cv2.polylines(frame.copy(), list(streaks), False, (235, 235, 235))
        cv2.addWeighted(wet, strength, frame, 1 - strength, 0, frame)
    return frames


def _shake(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _moved(frames, random.normal(0, random.uniform(0.3, 3.5), (len(frames), 2)))


def _pan(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _moved(
        frames, np.outer(np.arange(len(frames)) - len(frames) / 2, random.normal(0, [4, 1.5]))
    )


def _smear(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """After a lost packet, one row of the picture runs down to the bottom for a while."""
    at, row = (
        random.integers(1, len(frames)),
        random.integers(frames.shape[1] // 2, frames.shape[1]),
    )
    frames[at : at + random.integers(1, 8), row:] = frames[at, row].copy()
    return frames


def _moved(frames: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    for frame, shift in zip(frames, shifts, strict=True):
        frame[:] = warp(frame, np.column_stack([np.eye(2), shift]), frame.shape[1::-1])
    return frames
