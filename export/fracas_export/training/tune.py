"""Teaching a trained network a site's false alarms from a few clips, without costing it fights.

Only the last layer moves, and only in directions to which the clips that it was first trained on,
its fights above all, are indifferent. With so few clips, anything freer forgets them.
"""

import torch
from torch import Tensor
from torch.nn import functional

from fracas.errors import ConfigError
from fracas.progress import progress_bar
from fracas_export.architecture import CALM
from fracas_export.networks.base import Network
from fracas_export.networks.motion import MotionNet
from fracas_export.training.examples import Batches

_REMEMBERED_BATCHES = 80
_CALM_WEIGHT = 0.5
_QUIET_LOGIT, _SURE_LOGIT = 0.0, 2.5
_MISS_WEIGHT, _MEMORY_WEIGHT, _RESTRAINT = 0.2, 2.0, 1.0


@torch.no_grad()
def remember_clips(network: MotionNet, batches: Batches, alert_class: str) -> None:
    """Keeps the directions in which a change to the last layer would move these clips' scores."""
    alert = network.architecture.classes.index(alert_class)
    features, fights = _seen(network, batches, alert, _REMEMBERED_BATCHES)
    shares = network.head(features)[:, alert].flatten(1).softmax(1)
    gradients = torch.einsum("ncp,np->nc", features.flatten(2), shares)
    gradients[~fights] *= _CALM_WEIGHT
    _, strengths, directions = torch.linalg.svd(
        gradients / len(gradients) ** 0.5, full_matrices=False
    )
    strongest = (strengths[:, None] * directions)[: len(network.remembered)]
    network.remembered.zero_()[: len(strongest)] = strongest


def tune(network: Network, batches: Batches, alert_class: str) -> None:
    if not isinstance(network, MotionNet) or CALM not in network.architecture.classes:
        raise ConfigError("--recipe tune is for the motion network, with Fight/ and NonFight/.")
    alert, directions = network.architecture.classes.index(alert_class), network.remembered
    features, fights = _seen(network, batches, alert, len(batches))
    maps, weight = (
        network.head(features)[:, alert].detach(),
        network.head.weight.data[alert, :, 0, 0],
    )
    change = torch.zeros_like(weight, requires_grad=True)
    optimiser = torch.optim.LBFGS([change], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = network.pooled(maps + torch.einsum("nchw,c->nhw", features, change))
        # A fight has lulls, so one that scores low at some moment counts for less.
        missed = _MISS_WEIGHT * (_SURE_LOGIT - logits)
        wrong = functional.relu(torch.where(fights, missed, logits - _QUIET_LOGIT))
        forgotten = (directions @ change).square().sum()
        size = change.square().sum() / weight.square().sum()
        (total := wrong.mean() + _MEMORY_WEIGHT * forgotten + _RESTRAINT * size).backward()
        return total

    optimiser.step(loss)
    weight += change.detach()


@torch.no_grad()
def _seen(network: MotionNet, batches: Batches, alert: int, most: int) -> tuple[Tensor, Tensor]:
    """What the last layer is given for each example, and whether that is a fight."""
    features, fights = [], []
    with progress_bar() as bar:
        for step in bar.track(range(min(len(batches), most)), description="Looking"):
            clips, targets, _ = batches[step]
            clips = {name: clip.to(network.remembered.device) for name, clip in clips.items()}
            features.append(network.eval().features(clips).mean(1))
            fights.append(targets.argmax(1) == alert)
    return torch.cat(features), torch.cat(fights).to(network.remembered.device)
