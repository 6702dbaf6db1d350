"""Which part of which clip is trained on next. Calm parts that score high come up more often."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fracas_export.architecture import CALM
from fracas_export.training.cache import Decoded

_SPAN_STEPS = 40
FAVOUR = 2.5
_LEAST_HARDNESS = 0.12
_FORGETTING = 0.4


@dataclass(frozen=True)
class Span:
    decoded: Decoded
    start: int
    stop: int


class Draws:
    """Classes evenly; within one, each set by the square root of its size."""

    def __init__(self, clips: Sequence[Decoded], favoured: Sequence[str]) -> None:
        self.spans = [span for decoded in clips for span in _spans(decoded)]
        kinds = [(span.decoded.clip.label, span.decoded.clip.set) for span in self.spans]
        sizes = Counter(kinds)
        self._labels = np.array([label for label, _ in kinds])
        self._weights = np.array(
            [sizes[kind] ** -0.5 * (FAVOUR if kind[1] in favoured else 1) for kind in kinds]
        )
        # Shared, so that the processes which load batches for a GPU see it change.
        self.hardness = torch.full((len(self.spans),), 0.5).share_memory_()

    def draw(self, count: int, random: np.random.Generator) -> list[int]:
        weights = self._weights * (_LEAST_HARDNESS + self.hardness.numpy())
        drawn = []
        for label in np.resize(random.permutation(np.unique(self._labels)), count):
            chances = weights * (self._labels == label)
            drawn.append(int(random.choice(len(chances), p=chances / chances.sum())))
        return drawn

    def learn(self, spans: Tensor, alarm: Tensor) -> None:
        """A fight that scores low is often a lull in one, so only calm spans are followed up."""
        for span, score in zip(spans.tolist(), alarm.tolist(), strict=True):
            if span >= 0 and self._labels[span] == CALM:
                self.hardness[span] += _FORGETTING * (score - self.hardness[span])


def _spans(decoded: Decoded) -> list[Span]:
    length = len(decoded.steps())
    parts = max(length // _SPAN_STEPS, 1) if decoded.clip.label == CALM else 1
    return [Span(decoded, i * length // parts, (i + 1) * length // parts) for i in range(parts)]
