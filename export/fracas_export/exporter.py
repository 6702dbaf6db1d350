"""From a checkpoint to a model file that has been checked against PyTorch."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import torch
from onnx import helper

from fracas.errors import ModelError
from fracas.files import write_atomically
from fracas.inference.backends.onnx_runtime import OnnxRuntimeBackend
from fracas.inference.inputs import CROP
from fracas.inference.known_answer import known_answer_error, sequence
from fracas.inference.model import METADATA_KEY, KnownAnswer, Model, ModelInfo, load_model_file
from fracas.inference.weights import fetch_weights
from fracas_export import reference
from fracas_export.checkpoint import Checkpoint
from fracas_export.lowering import mdcn_clip, mdcn_step, motion_step, spike_step
from fracas_export.lowering.graph import Graph
from fracas_export.models.pretrained import download_encoder
from fracas_export.models.verifier import VerifierHead
from fracas_export.models.video_encoder import load_encoder
from fracas_export.networks.mdcn import Mdcn
from fracas_export.networks.motion import MotionNet
from fracas_export.networks.spike import SpikeNet
from fracas_export.onnx_export.verifier import EncoderWeights, lower_verifier

Form = Literal["frame", "clip"]

# A back end may round to FP16, and any rounding can flip a spike.
_BACK_END_TOLERANCE = 0.02
_EXPORT_TOLERANCE = {"mdcn": 1e-4, "motion": 1e-4, "spike": 1e-2, "verifier": 1e-3}
_STRENGTHS = (0.05, 0.15, 0.4, 1.0)
_STEPS_PAST_WINDOW = 8


def export_model(checkpoint: Checkpoint, path: Path, form: Form = "frame") -> float:
    """Returns the largest difference from PyTorch's scores. Writes nothing if it is too large."""
    network, training, graph = checkpoint.network.eval(), checkpoint.training, Graph()
    architecture = network.architecture
    external_weights = None
    if path.suffix != ".onnx":
        raise ModelError(f"A model's name ends in .onnx, and {path} does not. Change --out.")
    if isinstance(network, Mdcn):
        lower = mdcn_step.lower if form == "frame" else mdcn_clip.lower
        settle = lower(graph, network, checkpoint.alert_index)
    elif isinstance(network, SpikeNet) and form == "frame":
        settle = spike_step.lower(graph, network, checkpoint.alert_index)
    elif isinstance(network, MotionNet) and form == "frame":
        settle = motion_step.lower(graph, network, checkpoint.alert_index)
    elif isinstance(network, VerifierHead) and form == "frame":
        encoder_weights = EncoderWeights(download_encoder())
        lower_verifier(graph, network, encoder_weights)
        external_weights = encoder_weights.description
        fetch_weights(external_weights, download_encoder().parent)
        settle = 1
    else:
        raise ModelError("Only the mdcn models have a clip form. Leave out --form.")
    info = ModelInfo(
        format=2 if isinstance(network, VerifierHead) else 1,
        name=path.stem,
        lag=network.lag if form == "frame" else 0,
        settle=settle,
        memory=network.memory,
        # Whether a verifier's decisions survive bfloat16 has not been measured.
        bfloat16=external_weights is None,
        external_weights=external_weights,
        known_answer=_known_answer(checkpoint, form),
        **architecture.model_dump(include=set(ModelInfo.model_fields)),
        **training.model_dump(include=set(ModelInfo.model_fields)),
    )
    model = graph.to_model()
    helper.set_model_props(model, {METADATA_KEY: info.model_dump_json()})
    content = model.SerializeToString()
    error = known_answer_error(OnnxRuntimeBackend(Model(info, content).locate_graph(), "cpu"), info)
    if not error <= _EXPORT_TOLERANCE[architecture.network]:
        raise ModelError(
            f"The graph's scores are {error:.2g} off PyTorch's, so {path} was not written. "
            "Check that training did not diverge, and report this if it did not."
        )
    write_atomically(path, content)
    return error


def export_in_memory(checkpoint: Checkpoint, name: str) -> Model:
    with TemporaryDirectory() as directory:
        path = Path(directory) / f"{name}.onnx"
        export_model(checkpoint, path)
        return load_model_file(str(path))


def _known_answer(checkpoint: Checkpoint, form: Form) -> KnownAnswer:
    """Scores that vary and keep away from 0 and 1, where a wrong graph could hide."""
    network, architecture = checkpoint.network, checkpoint.network.architecture
    if isinstance(network, VerifierHead):
        return _compute_verifier_answer(network)

    def scores(strength: float, form: Form) -> list[float]:
        length = architecture.window + _STEPS_PAST_WINDOW
        steps = list(sequence(architecture.inputs, architecture.size, length, strength))
        score = reference.stream_scores if form == "frame" else reference.clip_scores
        return score(network, steps, checkpoint.alert_index)

    def telling(values: list[float]) -> float:
        return float(np.ptp(values) * np.min(np.multiply(values, np.subtract(1, values))))

    strength = max(_STRENGTHS, key=lambda strength: telling(scores(strength, "frame")))
    rounded = tuple(round(score, 6) for score in scores(strength, form))
    return KnownAnswer(strength=strength, scores=rounded, tolerance=_BACK_END_TOLERANCE)


@torch.no_grad()
def _compute_verifier_answer(network: VerifierHead) -> KnownAnswer:
    """A verifier has no state, so one crop suffices."""
    architecture = network.architecture
    strength = _STRENGTHS[-1]
    steps = sequence(architecture.inputs, architecture.size, 1, strength)
    crops = torch.cat([torch.from_numpy(step[CROP]) for step in steps])
    features = load_encoder(download_encoder(), crops.device)(crops).mean(1)
    scores = network.probabilities(network.head(features))[:, 0]
    return KnownAnswer(
        strength=strength,
        scores=tuple(round(score, 6) for score in scores.tolist()),
        tolerance=_BACK_END_TOLERANCE,
        features=tuple(round(value, 6) for value in features[-1].tolist()),
    )
