"""Compares models on the same clips, at an equal number of false alarms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from fracas_export.evaluation.results import Result

_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    calm_alerts: int
    """How many calm clips may alert: as many as at the first model's threshold."""
    fights: int
    fights_alerted: dict[str, int]
    best: str | None
    """None for a tie."""
    is_significant: bool
    """By a sign test between the two best models, on the fights that only one alerts on."""

    def explain(self) -> str:
        counts = ", ".join(f"{model} {count}" for model, count in self.fights_alerted.items())
        if self.best is None:
            conclusion = "The best are tied."
        elif self.is_significant:
            conclusion = f"{self.best} is best."
        else:
            conclusion = f"{self.best} leads, but by no more than chance could explain."
        return (
            f"Fights alerted, of {self.fights}, when {self.calm_alerts} calm clips may alert: "
            f"{counts}. {conclusion}"
        )


def compare_models(results: Sequence[Result]) -> Comparison | None:
    """Uses the clips that every model was scored on. Returns None if they lack a class."""
    shared_files = set.intersection(*({clip.file for clip in result.clips} for result in results))
    clips_by_model = {
        result.model: [clip for clip in result.clips if clip.file in shared_files]
        for result in results
    }
    first_clips = clips_by_model[results[0].model]
    is_fight = np.array([clip.fight for clip in first_clips], bool)
    if len(clips_by_model) < 2 or is_fight.all() or not is_fight.any():
        return None
    calm_alerts = sum(not clip.fight and clip.score >= results[0].threshold for clip in first_clips)
    alerts = {}
    for model, clips in clips_by_model.items():
        scores = np.array([clip.score for clip in clips])
        calm_scores = [*sorted(scores[~is_fight], reverse=True), -np.inf]
        alerts[model] = scores[is_fight] > calm_scores[calm_alerts]
    leader, runner_up = sorted(alerts, key=lambda model: -alerts[model].sum())[:2]
    wins = int((alerts[leader] & ~alerts[runner_up]).sum())
    losses = int((alerts[runner_up] & ~alerts[leader]).sum())
    is_significant = wins > losses and binomtest(wins, wins + losses).pvalue < _SIGNIFICANCE_LEVEL
    return Comparison(
        calm_alerts,
        int(is_fight.sum()),
        {model: int(alerted.sum()) for model, alerted in alerts.items()},
        leader if wins > losses else None,
        bool(is_significant),
    )
