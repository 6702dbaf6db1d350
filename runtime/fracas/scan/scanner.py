"""Opens a model's stages and scores recordings with them."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

from fracas.config.settings import Settings
from fracas.inference.backend_name import BackendName
from fracas.inference.cascade import HeadAdjustment, ignore_features
from fracas.inference.model import Model
from fracas.inference.selection import open_backend
from fracas.inference.verifier import open_verifier
from fracas.scan.pool import trace_all
from fracas.scan.trace import Reading, SecondStage, Trace
from fracas.tuning.camera import Tuning
from fracas.video.view import View


def scan_files(
    paths: Sequence[Path],
    model: Model,
    view: View,
    backend_name: BackendName = BackendName.AUTO,
    data_directory: Path | None = None,
    *,
    skip_still: bool = True,
    locate_from_score: float = math.inf,
    adjust_head: HeadAdjustment = ignore_features,
) -> Generator[tuple[Path, Trace], None, None]:
    """Yield each file's scores in order. Every candidate is verified, however long that takes."""
    with (
        closing(open_backend(model, backend_name, data_directory)) as backend,
        open_verifier(model, backend_name, data_directory) as verifier,
    ):
        second_stage = SecondStage(model, verifier, adjust_head) if verifier else None
        reading = Reading(model.info, view, skip_still, locate_from_score, second_stage)
        yield from trace_all(paths, reading, backend)


def scan_as_camera(
    paths: Sequence[Path], settings: Settings, tuning: Tuning, locate_from_score: float = math.inf
) -> Generator[tuple[Path, Trace], None, None]:
    """Scan with the view and the learnt head of the camera that `tuning` describes."""
    return scan_files(
        paths,
        tuning.model,
        tuning.view,
        settings.backend,
        settings.data,
        skip_still=settings.skip_still,
        locate_from_score=locate_from_score,
        adjust_head=tuning.head.adjust_logit if tuning.head else ignore_features,
    )
