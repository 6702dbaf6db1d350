"""The papers' measures, with one decision for each clip."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest, rankdata

_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ClipMeasures:
    caught: int
    missed: int
    false_alarms: int
    quiet: int
    accuracy: Estimate | None
    precision: Estimate | None
    recall: Estimate | None
    f1: Estimate | None
    roc_auc: Estimate | None


def share(count: int, total: int) -> Estimate | None:
    """With Wilson's interval, which stays honest at 0 and at 100%."""
    if not total:
        return None
    return Estimate(
        count / total, *map(float, binomtest(count, total).proportion_ci(0.95, "wilson"))
    )


def measure_clips(
    fights: Sequence[bool], scores: Sequence[float], threshold: float
) -> ClipMeasures:
    truth, values = np.array(fights), np.array(scores)
    of_fights, of_calm = values[truth], values[~truth]
    caught, false_alarms = int(sum(of_fights >= threshold)), int(sum(of_calm >= threshold))
    missed, quiet = len(of_fights) - caught, len(of_calm) - false_alarms
    f1 = roc_auc = None
    if len(of_fights) and len(of_calm):
        f1, roc_auc = _bootstrapped(of_fights, of_calm, threshold)
    return ClipMeasures(
        caught,
        missed,
        false_alarms,
        quiet,
        accuracy=share(caught + quiet, len(truth)),
        precision=share(caught, caught + false_alarms) if len(of_fights) else None,
        recall=share(caught, len(of_fights)),
        f1=f1,
        roc_auc=roc_auc,
    )


def _bootstrapped(fights: np.ndarray, calm: np.ndarray, threshold: float) -> list[Estimate]:
    """F1 and ROC-AUC. Row 0 is the real sample, and the others are drawn from it."""
    random, count = np.random.default_rng(0), len(fights)
    fights, calm = (
        np.vstack([scores, random.choice(scores, (_RESAMPLES, len(scores)))])
        for scores in (fights, calm)
    )
    caught = (fights >= threshold).sum(1)
    f1 = 2 * caught / (caught + count + (calm >= threshold).sum(1))
    ranks = rankdata(np.hstack([fights, calm]), axis=1)[:, :count].sum(1)
    auc = (ranks - count * (count + 1) / 2) / (count * calm.shape[1])
    return [Estimate(float(x[0]), *np.percentile(x[1:], [2.5, 97.5]).tolist()) for x in (f1, auc)]
