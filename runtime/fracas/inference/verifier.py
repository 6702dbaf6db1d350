"""The second stage: runs the verifier model on a crop of a suspected fight."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import local

import numpy as np

from fracas.errors import ModelError
from fracas.inference.backend_name import BackendName
from fracas.inference.backends.base import Backend
from fracas.inference.crop import extract_crops, locate_crop
from fracas.inference.inputs import CROP, CROP_FRAME_COUNT
from fracas.inference.logits import to_logit
from fracas.inference.model import FEATURES, SCORE, Model, ModelInfo
from fracas.inference.selection import open_backend
from fracas.video.picture import Size
from fracas.video.sampling import Frame


@dataclass(frozen=True)
class Candidate:
    """A moment that the first stage passes on."""

    frames: Sequence[Frame]
    heat_map: np.ndarray
    first_stage_score: float
    is_confirmed: bool
    """The previous verification found a fight, so this one only extends an incident."""


@dataclass(frozen=True)
class Verification:
    logit: float
    features: np.ndarray
    """The input of the verifier's linear head."""


class FrameRing:
    """The frames of the latest steps. After a start or a gap, the first frame fills it."""

    def __init__(self, step_count: int) -> None:
        self._step_count = step_count
        self._frames: deque[Frame] = deque(maxlen=step_count)

    def add(self, frame: Frame) -> None:
        is_start = frame.tick.fresh or not self._frames
        self._frames.extend([frame] * (self._step_count if is_start else frame.tick.steps))

    def get_frames(self) -> tuple[Frame, ...]:
        return tuple(self._frames)


def cut_crops(frames: Sequence[Frame], heat_map: np.ndarray, size: Size) -> np.ndarray:
    """Return CROP_FRAME_COUNT crops of the suspected fight, the last from the newest frame."""
    window = locate_crop([frame.pixels for frame in frames], heat_map)
    stride = len(frames) // CROP_FRAME_COUNT
    details = [frame.detail for frame in frames[stride - 1 :: stride] if frame.detail is not None]
    return extract_crops(details, window, size)


class Verifier:
    """Any thread may call `verify`."""

    def __init__(self, info: ModelInfo, backend: Backend) -> None:
        self._info = info
        self._backend = backend
        self._thread_data = local()

    def verify(self, candidate: Candidate) -> Verification:
        crops = cut_crops(candidate.frames, candidate.heat_map, self._info.size)
        if not hasattr(self._thread_data, "state"):
            self._thread_data.state = self._backend.new_state()
        outputs = self._thread_data.state.step({CROP: crops[None] * np.float32(1 / 255)})
        score = outputs[SCORE].item()
        if math.isnan(score):
            raise ModelError(f"{self._info.name} returned NaN. Try another --backend.")
        return Verification(float(to_logit(score)), outputs[FEATURES].ravel().copy())


@contextmanager
def open_verifier(
    model: Model,
    backend_name: BackendName = BackendName.AUTO,
    data_directory: Path | None = None,
    on_build: Callable[[], None] = lambda: None,
) -> Iterator[Verifier | None]:
    """Yield the self-tested verifier of `model`, or None if it has only a first stage."""
    if model.verifier is None:
        yield None
        return
    with closing(open_backend(model.verifier, backend_name, data_directory, on_build)) as backend:
        yield Verifier(model.verifier.info, backend)
