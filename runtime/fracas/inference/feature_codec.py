"""Stores matrices of crop features as text, for a model file's JSON metadata."""

import base64
import io

import numpy as np


def encode_features(features: np.ndarray) -> str:
    buffer = io.BytesIO()
    np.save(buffer, features.astype(np.float16))
    return base64.b64encode(buffer.getvalue()).decode()


def decode_features(text: str) -> np.ndarray:
    return np.load(io.BytesIO(base64.b64decode(text))).astype(np.float64)
