"""Sets a trained verifier's operating point, by running both stages as a box would."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from fracas.board import core_count
from fracas.errors import VideoError
from fracas.inference.backend_name import BackendName
from fracas.inference.feature_codec import encode_features
from fracas.inference.logits import to_logit, to_score
from fracas.inference.model import Model, ReferenceFeatures, attach_verifier
from fracas.inference.scorer import Score
from fracas.inference.selection import open_backend
from fracas.inference.verifier import open_verifier
from fracas.progress import progress_bar
from fracas.scan.trace import Reading, SecondStage
from fracas_export.architecture import FIGHT
from fracas_export.checkpoint import Checkpoint
from fracas_export.data.crop_features import ClipFeatures
from fracas_export.exporter import export_in_memory
from fracas_export.models.verifier import VerifierHead
from fracas_export.models.video_encoder import ENCODER_WIDTH
from fracas_export.training import validation
from fracas_export.training.dataset import Clip

log = logging.getLogger(__name__)

THRESHOLD = 0.87
"""The head's bias is shifted to put the operating point here, so that a camera's own `threshold`
is as strict, relative to the default, under every verifier."""

_CALM_ALERT_FRACTION = 0.007
_MAX_BIAS_SHIFT = 2.0
_MAX_ANCHOR_COUNT = 400


def collect_anchors(clip_features: Mapping[Clip, ClipFeatures]) -> ReferenceFeatures:
    fights = np.concatenate(
        [each.features for clip, each in clip_features.items() if clip.label == FIGHT]
    )
    anchors = np.random.default_rng(0).permutation(fights)[:_MAX_ANCHOR_COUNT]
    return ReferenceFeatures(anchors=encode_features(anchors))


def calibrate_verifier(
    verifier: Checkpoint,
    first_stage: Checkpoint,
    validation_clips: Sequence[Clip],
    favoured_sets: Sequence[str],
) -> Checkpoint:
    """Shift the head's bias in place, and record how the validation fights then score."""
    network = verifier.network
    assert isinstance(network, VerifierHead)
    record = verifier.training.model_copy(update={"threshold": THRESHOLD})
    second_model = export_in_memory(Checkpoint(network, record), "verifier")
    model = attach_verifier(export_in_memory(first_stage, "first-stage"), second_model)
    peaks = _find_peaks(model, validation_clips)
    calm_peaks = [peak for clip, peak in peaks.items() if clip.label != FIGHT]
    fight_clips = [clip for clip in peaks if clip.label == FIGHT]
    is_validated = min(len(calm_peaks), len(fight_clips)) >= validation.MIN_VALIDATION_CLIPS
    shift = 0.0
    if is_validated:
        calm_logits = to_logit([peak.value for peak in calm_peaks])
        shift = float(to_logit(THRESHOLD) - np.quantile(calm_logits, 1 - _CALM_ALERT_FRACTION))
        # If the first stage passes hardly any calm clip, they say nothing about the verifier.
        shift = min(shift, _MAX_BIAS_SHIFT)
        with torch.no_grad():
            network.head.bias.add_(shift)
    else:
        log.warning("There are too few validation clips, so the head keeps its operating point.")
    scores = {clip: _shift_score(peak, shift) for clip, peak in peaks.items()}
    results = [validation.Scored(c.set, c.label == FIGHT, s, s) for c, s in scores.items()]
    fight_clips = [clip for clip in fight_clips if clip.set in favoured_sets] or fight_clips
    features = np.array([_get_features(peaks[clip]) for clip in fight_clips])
    reference_features = ReferenceFeatures(
        anchors=record.reference_features.anchors,
        validation=encode_features(features.reshape(-1, ENCODER_WIDTH)),
    )
    changes = {
        "validation": validation.auc_by_set(results) if is_validated else {},
        "fight_scores": tuple(round(scores[clip], 4) for clip in fight_clips),
        "reference_features": reference_features,
    }
    return Checkpoint(network, record.model_copy(update=changes))


def _find_peaks(model: Model, clips: Sequence[Clip]) -> dict[Clip, Score]:
    """Return each clip's highest combined score. An unreadable clip is named and left out."""
    backend = open_backend(model, BackendName.CPU)
    pool = ThreadPoolExecutor(core_count())
    with open_verifier(model, BackendName.CPU) as verifier, progress_bar() as bar:
        assert verifier is not None
        reading = Reading(model.info, model.view, second_stage=SecondStage(model, verifier))

        def find_peak(clip: Clip) -> Score | None:
            try:
                scores = reading.scores(clip.path, backend.new_state())
                return max(scores, key=lambda score: score.value)
            except VideoError as error:
                log.warning("Skipped %s: %s", clip.path, error)
                return None

        try:
            peaks = bar.track(pool.map(find_peak, clips), len(clips), description="Validating")
            return {clip: peak for clip, peak in zip(clips, peaks, strict=True) if peak}
        finally:
            pool.shutdown(cancel_futures=True)


def _shift_score(score: Score, shift: float) -> float:
    """No change to the head moves a score that the first stage held back."""
    if score.stages is None or not score.stages.is_verified:
        return score.value
    return float(to_score(to_logit(score.value) + shift))


def _get_features(score: Score) -> np.ndarray:
    if score.stages is None or score.stages.features is None:
        return np.zeros(ENCODER_WIDTH)
    return score.stages.features
