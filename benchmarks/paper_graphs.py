"""Writes the shipped weights as the papers' graphs, so that benchmarking needs no PyTorch."""

from baselines import GRAPHS
from fracas.files import write_atomically
from fracas_export.checkpoint import load_checkpoint
from fracas_export.lowering import mdcn_clip, spike_step
from fracas_export.lowering.graph import Graph
from fracas_export.networks.mdcn import Mdcn
from fracas_export.networks.spike import SpikeNet


def paper_graphs(model: str) -> dict[str, Graph]:
    checkpoint, graph, read_out = load_checkpoint(model), Graph(), Graph()
    if isinstance(checkpoint.network, Mdcn):
        mdcn_clip.lower_stateless(graph, checkpoint.network, checkpoint.alert_index)
        return {model: graph}
    assert isinstance(checkpoint.network, SpikeNet)
    spike_step.lower_as_published(graph, checkpoint.network)
    spike_step.lower_read_out(read_out, checkpoint.network, checkpoint.alert_index)
    return {model: graph, f"{model}-read-out": read_out}


if __name__ == "__main__":
    for model in ("mdcn", "mdcn-rgb", "spike"):
        for name, graph in paper_graphs(model).items():
            write_atomically(GRAPHS / f"{name}.onnx", graph.to_model().SerializeToString())
