"""`fracas train`, `evaluate`, and the PyTorch half of `fracas export`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from fracas.commands.options import BackendOption, JsonOption, VerifierOption
from fracas.errors import ConfigError, MissingPartError
from fracas.files import cache_folder
from fracas.inference.backend_name import BackendName


class NetworkName(str, Enum):
    MOTION = "motion"
    MDCN = "mdcn"
    MDCN_RGB = "mdcn-rgb"
    MDCN_FLOW = "mdcn-flow"
    SPIKE = "spike"
    VERIFIER = "verifier"


class RecipeName(str, Enum):
    SHORT = "short"
    TUNE = "tune"
    PAPER = "paper"


class Neuron(str, Enum):
    LEAKY = "leaky"
    IF = "if"


class Flow(str, Enum):
    DIS = "dis"
    FARNEBACK = "farneback"


class Protocol(str, Enum):
    DEPLOYED = "deployed"
    PAPER = "paper"


def train(
    folders: Annotated[list[Path], Argument(help="Folders of classes, or of sets with train/.")],
    out: Annotated[Path | None, Option(help="The checkpoint to write (MODEL.safetensors).")] = None,
    model: Annotated[NetworkName, Option(help="The network to train.")] = NetworkName.MOTION,
    recipe: Annotated[
        RecipeName, Option(help="`tune` adapts --init to a site.")
    ] = RecipeName.SHORT,
    steps: Annotated[int | None, Option(min=1, help="Batches to train on.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="Passes over the clips, instead.")] = None,
    batch: Annotated[int | None, Option(min=2, help="Clips in a batch.")] = None,
    frames: Annotated[int | None, Option(min=2, max=512, help="Frames in the window.")] = None,
    skip: Annotated[bool, Option(help="MDCN's skip connections.")] = True,
    neuron: Annotated[Neuron | None, Option(help="`if` is the paper's, with no leak.")] = None,
    flow: Annotated[Flow, Option(help="The optical flow method.")] = Flow.DIS,
    init: Annotated[str | None, Option(help="Start from a shipped model or a checkpoint.")] = None,
    first_stage: Annotated[
        str, Option(help="The checkpoint that a verifier or teacher runs behind.")
    ] = "motion",
    teacher: Annotated[
        str | None, Option(help="A verifier checkpoint that finds the lulls in fight clips.")
    ] = None,
    groups: Annotated[Path | None, Option(help="CSV of path and group, for validation.")] = None,
    alert_class: Annotated[str | None, Option(help="The class to alert on (Fight).")] = None,
    favour: Annotated[list[str] | None, Option(help="A set to draw from more often.")] = None,
    drawn: Annotated[int, Option(min=0, help="Drawn scenes to add, for the demo.")] = 0,
    random_split: Annotated[
        int | None, Option(min=1, help="Pool train and test, and train on this 70% of them.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    cache: Annotated[Path | None, Option(help="Where decoded frames are kept.")] = None,
) -> None:
    """Train a network on folders of clips. The same command resumes an interrupted run."""
    with _needs_training_extra():
        from fracas_export.architecture import ARCHITECTURES
        from fracas_export.training import dataset, job, recipes

    spiking = model == NetworkName.SPIKE
    if (neuron and not spiking) or (not skip and not model.value.startswith("mdcn")):
        raise ConfigError("--neuron is for spike, and --no-skip for the mdcn models. Drop one.")
    if model == NetworkName.VERIFIER and any((frames, teacher, steps, epochs, batch, random_split)):
        raise ConfigError(
            "--model verifier takes none of --frames, --teacher, --steps, --epochs, --batch and "
            "--random-split. Drop them."
        )
    if steps and epochs:
        raise ConfigError("Give --steps or --epochs, not both.")
    if recipe == RecipeName.PAPER and model == NetworkName.VERIFIER:
        raise ConfigError("The verifier comes from no paper. Leave out --recipe.")
    if recipe == RecipeName.TUNE and not init:
        raise ConfigError("--recipe tune adapts a trained model. Add --init default.")
    architecture = ARCHITECTURES[model.value]
    unmodified = neuron == Neuron.IF or (neuron is None and recipe == RecipeName.PAPER)
    architecture = architecture.model_copy(
        update={
            "window": frames or architecture.window,
            "skip": skip,
            "flow": architecture.flow and flow.value,
            "leak": 1.0 if unmodified else architecture.leak,
        }
    )
    settings = recipes.recipe_for(architecture, recipe.value)
    settings = recipes.resize_batch(settings, batch or settings.batch)
    settings = replace(settings, favoured=tuple(favour or ()))
    if steps or epochs:
        settings = replace(settings, steps=steps or 0, epochs=epochs or 0)
    out = out or Path(f"{model.value}.safetensors")
    grouping = dataset.read_groups(groups) if groups else {}
    checkpoint = job.train(
        job.Job(
            clips=dataset.find_clips(folders, grouping, "all" if random_split else "train"),
            architecture=architecture,
            recipe=settings,
            out=out,
            cache=cache or cache_folder() / "frames",
            seed=seed,
            start_from=init,
            first_stage=first_stage,
            teacher=teacher,
            alert_class=alert_class,
            drawn_scenes=drawn,
            random_split=random_split,
            command=shlex.join(["fracas", *sys.argv[1:]]),
        )
    )
    if checkpoint is None:
        return
    for name, auc in checkpoint.training.validation.items():
        print(f"Validation ROC-AUC on {name}: {auc:.3f}")
    print(f"Wrote {out}, with threshold {checkpoint.training.threshold:.2f}.")
    print(f"Next: fracas export {shlex.quote(str(out))}")


def evaluate(
    folders: Annotated[list[Path], Argument(help="Folders of classes, or of sets with test/.")],
    model: Annotated[
        list[str] | None, Option(help="A shipped model, .onnx file or checkpoint. Repeatable.")
    ] = None,
    verifier: VerifierOption = None,
    out: Annotated[Path, Option(help="Writes OUT.json and OUT.html.")] = Path("evaluation"),
    protocol: Annotated[Protocol, Option(help="`paper` needs a checkpoint.")] = Protocol.DEPLOYED,
    fights: Annotated[Path | None, Option(help="CSV of path, start, end; for long videos.")] = None,
    validation: Annotated[
        bool, Option("--validation", help="Use the clips that training holds back.")
    ] = False,
    groups: Annotated[Path | None, Option(help="As given to `train`, for --validation.")] = None,
    threshold: Annotated[
        float | None, Option(min=0.01, max=0.99, help="Not the model's own.")
    ] = None,
    backend: BackendOption = None,
    cache: Annotated[Path | None, Option(help="Where decoded frames are kept.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure a model on labelled footage, and write a report."""
    paper = protocol == Protocol.PAPER
    if (paper and (fights or threshold or verifier)) or (fights and validation):
        raise ConfigError(
            "--protocol paper takes no --fights, --threshold or --verifier, "
            "and --fights takes no --validation."
        )
    frames, runner = cache or cache_folder() / "frames", backend or BackendName.AUTO
    with _needs_training_extra():
        from fracas_export.evaluation import job, report

        asked = job.Job(folders, frames, paper, validation, groups, fights, runner, threshold)
        asked = replace(asked, verifier=verifier or asked.verifier)
        results = [job.evaluate(name, asked) for name in model or ["default"]]
    stem = out.with_suffix("") if out.suffix in (".json", ".html") else out
    written = report.write(results, protocol.value, stem / "evaluation" if stem.is_dir() else stem)
    if as_json:
        print(report.as_json(results, protocol.value))
    else:
        print(*report.summary(results), f"Wrote {written[0]} and {written[1]}.", sep="\n")
    raise Exit(int(any(result.unreadable for result in results)))


def to_onnx(checkpoint: str, out: Path, form: Literal["frame", "clip"]) -> None:
    with _needs_training_extra():
        from fracas_export.checkpoint import load_checkpoint
        from fracas_export.exporter import export_model

    difference = export_model(load_checkpoint(checkpoint), out, form)
    print(f"Wrote {out}. Its scores are within {difference:.1e} of PyTorch's.")


@contextmanager
def _needs_training_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingPartError(
            f"This command needs {error.name}, which is not installed. "
            'In the Fracas checkout, run: pip install ".[train]"'
        ) from error
