"""How to train: each paper's recipe, a short one for a single CPU core, and a gentle one."""

from dataclasses import dataclass, replace
from typing import Literal

from fracas.errors import ConfigError
from fracas_export.architecture import Architecture

RecipeName = Literal["short", "tune", "paper"]


@dataclass(frozen=True)
class Recipe:
    paper: bool
    """Epochs of whole clips, as in the paper; else random stretches, as seen when deployed."""
    optimiser: Literal["sgd", "adam", "adamw"]
    learning_rate: float
    weight_decay: float
    batch: int
    epochs: int = 0
    steps: int = 0
    tenth_after: tuple[float, ...] = ()
    """Shares of the run after which the rate is divided by 10."""
    scored_frames: int = 0
    """The length of a stretch, not counting the network's context."""
    cropped_share: float = 0.0
    """The first share of the steps, which sees only half-size crops around the motion."""
    favoured: tuple[str, ...] = ()
    """Sets that are drawn from more often."""
    disturbed_share: float = 0.0
    pasted_share: float = 0.0
    tries_for_motion: int = 1
    """A long clip's stretch is the busiest of this many: an empty room teaches nothing."""
    bfloat16: bool = False
    """Where the hardware has it."""
    batch_at_once: int | None = None
    """Clips in memory together; gradients are summed over the batch."""
    gentle: bool = False
    """For a few clips from one site: all are used, and only the last layer changes."""


def recipe_for(architecture: Architecture, name: RecipeName) -> Recipe:
    if architecture.network == "verifier":
        # Its head is a logistic regression, so only `favoured` and `gentle` apply.
        return replace(_RECIPES["motion", "short"], gentle=name == "tune")
    if name == "tune":
        short = _RECIPES[architecture.network, "short"]
        return replace(short, steps=30, disturbed_share=0, pasted_share=0, gentle=True)
    if (architecture.network, name) not in _RECIPES:
        raise ConfigError(f"{architecture.network} comes from no paper. Leave out --recipe.")
    return _RECIPES[architecture.network, name]


def resize_batch(recipe: Recipe, batch_size: int) -> Recipe:
    """A larger batch has less gradient noise, so the short recipes raise their learning rate."""
    gain = 1.0 if recipe.paper else max(batch_size / recipe.batch, 1) ** 0.5
    return replace(recipe, batch=batch_size, learning_rate=gain * recipe.learning_rate)


_RECIPES = {
    ("motion", "short"): Recipe(
        False,
        "adamw",
        3e-4,
        0.05,
        batch=16,
        steps=11000,
        scored_frames=1,
        disturbed_share=0.25,
        pasted_share=0.4,
        tries_for_motion=2,
        bfloat16=True,
    ),
    ("mdcn", "paper"): Recipe(
        True, "sgd", 0.1, 1e-3, batch=16, epochs=100, tenth_after=(0.25, 0.75)
    ),
    ("spike", "paper"): Recipe(True, "adam", 0.01, 0.01, batch=64, epochs=100, batch_at_once=2),
    ("mdcn", "short"): Recipe(
        False,
        "adamw",
        2e-3,
        0.05,
        batch=16,
        steps=4000,
        scored_frames=6,
        cropped_share=0.75,
        disturbed_share=0.15,
        tries_for_motion=2,
        bfloat16=True,
    ),
    ("spike", "short"): Recipe(
        False,
        "adamw",
        0.02,
        0.0,
        batch=16,
        steps=2000,
        scored_frames=3,
        tries_for_motion=2,
        disturbed_share=0.15,
        bfloat16=True,
        batch_at_once=2,
    ),
}
