"""The first layers of V-JEPA 2 ViT-L, frozen. The verifier classifies their output."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional

from fracas.errors import ModelError

ENCODER_WIDTH = 1024
# Of 24. Later layers specialise in the pretraining task, and separate fights less well.
LAYER_COUNT = 16

PATCH_SHAPE = (2, 16, 16)
HEAD_COUNT = 16
_ROTARY_WIDTH = 20
NORM_EPSILON = 1e-6
PIXEL_MEAN = 0.45
PIXEL_DEVIATION = 0.226
KEY_PREFIX = "vjepa2.encoder."


class EncoderLayer(nn.Module):
    """Attribute names match the keys of the published weights."""

    def __init__(self) -> None:
        super().__init__()
        width = ENCODER_WIDTH
        self.norm1 = nn.LayerNorm(width, NORM_EPSILON)
        self.norm2 = nn.LayerNorm(width, NORM_EPSILON)
        self.attention = nn.ModuleDict(
            {name: nn.Linear(width, width) for name in ("query", "key", "value", "proj")}
        )
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)}
        )

    def forward(self, tokens: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        normalized = self.norm1(tokens)
        query, key, value = (
            self.attention[name](normalized).unflatten(-1, (HEAD_COUNT, -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        attended = functional.scaled_dot_product_attention(
            _rotate_pairs(query, cosines, sines), _rotate_pairs(key, cosines, sines), value
        )
        tokens = tokens + self.attention["proj"](attended.transpose(1, 2).flatten(2))
        hidden = functional.gelu(self.mlp["fc1"](self.norm2(tokens)))
        return tokens + self.mlp["fc2"](hidden)


class VideoEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Conv3d(3, ENCODER_WIDTH, PATCH_SHAPE, PATCH_SHAPE)
        self.layer = nn.ModuleList(EncoderLayer() for _ in range(LAYER_COUNT))

    def forward(self, crops: Tensor) -> Tensor:
        """Map batch x frames x height x width, from 0 to 1, to batch x tokens x width."""
        pixels = (crops - PIXEL_MEAN) / PIXEL_DEVIATION
        for axis, length in enumerate(PATCH_SHAPE, 1):
            pixels = pixels.unfold(axis, length, length)
        # The three colour channels of a grey picture are equal, so their weights add up.
        weight = self.embedding.weight.sum(1).flatten(1)
        tokens = functional.linear(pixels.flatten(4).flatten(1, 3), weight, self.embedding.bias)
        angles = compute_rotary_angles(pixels.shape[1:4], tokens.device)
        cosines = angles.cos()
        sines = angles.sin()
        for layer in self.layer:
            tokens = layer(tokens, cosines, sines)
        return functional.layer_norm(tokens, (ENCODER_WIDTH,))


def load_encoder(path: Path, device: torch.device) -> VideoEncoder:
    """Load the first LAYER_COUNT layers from a V-JEPA 2 safetensors file."""
    with torch.device("meta"):
        encoder = VideoEncoder()
    try:
        with safe_open(path, "pt") as file:
            weights = {}
            for name in encoder.state_dict():
                key = name.replace("embedding.", "embeddings.patch_embeddings.proj.")
                weights[name] = file.get_tensor(KEY_PREFIX + key)
        encoder.load_state_dict(weights, assign=True)
    except (SafetensorError, OSError, RuntimeError) as error:
        raise ModelError(
            f"{path} does not hold V-JEPA 2 ViT-L weights ({error}). "
            "Delete it, so that it is downloaded again."
        ) from error
    return encoder.eval().requires_grad_(False).to(device)


def compute_rotary_angles(grid_shape: Sequence[int], device: torch.device) -> Tensor:
    """Return tokens x head width. The published weights expect tiled, not interleaved, angles."""
    positions = torch.cartesian_prod(*(torch.arange(size, device=device) for size in grid_shape))
    frequency_count = _ROTARY_WIDTH // 2
    frequencies = 10000 ** (-torch.arange(frequency_count, device=device) / frequency_count)
    angles = (positions[:, :, None] * frequencies).repeat(1, 1, 2).flatten(1)
    return functional.pad(angles, (0, ENCODER_WIDTH // HEAD_COUNT - angles.shape[1]))


def _rotate_pairs(values: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    return values * cosines + turn_pairs(values) * sines


def turn_pairs(values: Tensor) -> Tensor:
    """Rotate each adjacent pair on the last axis by 90 degrees."""
    even, odd = values.unflatten(-1, (-1, 2)).unbind(-1)
    return torch.stack([-odd, even], -1).flatten(-2)
