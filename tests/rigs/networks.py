"""Small networks with random weights, and inputs for them."""

import numpy as np
import torch

from fracas.inference.inputs import input_shape
from fracas.inference.model import SCORE
from fracas_export.architecture import ARCHITECTURES
from fracas_export.checkpoint import Checkpoint, Training, build_network
from fracas_export.networks.base import at_full_size, stack_steps
from fracas_export.training.starts import motion_stems, tune_firing


def small_checkpoint(name, motion_stem=False, **changes):
    torch.manual_seed(0)
    architecture = ARCHITECTURES[name].model_copy(update={"size": (96, 80), "window": 8} | changes)
    network = build_network(architecture)
    clips = at_full_size(stack_steps(random_steps(architecture, 16)))
    if name == "spike":
        tune_firing(network, clips)
    else:
        if motion_stem:
            with motion_stems(network, set()):
                pass
        for layer in network.modules():
            layer.momentum = 1.0
        network(clips)  # Gives batch norm statistics that are worth folding.
    return Checkpoint(network.eval(), Training())


def random_steps(described, count, seed=0):
    random = np.random.default_rng(seed)
    steps = [
        {
            name: (random.normal(size=input_shape(name, described.size)) * random.random()).astype(
                "f"
            )
            for name in described.inputs
        }
        for _ in range(count)
    ]
    if "change" in steps[0]:
        steps[0]["change"] *= 0  # Nothing has changed yet at a first frame.
    return steps


def scores_from_fresh(state, info, steps):
    for _ in range(info.settle - 1):
        state.step(steps[0])
    return [state.step(inputs)[SCORE].item() for inputs in steps]
