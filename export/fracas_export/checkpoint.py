"""A trained network on disk: safetensors, described in its own metadata."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fracas.errors import ModelError
from fracas.files import write_atomically
from fracas.inference.model import METADATA_KEY, ReferenceFeatures, find_shipped, require_format
from fracas_export.architecture import FIGHT, Architecture
from fracas_export.models.verifier import VerifierHead
from fracas_export.networks.base import Network
from fracas_export.networks.mdcn import Mdcn
from fracas_export.networks.motion import MotionNet
from fracas_export.networks.spike import SpikeNet

FORMAT = 1
SHIPPED = Path(__file__).parent / "checkpoints"

_NETWORKS: dict[str, type[Network]] = {
    "mdcn": Mdcn,
    "spike": SpikeNet,
    "motion": MotionNet,
    "verifier": VerifierHead,
}


class Training(BaseModel):
    """How a network was trained, and what its validation clips said."""

    model_config = ConfigDict(frozen=True)

    command: str = ""
    trained_on: dict[str, int] = {}
    """Clips by set."""
    alert_class: str = FIGHT
    threshold: float = 0.5
    validation: dict[str, float] = {}
    fight_scores: tuple[float, ...] = ()
    random_split: int | None = None
    training_digests: tuple[str, ...] = ()
    reference_features: ReferenceFeatures = ReferenceFeatures()


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    training: Training

    @property
    def alert_index(self) -> int:
        return self.network.architecture.classes.index(self.training.alert_class)

    def save(self, path: Path) -> None:
        description = {
            "format": FORMAT,
            "architecture": self.network.architecture.model_dump(),
            "training": self.training.model_dump(),
        }
        tensors = {name: t.cpu().contiguous() for name, t in self.network.state_dict().items()}
        write_atomically(path, save(tensors, {METADATA_KEY: json.dumps(description)}))


def build_network(architecture: Architecture) -> Network:
    return _NETWORKS[architecture.network](architecture)


def load_checkpoint(name: str) -> Checkpoint:
    """Load a file, or a shipped checkpoint by its name."""
    path = find_shipped(name, SHIPPED, ".safetensors")
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})[METADATA_KEY])
            require_format(path, description["format"], FORMAT)
            network = build_network(Architecture(**description["architecture"]))
            network.load_state_dict({key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
        return Checkpoint(network.eval(), Training(**description["training"]))
    except (SafetensorError, OSError, KeyError, ValueError, RuntimeError) as error:
        raise ModelError(
            f"{path} is not a Fracas checkpoint, or is damaged ({error}). "
            "Give a .safetensors file written by `fracas train`."
        ) from error
