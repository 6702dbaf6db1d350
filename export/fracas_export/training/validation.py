"""Scoring the held-back clips as the runtime would, and choosing the threshold from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from fracas.inference.inputs import InputMaker, view_for
from fracas_export.data.clip_scores import iter_step_logits
from fracas_export.networks.base import Network
from fracas_export.reference import stream_scores, window_scores
from fracas_export.training.cache import Decoded
from fracas_export.training.draws import FAVOUR

FALSE_ALARM_COST = 2
MIN_VALIDATION_CLIPS = 20
"""Of fights, and of calm clips. Fewer cannot support a threshold or a ROC-AUC."""
UNVALIDATED_THRESHOLD = 0.8
_THRESHOLDS = np.arange(50, 96) / 100
_SOFTNESS = 0.04


@dataclass(frozen=True)
class Scored:
    set: str
    fight: bool
    score: float
    """The highest score, as `fracas scan` gives it."""
    sustained: float
    """The same had the clip gone on: a short clip fills only part of the window."""


def score_clips(network: Network, clips: Sequence[Decoded], alert_class: str) -> list[Scored]:
    pairs = zip(clips, iter_step_logits(network, clips), strict=True)
    return [_score(network, decoded, logits, alert_class) for decoded, logits in pairs]


def has_enough_clips(results: Sequence[Scored]) -> bool:
    fight_count = sum(result.fight for result in results)
    return min(fight_count, len(results) - fight_count) >= MIN_VALIDATION_CLIPS


def count_alerts(results: Sequence[Scored], threshold: float, is_fight: bool) -> int:
    return sum(result.score >= threshold for result in results if result.fight == is_fight)


def blank_score(network: Network, alert_class: str) -> float:
    """The highest for a picture that is black, grey or white."""
    architecture, scores = network.architecture, []
    view = view_for(architecture.inputs, architecture.size)
    for level in (0, 128, 255):
        picture = np.full((*view.size[::-1], *[3] * view.colour), level, np.uint8)
        still = InputMaker(architecture.inputs, architecture.flow).make(picture, None)
        scores += stream_scores(network, [still], architecture.classes.index(alert_class))
    return max(scores)


def choose_threshold(
    results: Sequence[Scored], favoured: Sequence[str] = (), blank: float = 0
) -> float:
    """Where the share of fights caught most outweighs the share of calm clips that alert."""
    sizes = Counter((result.fight, result.set) for result in results)
    weights = {kind: FAVOUR if kind[1] in favoured else 1 for kind in sizes}
    totals = {
        fight: sum(w for kind, w in weights.items() if kind[0] == fight) for fight in (True, False)
    }
    gains = np.where(blank + _SOFTNESS < _THRESHOLDS, 0, -np.inf)
    for result in results if all(totals.values()) else ():
        level, worth = (result.score, 1) if result.fight else (result.sustained, -FALSE_ALARM_COST)
        # A set counts alike whatever its size, and a soft step keeps one clip from deciding.
        alerts, kind = (
            (1 + np.tanh((level - _THRESHOLDS) / _SOFTNESS)) / 2,
            (result.fight, result.set),
        )
        gains += worth * alerts * weights[kind] / sizes[kind] / totals[result.fight]
    return float(_THRESHOLDS[gains.argmax()])


def fight_scores(results: Sequence[Scored], favoured: Sequence[str]) -> tuple[float, ...]:
    """From the favoured sets, if they have fights: those are the ones that resemble a site."""
    fights = [result for result in results if result.fight]
    chosen = [result for result in fights if result.set in favoured] or fights
    return tuple(sorted(round(result.score, 3) for result in chosen))


def auc_by_set(results: Sequence[Scored]) -> dict[str, float]:
    """ROC-AUC for each set that has both fights and calm clips."""
    aucs = {}
    for name in sorted({result.set for result in results}):
        fights, scores = zip(*((r.fight, r.score) for r in results if r.set == name), strict=True)
        if len(set(fights)) == 2:
            aucs[name] = round(float(roc_auc_score(fights, scores)), 3)
    return aucs


def _score(network: Network, decoded: Decoded, logits: torch.Tensor, alert_class: str) -> Scored:
    architecture, steps = network.architecture, decoded.steps()

    def highest(logits: torch.Tensor) -> float:
        window, alert = (
            min(architecture.window, len(logits)),
            architecture.classes.index(alert_class),
        )
        return window_scores(network, logits, window, alert).max().item()

    fight = decoded.clip.label == alert_class
    score = highest(logits)
    return Scored(decoded.clip.set, fight, score, max(score, highest(logits[-len(steps) :])))
