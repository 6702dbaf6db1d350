import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from fracas.inference.inputs import CHANNELS
from fracas_export.architecture import ARCHITECTURES
from fracas_export.checkpoint import build_network
from fracas_export.networks.base import at_full_size, stack_steps
from fracas_export.networks.spike import IntegrateAndFire
from fracas_export.training.starts import motion_stems
from rigs.networks import random_steps, small_checkpoint


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("mdcn", 939_962), ("mdcn-rgb", 470_962), ("mdcn-flow", 469_002), ("spike", 178_336)],
)
def test_parameter_counts(name, parameters):
    network = build_network(ARCHITECTURES[name])
    assert sum(weights.numel() for weights in network.parameters()) == parameters


@pytest.mark.parametrize(
    ("name", "frames", "multiply_adds"),
    [("mdcn", 32, 8.16e9), ("mdcn-rgb", 32, 4.475e9), ("spike", 1, 126e6), ("spike", 200, 22.2e9)],
)
def test_operation_counts(name, frames, multiply_adds):
    architecture = ARCHITECTURES[name]
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        shape = (frames, *architecture.size[::-1])
        build_network(architecture)(
            {n: torch.zeros(1, CHANNELS[n], *shape) for n in architecture.inputs}
        )
    assert counter.get_total_flops() / 2 == pytest.approx(multiply_adds, rel=0.02)


def clips_for(network, frames):
    return at_full_size(stack_steps(random_steps(network.architecture, frames)))


def test_clip_and_stream_agree_away_from_the_clips_ends():
    network = small_checkpoint("mdcn").network
    clips = clips_for(network, 20)
    as_clip, as_stream = (network.features(clips, pad_time) for pad_time in (True, False))
    torch.testing.assert_close(as_stream, as_clip[:, 6:-6])
    assert not torch.allclose(as_stream, as_clip[:, 5:-7], atol=1e-3)


def test_spiking_clip_and_stream_agree():
    network = small_checkpoint("spike").network
    clips = clips_for(network, network.architecture.window)
    assert 0.01 < network.spikes(clips).mean() < 0.5
    torch.testing.assert_close(network.evidence(clips).mean(1), network(clips), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("leak", "currents", "spikes", "passes"),
    [
        (1.0, [0.5, 0.5, 0.5, 0.5], [0, 1, 0, 1], [1, 1, 1, 1]),
        (1.0, [0.75, 0.0, 0.0, 0.0], [0, 0, 0, 0], [0, 0, 0, 0]),
        (1.0, [5.0, 0.5, -1.0, 1.0], [1, 0, 0, 0], [1, 1, 1, 1]),
        (0.5, [0.5, 0.5, 0.5, 0.5], [0, 0, 1, 0], [1, 1, 1, 1]),
        (0.5, [5.0, 0.5, -1.0, 1.0], [1, 0, 0, 0], [0, 1, 0, 1]),
    ],
)
def test_neuron_fires_resets_and_passes_gradient(leak, currents, spikes, passes):
    currents = torch.tensor([currents], requires_grad=True)
    fired = IntegrateAndFire.apply(currents, leak)
    fired.sum().backward()
    assert fired.tolist() == [spikes]
    assert currents.grad[0].tolist() == pytest.approx([passed / 0.75 for passed in passes])


def test_motion_stems_are_saved_as_ordinary_weights():
    network = small_checkpoint("mdcn").network
    clips = clips_for(network, 14)
    with motion_stems(network, set()):
        while_training = network.step_logits(clips)
    assert network.streams["rgb"].stem.conv.weight.shape == (8, 3, 5, 7, 7)
    torch.testing.assert_close(network.step_logits(clips), while_training, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("motion_stem", [False, True])
def test_borrowed_stems_keep_their_weights(motion_stem):
    network = small_checkpoint("mdcn", motion_stem).network
    before = {name: value.clone() for name, value in network.state_dict().items()}
    with motion_stems(network, set(before)):
        pass
    torch.testing.assert_close(dict(network.state_dict()), before, atol=1e-5, rtol=1e-4)
