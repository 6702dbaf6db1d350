"""The verifier's trained part: a linear head on the frozen video encoder's mean token."""

from torch import Tensor, nn
from torch.nn import functional

from fracas.inference.model import FEATURES
from fracas_export.architecture import Architecture
from fracas_export.models.video_encoder import ENCODER_WIDTH
from fracas_export.networks.base import Clips, Network


class VerifierHead(Network):
    """The encoder is not part of it, so that a checkpoint stays small."""

    context = 0
    lag = 0

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.head = nn.Linear(ENCODER_WIDTH, 1)

    @property
    def memory(self) -> int | None:
        return None

    def step_logits(self, clips: Clips) -> Tensor:
        return self.head(clips[FEATURES])

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, targets)
