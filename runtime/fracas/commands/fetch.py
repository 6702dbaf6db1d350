"""`fracas fetch`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fracas.commands.options import VerifierOption


def fetch(
    source_directory: Annotated[
        Path | None, Option("--from", help="A directory that holds them, in place of a download.")
    ] = None,
    verifier: VerifierOption = None,
) -> None:
    """Download the verifier's weights (810 MB). The same command resumes an interrupted one."""
    from fracas.inference.model import AUTO_VERIFIER, load_model_file, resolve_verifier_name
    from fracas.inference.weights import fetch_weights, place_graph

    model = load_model_file(resolve_verifier_name("default", verifier or AUTO_VERIFIER))
    weights = model.info.external_weights
    if weights is None:
        print(f"{model.info.name} holds its own weights. There is nothing to fetch.")
        return
    fetch_weights(weights, source_directory)
    place_graph(model.graph, weights)
    print(f"The verifier's weights are in {weights.path}.")
