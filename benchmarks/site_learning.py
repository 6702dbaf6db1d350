"""Measures what false verdicts from one view do to its other clips. See docs/models.md."""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fracas.calibration.adaptation import Samples, SiteData, fit_head
from fracas.errors import FracasError
from fracas.inference.logits import to_logit
from fracas.inference.model import Model, ModelInfo, load_model
from fracas.inference.scorer import Score
from fracas.inference.selection import open_backend
from fracas.inference.verifier import open_verifier
from fracas.scan.trace import Reading, SecondStage
from fracas_export.architecture import FIGHT
from fracas_export.training import dataset
from fracas_export.training.dataset import Clip

MAX_VERDICTS = 5


def collect_samples(model: Model, clips: Sequence[Clip]) -> dict[Clip, Samples]:
    """Return the verified steps of each clip that has any."""
    state = open_backend(model).new_state()
    samples = {}
    with open_verifier(model) as verifier:
        assert verifier is not None
        reading = Reading(model.info, model.view, second_stage=SecondStage(model, verifier))
        for clip in clips:
            scores: list[Score] = list(reading.scores(clip.path, state))
            rows = [
                (s.stages.features, s.value) for s in scores if s.stages and s.stages.is_verified
            ]
            if rows:
                features, values = zip(*rows, strict=True)
                samples[clip] = Samples(np.array(features), to_logit(values))
    return samples


def measure_learning(samples: dict[Clip, Samples], info: ModelInfo, threshold: float) -> Counter:
    """Leave out each falsely alerting clip in turn, and learn from the others of its view."""
    no_change = np.zeros(next(iter(samples.values())).features.shape[1])

    def is_alerting(clip: Clip, weights: np.ndarray) -> bool:
        return bool(samples[clip].compute_logits(weights).max() >= to_logit(threshold))

    alerting = [clip for clip in samples if is_alerting(clip, no_change)]
    fights = [clip for clip in alerting if clip.label == FIGHT]
    false_alarms_by_view = defaultdict(list)
    for clip in alerting:
        if clip.label != FIGHT:
            false_alarms_by_view[clip.set, clip.group].append(clip)
    counts: Counter[str] = Counter()
    for view, false_alarms in false_alarms_by_view.items():
        own_fights = [clip for clip in fights if (clip.set, clip.group) == view]
        for held_out in false_alarms if len(false_alarms) > 1 else []:
            judged = [clip for clip in false_alarms if clip != held_out][:MAX_VERDICTS]
            adaptation = fit_head(SiteData([samples[c] for c in judged], []), info, threshold, None)
            is_applied = adaptation.outcome == "improved"
            weights = adaptation.weights if is_applied else no_change
            counts["verdicts"] += len(judged)
            counts["changes refused"] += not is_applied
            counts["false alarms before"] += 1
            counts["false alarms after"] += is_alerting(held_out, weights)
            counts["fights before"] += len(fights)
            counts["fights after"] += sum(is_alerting(clip, weights) for clip in fights)
            counts["fights of that view before"] += len(own_fights)
            counts["fights of that view after"] += sum(is_alerting(c, weights) for c in own_fights)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="as for `fracas evaluate`")
    parser.add_argument("--groups", type=Path, required=True, help="a CSV file of path and view")
    parser.add_argument("--threshold", type=float, nargs="+", default=[0.87, 0.5])
    options = parser.parse_args()
    model = load_model("default", "default")
    assert model.verifier is not None
    clips = dataset.find_clips(options.directories, dataset.read_groups(options.groups), "test")
    samples = collect_samples(model, clips)
    if not samples:
        raise FracasError("The first stage passes none of these clips. Add footage.")
    for threshold in options.threshold:
        counts = measure_learning(samples, model.verifier.info, threshold)
        print(f"At {threshold}, summed over the fits: {dict(counts)}")


if __name__ == "__main__":
    try:
        main()
    except (FracasError, OSError) as error:
        sys.exit(f"site_learning.py: {error}")
