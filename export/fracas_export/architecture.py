"""Everything about a network except its weights."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fracas.inference.inputs import CROP, FlowMethod, InputName
from fracas.video.picture import Size

FIGHT, CALM = "fight", "nonfight"


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    network: Literal["mdcn", "spike", "motion", "verifier"]
    inputs: tuple[InputName, ...]
    size: Size
    window: int = Field(ge=2, le=512)
    """Steps that one score is averaged over."""
    flow: FlowMethod | None = None
    rate: float = 10.0
    classes: tuple[str, ...] = (FIGHT, CALM)
    skip: bool = True
    """MDCN's skip connections."""
    leak: float = 1.0
    """The share of its potential that a spiking neuron keeps each step; 1 as published."""


ARCHITECTURES = {
    "motion": Architecture(network="motion", inputs=("change",), size=(320, 192), window=10),
    "verifier": Architecture(network="verifier", inputs=(CROP,), size=(96, 96), window=16),
    "mdcn": Architecture(
        network="mdcn", inputs=("rgb", "flow"), size=(224, 224), window=32, flow="dis"
    ),
    "mdcn-rgb": Architecture(network="mdcn", inputs=("rgb",), size=(224, 224), window=32),
    "mdcn-flow": Architecture(
        network="mdcn", inputs=("flow",), size=(224, 224), window=32, flow="dis"
    ),
    "spike": Architecture(
        network="spike",
        inputs=("rgb", "flow_grey"),
        size=(320, 240),
        window=16,
        flow="dis",
        leak=0.75,
    ),
}
