"""Conversions between scores and log odds."""

import numpy as np
from numpy.typing import ArrayLike

_EPSILON = 1e-6


def to_logit(score: ArrayLike) -> np.ndarray:
    clipped = np.clip(np.asarray(score, np.float64), _EPSILON, 1 - _EPSILON)
    return np.log(clipped / (1 - clipped))


def to_score(logit: ArrayLike) -> np.ndarray:
    # This form of the logistic function cannot overflow.
    return (1 + np.tanh(np.asarray(logit, np.float64) / 2)) / 2
