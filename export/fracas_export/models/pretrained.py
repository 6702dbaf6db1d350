"""The published weights that training starts from, each at a pinned revision."""

from pathlib import Path
from typing import NamedTuple

from huggingface_hub import hf_hub_download

from fracas.errors import ModelError


class PretrainedWeights(NamedTuple):
    repository: str
    revision: str


MOBILENET = PretrainedWeights(
    "timm/mobilenetv4_conv_small.e2400_r224_in1k", "331fb803779522b685cf942e15f914fb6741c1eb"
)
VIDEO_ENCODER = PretrainedWeights(
    "facebook/vjepa2-vitl-fpc16-256-ssv2", "4aa02df83918538fc21cfaf576382fa20e489a80"
)


def download_weights(weights: PretrainedWeights, offline_advice: str) -> Path:
    """Return the file in the hub's local cache, downloading it if need be."""
    try:
        path = hf_hub_download(weights.repository, "model.safetensors", revision=weights.revision)
    except OSError as error:
        raise ModelError(
            f"Cannot download {weights.repository} from huggingface.co. {offline_advice}"
        ) from error
    return Path(path)


def download_encoder() -> Path:
    return download_weights(VIDEO_ENCODER, "Offline, copy another machine's HF_HOME to this one.")
