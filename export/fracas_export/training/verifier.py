"""Fits the verifier's head, and uses a fitted verifier as another network's teacher."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from fracas.errors import DatasetError, ModelError
from fracas.inference.model import FEATURES
from fracas_export.checkpoint import Checkpoint
from fracas_export.data.crop_features import ClipFeatures, FeatureExtractor, PeakSteps, RegularSteps
from fracas_export.models.verifier import VerifierHead
from fracas_export.training.dataset import DRAWN_SET, Clip

_INVERSE_REGULARIZATION = 0.01
# The few drawn scenes look like nothing else, so fitting them well costs the real clips little.
_DRAWN_WEIGHT = 10.0
_TEACHER_STRIDE = 16


def extract_training_features(
    extractor: FeatureExtractor, clips: Sequence[Clip], favoured_sets: Collection[str]
) -> dict[Clip, ClipFeatures]:
    return extractor.extract_all(clips, lambda clip: PeakSteps(1 + (clip.set in favoured_sets)))


def fit_head(
    network: VerifierHead, clip_features: Mapping[Clip, ClipFeatures], alert_class: str
) -> None:
    """Logistic regression on standardised features. The scaling is folded into the weights."""
    crop_clips = [clip for clip, each in clip_features.items() for _ in each.steps]
    labels = [clip.label == alert_class for clip in crop_clips]
    if len(set(labels)) < 2:
        raise DatasetError("The verifier needs readable clips in both Fight/ and NonFight/.")
    features = np.concatenate([each.features for each in clip_features.values()])
    scaler = StandardScaler().fit(features)
    regression = LogisticRegression(
        C=_INVERSE_REGULARIZATION, class_weight="balanced", max_iter=1000
    )
    sample_weights = [_DRAWN_WEIGHT if clip.set == DRAWN_SET else 1 for clip in crop_clips]
    regression.fit(scaler.transform(features), labels, sample_weights)
    weight = regression.coef_ / scaler.scale_
    bias = regression.intercept_ - weight @ scaler.mean_
    network.head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})


@torch.no_grad()
def compute_teacher_scores(
    teacher: Checkpoint, extractor: FeatureExtractor, clips: Sequence[Clip]
) -> dict[Clip, np.ndarray]:
    """Return, for each clip and step, the score of the crop that is centered on that step."""
    network = teacher.network
    if not isinstance(network, VerifierHead):
        raise ModelError("--teacher is not a verifier checkpoint. Give `verifier`, or your own.")
    teacher_scores = {}
    for clip, each in extractor.extract_all(clips, lambda _: RegularSteps(_TEACHER_STRIDE)).items():
        logits = network.step_logits({FEATURES: torch.from_numpy(each.features)})
        scores = network.probabilities(logits)[:, 0].numpy()
        centers = each.steps - network.architecture.window // 2
        teacher_scores[clip] = np.interp(range(each.steps[-1] + 1), centers, scores)
    return teacher_scores
