"""Encodes crops of clips, cut where a first stage points. Each clip's features are cached."""

import hashlib
import io
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Lock

import numpy as np
import torch

from fracas.board import core_count
from fracas.errors import VideoError
from fracas.files import write_atomically
from fracas.inference.backend_name import BackendName
from fracas.inference.scorer import Score, Scorer
from fracas.inference.selection import open_backend
from fracas.inference.verifier import FrameRing, cut_crops
from fracas.progress import progress_bar
from fracas.video.files import read_frames
from fracas_export.architecture import ARCHITECTURES
from fracas_export.checkpoint import Checkpoint
from fracas_export.exporter import export_in_memory
from fracas_export.models.video_encoder import VideoEncoder, load_encoder
from fracas_export.training.dataset import Clip, compute_digest

log = logging.getLogger(__name__)

_ARCHITECTURE = ARCHITECTURES["verifier"]
_STEPS_PER_EXTRA_PEAK = 60
_MAX_PEAK_COUNT = 8
_MIN_PEAK_DISTANCE = 8


@dataclass(frozen=True)
class PeakSteps:
    """Selects the first stage's highest scores: fights, and its own false alarms."""

    min_count: int

    def __call__(self, scores: np.ndarray) -> list[int]:
        count = max(self.min_count, min(len(scores) // _STEPS_PER_EXTRA_PEAK, _MAX_PEAK_COUNT))
        remaining = scores.copy()
        steps: list[int] = []
        while len(steps) < count and remaining.max() >= 0:
            step = int(remaining.argmax())
            steps.append(step)
            remaining[max(step - _MIN_PEAK_DISTANCE, 0) : step + _MIN_PEAK_DISTANCE] = -1
        return sorted(steps)


@dataclass(frozen=True)
class RegularSteps:
    """Selects crops that cover the clip from its end backwards."""

    stride: int

    def __call__(self, scores: np.ndarray) -> list[int]:
        last_step = len(scores) - 1
        return sorted(range(last_step, min(self.stride // 2, last_step - 1), -self.stride))


StepSelector = PeakSteps | RegularSteps


@dataclass(frozen=True)
class ClipFeatures:
    steps: np.ndarray
    """The last step of each crop, ascending."""
    features: np.ndarray


class FeatureExtractor:
    def __init__(
        self, first_stage: Checkpoint, encoder_path: Path, cache: Path, device: torch.device
    ) -> None:
        self._model = export_in_memory(first_stage, "first-stage")
        self._backend = open_backend(self._model, BackendName.CPU)
        tensors = first_stage.network.state_dict().values()
        weights = b"".join(tensor.cpu().numpy().tobytes() for tensor in tensors)
        self._first_stage_digest = hashlib.sha256(weights).hexdigest()
        self._encoder_path = encoder_path
        self._cache = cache
        self._device = device
        self._encoder_lock = Lock()

    def extract_all(
        self, clips: Sequence[Clip], get_selector: Callable[[Clip], StepSelector]
    ) -> dict[Clip, ClipFeatures]:
        """An unreadable clip is named and left out."""
        self._cache.mkdir(0o700, parents=True, exist_ok=True)
        pool = ThreadPoolExecutor(core_count())
        try:
            with progress_bar() as bar:
                results = pool.map(lambda clip: self._extract(clip, get_selector(clip)), clips)
                tracked = bar.track(results, len(clips), description="Encoding")
                return {clip: each for clip, each in zip(clips, tracked, strict=True) if each}
        finally:
            pool.shutdown(cancel_futures=True)

    def get_cache_path(self, clip: Clip, selector: StepSelector) -> Path:
        key = (compute_digest(clip.path), self._first_stage_digest, _ARCHITECTURE.size, selector)
        return self._cache / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.npz"

    @cached_property
    def _encoder(self) -> VideoEncoder:
        return load_encoder(self._encoder_path, self._device)

    def _extract(self, clip: Clip, selector: StepSelector) -> ClipFeatures | None:
        try:
            path = self.get_cache_path(clip, selector)
            if not path.exists():
                scores = self._score_clip(clip.path)
                steps = selector(np.array([score.value for score in scores]))
                crops = self._iter_crops(clip.path, scores, set(steps))
                content = io.BytesIO()
                np.savez(content, steps=steps, features=[self._encode(crop) for crop in crops])
                write_atomically(path, content.getvalue(), 0o600)
        except (VideoError, FileNotFoundError) as error:
            log.warning("Skipped %s: %s", clip.path, error)
            return None
        with np.load(path) as file:
            return ClipFeatures(file["steps"], file["features"])

    def _score_clip(self, path: Path) -> list[Score]:
        scorer = Scorer(self._model.info, self._backend.new_state(), skip_still=False)
        frames = read_frames(path, self._model.view, self._model.info.rate)
        return [score for frame in frames for score in scorer.score(frame)]

    def _iter_crops(self, path: Path, scores: list[Score], steps: set[int]) -> Iterator[np.ndarray]:
        """The clip is decoded a second time, so that memory does not grow with its length."""
        ring = FrameRing(_ARCHITECTURE.window)
        view = replace(self._model.view, keeps_detail=True)
        next_step = 0
        for frame in read_frames(path, view, self._model.info.rate):
            ring.add(frame)
            first_step = next_step
            next_step += max(frame.tick.steps, 1)
            for step in sorted(steps.intersection(range(first_step, next_step))):
                yield cut_crops(ring.get_frames(), scores[step].where, _ARCHITECTURE.size)

    def _encode(self, crop: np.ndarray) -> np.ndarray:
        with self._encoder_lock, torch.no_grad():
            pixels = torch.from_numpy(crop).to(self._device)[None] / 255
            return self._encoder(pixels).mean(1)[0].cpu().numpy()
