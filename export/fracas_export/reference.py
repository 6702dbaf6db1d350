"""What PyTorch says a stream's scores should be. Export and validation measure against this."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat

import torch
from torch import Tensor

from fracas.inference.inputs import Inputs
from fracas_export.networks.base import Clips, Network, at_full_size, stack_steps
from fracas_export.networks.spike import SpikeNet

_PIECE = 96


@torch.no_grad()
def step_logits(network: Network, steps: Iterable[Inputs]) -> Tensor:
    """A window of rows for the first frame, held still as in a fresh state, then one a step."""
    window, steps = network.architecture.window, iter(steps)
    first = next(steps)
    if not isinstance(network, SpikeNet):
        held = chain(repeat(first, network.context + 1), steps)
        logits = _in_pieces(network, network.step_logits, held, _PIECE, network.context)
        return torch.cat([logits[:1]] * (window - 1) + [logits])
    held = chain(repeat(first, network.context + window), steps)
    # Unmodified neurons are cleared after each window; leaky ones forget by themselves.
    length, overlap = (window, 0) if network.architecture.leak == 1 else (_PIECE, 2 * window)
    return _in_pieces(network, network.evidence, held, length, overlap)[network.context :]


def _in_pieces(
    network: Network,
    run: Callable[[Clips], Tensor],
    steps: Iterator[Inputs],
    length: int,
    overlap: int,
) -> Tensor:
    """Long videos go through in pieces, to keep memory flat."""
    device, logits = next(network.parameters()).device, []
    earlier: list[Inputs] = []
    while piece := list(islice(steps, length)):
        clips = at_full_size({k: v.to(device) for k, v in stack_steps(earlier + piece).items()})
        logits.append(run(clips)[0, -len(piece) :].cpu())
        earlier = (earlier + piece)[-overlap:] if overlap else []
    return torch.cat(logits)


def window_scores(network: Network, logits: Tensor, window: int, alert: int) -> Tensor:
    return network.probabilities(network.pooled(logits.unfold(0, window, 1).mean(-1)))[:, alert]


def stream_scores(network: Network, steps: Iterable[Inputs], alert: int) -> list[float]:
    """One score for each step, as the per-frame graph should give them."""
    logits = step_logits(network, steps)
    return window_scores(network, logits, network.architecture.window, alert).tolist()


@torch.no_grad()
def clip_scores(network: Network, steps: list[Inputs], alert: int) -> list[float]:
    """One score for each step, from the paper's network on the window that ends there."""
    window = network.architecture.window
    held = [steps[0]] * (window - 1) + steps
    clips = (at_full_size(stack_steps(held[end : end + window])) for end in range(len(steps)))
    return [network.probabilities(network(clip))[0, alert].item() for clip in clips]
