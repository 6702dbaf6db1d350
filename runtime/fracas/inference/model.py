"""A model: one ONNX file that describes itself."""

import hashlib
import json
import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from fracas.errors import ModelError
from fracas.inference.inputs import CROP, FlowMethod, InputName, view_for
from fracas.inference.onnx_metadata import read_metadata
from fracas.inference.weights import ExternalWeights, place_graph
from fracas.video.picture import Size
from fracas.video.view import View

log = logging.getLogger(__name__)

FORMAT = 2
"""Format 2 added verifiers. A first stage is still written in format 1."""
MAX_BYTES = 512 * 2**20
METADATA_KEY = "fracas"
SCORE, WHERE = "score", "where"
FEATURES = "features"
STATE_PREFIX, NEXT_PREFIX = "state.", "next."

SHIPPED = Path(__file__).parent.parent / "models"
DEFAULT = "motion"
"""The shipped first stage that `default` stands for."""
DEFAULT_VERIFIER = "verifier"
AUTO_VERIFIER = "auto"
"""The shipped verifier behind the model `default`, and none behind any other."""
NO_VERIFIER = "none"
MISSING_WEIGHTS = (
    "The verifier's weights are missing, so the first stage runs alone and raises more false "
    "alarms. Run `fracas fetch`, and start again."
)


class KnownAnswer(BaseModel):
    """PyTorch's scores for a generated sequence, which every back end must reproduce."""

    strength: float
    scores: tuple[float, ...] = Field(min_length=1)
    tolerance: float
    features: tuple[float, ...] = ()
    """A verifier's features for the last step. Its scores are too near 0 to show an error."""


class ReferenceFeatures(BaseModel):
    """Features of fights that a verifier's head must keep recognising when it is refitted."""

    anchors: str = ""
    """Training fights, as written by `encode_features`."""
    validation: str = ""
    """One row for each of `fight_scores`, in the same order."""


class ModelInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = 1
    name: str
    inputs: tuple[InputName, ...]
    size: Size
    rate: float = Field(gt=0)
    flow: FlowMethod | None
    window: int
    """Steps that one score is averaged over."""
    lag: int
    """Steps by which the scores trail the picture."""
    settle: int = Field(ge=1)
    """Steps of the first frame, held still, that fill a fresh state."""
    memory: int | None = Field(default=None, ge=1, le=2048)
    """Steps after which a frame no longer counts. Without it, still scenes are not skipped."""
    bfloat16: bool
    """Its decisions survive arithmetic in bfloat16."""
    classes: tuple[str, ...]
    alert_class: str
    threshold: float = Field(gt=0, lt=1)
    fight_scores: tuple[float, ...] = ()
    """The highest score of each fight that was held back from training."""
    random_split: int | None = None
    """The number of the paper's random split that it was trained on, if any."""
    trained_on: dict[str, int]
    training_digests: tuple[str, ...] = Field(default=(), repr=False)
    """Content hashes of the clips that it was trained on."""
    reference_features: ReferenceFeatures = Field(default=ReferenceFeatures(), repr=False)
    external_weights: ExternalWeights | None = None
    command: str
    known_answer: KnownAnswer

    @property
    def is_verifier(self) -> bool:
        return CROP in self.inputs

    @property
    def view(self) -> View:
        return view_for(self.inputs, self.size)


@dataclass(frozen=True)
class Model:
    info: ModelInfo
    graph: bytes
    path: Path | None = None
    verifier: "Model | None" = None
    warning: str | None = None
    """Set if the verifier is left out for lack of its weights."""

    def locate_graph(self) -> bytes | Path:
        """Return what a back end loads. A graph with external weights must be a file."""
        weights = self.info.external_weights
        return self.graph if weights is None else place_graph(self.graph, weights)

    @property
    def stages(self) -> list["Model"]:
        return [self] if self.verifier is None else [self, self.verifier]

    @property
    def name(self) -> str:
        return "+".join(stage.info.name for stage in self.stages)

    @property
    def threshold(self) -> float:
        return (self.verifier or self).info.threshold

    @property
    def fight_scores(self) -> tuple[float, ...]:
        return (self.verifier or self).info.fight_scores

    @property
    def view(self) -> View:
        return replace(self.info.view, keeps_detail=self.verifier is not None)

    @cached_property
    def digest(self) -> str:
        """Identifies this file's content, without its verifier."""
        return hashlib.sha256(self.graph).hexdigest()[:16]


def next_name(state: str) -> str:
    """The output that becomes this state input in the following step."""
    return NEXT_PREFIX + state.removeprefix(STATE_PREFIX)


def load_model(name: str, verifier_name: str = AUTO_VERIFIER) -> Model:
    """Load a first stage, and the verifier that runs behind it."""
    return select_verifier(load_model_file(name), name, verifier_name)


def select_verifier(model: Model, model_name: str, verifier_name: str) -> Model:
    """Without its weights, a verifier that nobody named is left out, with a warning."""
    combined = attach_verifier(model, resolve_verifier_name(model_name, verifier_name))
    weights = combined.verifier.info.external_weights if combined.verifier else None
    if weights and not weights.is_present() and verifier_name == AUTO_VERIFIER:
        log.warning(MISSING_WEIGHTS)
        return replace(model, warning=MISSING_WEIGHTS)
    return combined


def resolve_verifier_name(model_name: str, verifier_name: str) -> str:
    if verifier_name == AUTO_VERIFIER:
        return DEFAULT_VERIFIER if model_name == "default" else NO_VERIFIER
    return DEFAULT_VERIFIER if verifier_name == "default" else verifier_name


def attach_verifier(model: Model, verifier: "Model | str") -> Model:
    """`verifier` is a loaded model, a shipped name, a path or NO_VERIFIER."""
    if model.info.is_verifier:
        raise ModelError(
            f"{model.info.name} is a verifier, which cannot run alone. Give it as --verifier."
        )
    if verifier == NO_VERIFIER:
        return model
    if isinstance(verifier, str):
        verifier = load_model_file(verifier)
    if not verifier.info.is_verifier:
        raise ModelError(
            f"{verifier.info.name} is not a verifier. Give --verifier default, none, or a file "
            "from `fracas train --model verifier`."
        )
    if verifier.info.rate != model.info.rate:
        raise ModelError(
            f"{model.info.name} runs at {model.info.rate:g} Hz, but the verifier needs "
            f"{verifier.info.rate:g} Hz. Use --verifier none."
        )
    return replace(model, verifier=verifier)


def load_model_file(name: str) -> Model:
    """Load one ONNX file, or a shipped one by its name."""
    path = find_shipped(name, SHIPPED, ".onnx")
    if path.stat().st_size > MAX_BYTES:
        raise ModelError(f"{path} is over {MAX_BYTES // 2**20} MiB. Is it the right file?")
    try:
        graph = path.read_bytes()
        description = json.loads(read_metadata(graph)[METADATA_KEY])
        require_format(path, description["format"], FORMAT)
        return Model(ModelInfo(**description), graph, path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"{path} is not a Fracas model, or is damaged ({error}). "
            "Give an .onnx file written by `fracas export`."
        ) from error


def find_shipped(name: str, folder: Path, suffix: str) -> Path:
    """The shipped file of that name, or else the user's own file."""
    shipped = {path.stem: path for path in folder.glob(f"*{suffix}")}
    if path := shipped.get(DEFAULT if name == "default" else name):
        return path
    if (path := Path(name).expanduser()).is_file():
        return path
    choices = ", ".join(["default", *sorted(shipped)])
    raise ModelError(f"There is no model {name!r}. Give one of {choices}, or a {suffix} file.")


def require_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise ModelError(
            f"{path} is in format {found}, from a newer release; this one reads up to {newest}. "
            "Upgrade Fracas."
        )
