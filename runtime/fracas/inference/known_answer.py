"""A generated sequence whose scores the model file records, to catch a back end that is wrong."""

from collections.abc import Iterator, Sequence

import numpy as np

from fracas.errors import WrongAnswerError
from fracas.inference.backends.base import Backend
from fracas.inference.inputs import CROP, Inputs, input_shape
from fracas.inference.model import FEATURES, SCORE, Model, ModelInfo
from fracas.video.picture import Size


def sequence(names: Sequence[str], size: Size, steps: int, strength: float) -> Iterator[Inputs]:
    """Ripples that jerk about. Part of the model format: stored answers depend on every number.

    It is arithmetic alone, since decoders and optical flow differ slightly between machines.
    """
    for step in range(steps):
        inputs = {}
        for name in names:
            _, channels, height, width = input_shape(name, size)
            phase = np.arange(channels)[:, None] / 3 + strength * np.sin(step**2 / 7) * 2
            across = np.sin(60 * np.linspace(0, 1, width) ** 2 + phase) / 2
            down = np.sin(45 * np.linspace(0, 1, height) ** 2 + phase)
            ripples = down.astype(np.float32)[:, :, None] * across.astype(np.float32)[:, None]
            if name == "flow":
                ripples *= 2 * strength
            elif name == "change":
                ripples *= 4 * strength * (step > 0)
            elif name == "flow_grey":
                ripples = np.abs(ripples) * (2 * strength) - 0.5
            elif name == CROP:
                ripples += 0.5
            inputs[name] = ripples[None]
        yield inputs


def known_answer_error(backend: Backend, info: ModelInfo) -> float:
    """The furthest that the back end strays from the recorded scores; NaN if it gives one."""
    answer, state = info.known_answer, backend.new_state()
    scores: list[float] = []
    for inputs in sequence(info.inputs, info.size, len(answer.scores), answer.strength):
        outputs = [state.step(inputs) for _ in range(1 if scores else info.settle)]
        scores.append(outputs[-1][SCORE].item())
    errors = np.abs(np.subtract(scores, answer.scores))
    if answer.features:
        difference = outputs[-1][FEATURES].ravel() - answer.features
        errors = np.append(errors, np.linalg.norm(difference) / np.linalg.norm(answer.features))
    return float(errors.max())


def checked(backend: Backend, model: Model) -> Backend:
    """The back end, if it gives the known answer. If not, it is closed."""
    error = known_answer_error(backend, model.info)
    if not error <= model.info.known_answer.tolerance:
        backend.close()
        raise WrongAnswerError(
            f"The {backend.name} back end gives wrong scores for {model.path or model.info.name}: "
            f"{error:.3f} off its known answer. The file may be damaged. Install or export it "
            "again, or choose another --backend."
        )
    return backend
