"""Every setting of the service, with its default and its limits."""

import re
import socket
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fracas.config.fleet import FleetBroker
from fracas.config.recorders import MAX_CHANNEL, RecorderSettings, with_recorders_address
from fracas.config.sections import (
    CONTROL_CHARACTERS,
    ConsoleSettings,
    DestinationSettings,
    EvidenceSettings,
    HeartbeatSettings,
    Name,
    Section,
    folder_of,
)
from fracas.config.shapes import Mask, Region, Rotation, to_quarter_turns
from fracas.errors import ConfigError
from fracas.incidents.calibration import Sensitivity
from fracas.incidents.schedule import Period, parse_period
from fracas.incidents.tracker import Rules
from fracas.inference.backend_name import BackendName
from fracas.inference.model import AUTO_VERIFIER, Model, load_model
from fracas.tuning.camera import Tuning
from fracas.tuning.store import KEPT_DAYS
from fracas.video.address import Address, parse_address
from fracas.video.view import WHOLE, View

MAX_CAMERAS = 128
MAX_MASKS = 64
MAX_DESTINATIONS = 32

_LEAST_VISIBLE = 0.03


def _address(value: object, info: ValidationInfo) -> Address:
    if isinstance(value, Address):
        return value
    if not isinstance(value, str):
        raise ValueError("write one address or path, in quotes if it holds unusual characters.")
    return parse_address(value, folder_of(info))


class CameraSettings(Section):
    name: Name
    source: Annotated[Address, PlainValidator(_address)]
    recorder: Name | None = None
    channel: int | None = Field(default=None, ge=1, le=MAX_CHANNEL)
    main_source: Annotated[Address, PlainValidator(_address)] | None = None
    username: str | None = None
    password: SecretStr | None = None
    threshold: float | None = Field(default=None, gt=0, lt=1)
    sensitivity: Annotated[Sensitivity, BeforeValidator(lambda word: str(word).lower())] = "normal"
    rotate: Rotation = 0
    region: Region = WHOLE
    masks: tuple[Mask, ...] = Field(default=(), max_length=MAX_MASKS)
    trial_hours: float = Field(default=0, ge=0, le=24 * KEPT_DAYS)
    schedule: tuple[Annotated[Period, PlainValidator(parse_period)], ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _on_a_recorder(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, dict) and "recorder" in given:
            return with_recorders_address(given, (info.context or {}).get("recorders", ()))
        if isinstance(given, dict) and "channel" in given:
            raise ValueError("a `channel` needs a `recorder`.")
        return given

    @model_validator(mode="after")
    def _sees_and_decides(self) -> "CameraSettings":
        if self.threshold and self.sensitivity != "normal":
            raise ValueError("`threshold` and `sensitivity` set the same thing. Keep one.")
        if View((160, 96), False, self.region, self.masks).visible_share < _LEAST_VISIBLE:
            raise ValueError("the masks hide nearly all that this camera watches. Shrink them.")
        return self

    @model_validator(mode="after")
    def _one_login(self) -> "CameraSettings":
        if (self.username and self.source.username) or (self.password and self.source.password):
            raise ValueError("the login is both in the address and beside it. Keep one.")
        if self.address.password and not self.address.username:
            raise ValueError("there is a password but no username. Add `username`.")
        return self

    @property
    def quarter_turns(self) -> int:
        return to_quarter_turns(self.rotate)

    @property
    def address(self) -> Address:
        password = self.password.get_secret_value() if self.password else self.source.password
        return replace(
            self.source, username=self.username or self.source.username, password=password
        )

    @property
    def main_address(self) -> Address | None:
        """Without a login of its own, it borrows that of the same host's watched stream."""
        main, watched = self.main_source, self.address
        if main is None or main.username or main.label != watched.label:
            return main
        return replace(main, username=watched.username, password=watched.password)


class IncidentSettings(Section):
    release: float = Field(default=Rules.release, ge=0.5, le=1)
    calm_seconds: float = Field(default=Rules.calm_seconds, ge=0, le=600)


class Settings(ConsoleSettings):
    recorders: tuple[RecorderSettings, ...] = Field(default=(), max_length=MAX_CAMERAS)
    cameras: list[CameraSettings] = Field(max_length=MAX_CAMERAS)
    model: str = "default"
    verifier: str = AUTO_VERIFIER
    backend: BackendName = BackendName.AUTO
    box: Name = Field(default_factory=socket.gethostname)
    incidents: IncidentSettings = IncidentSettings()
    skip_still: bool = True
    blind_seconds: float = Field(default=20, ge=2, le=600)
    evidence: EvidenceSettings = EvidenceSettings()
    destinations: tuple[DestinationSettings, ...] = Field(default=(), max_length=MAX_DESTINATIONS)
    heartbeat: HeartbeatSettings | None = None
    fleet: FleetBroker | None = None

    @field_validator("recorders")
    @classmethod
    def _offer_to_cameras(cls, recorders: Sequence[Any], info: ValidationInfo) -> Sequence[Any]:
        (info.context or {})["recorders"] = recorders
        return recorders

    @field_validator("recorders", "cameras", "destinations")
    @classmethod
    def _distinct_names(cls, entries: Sequence[Any], info: ValidationInfo) -> Sequence[Any]:
        for name, uses in Counter(entry.name for entry in entries).items():
            if uses > 1:
                raise ValueError(
                    f"{uses} {info.field_name} are called {name!r}. Give each its own name."
                )
        return entries

    @field_validator("model", "verifier")
    @classmethod
    def _model_beside_file(cls, model: str, info: ValidationInfo) -> str:
        return str(folder_of(info) / Path(model).expanduser()) if Path(model).suffix else model

    def camera(self, name: str | None) -> CameraSettings:
        """The only camera needs no name."""
        named = [camera for camera in self.cameras if name in (camera.name, None)]
        if len(named) != 1:
            names = ", ".join(camera.name for camera in self.cameras)
            raise ConfigError(f"Choose one of the configuration's cameras with --camera: {names}.")
        return named[0]

    def load_model(self) -> Model:
        return load_model(self.model, self.verifier)

    def tuning(self, model: Model, camera: CameraSettings | None, name: str = "") -> Tuning:
        """`name` stands for a camera that the configuration does not list."""
        rules = Rules(model.threshold, **self.incidents.model_dump())
        if camera is None:
            return Tuning(name, model, model.view, rules)
        view = replace(model.view, region=camera.region, masks=camera.masks)
        view = replace(view, quarter_turns=camera.quarter_turns)
        return Tuning(
            camera.name,
            model,
            view,
            rules,
            camera.threshold,
            camera.sensitivity,
            camera.trial_hours,
        )


def settings_for_sources(sources: Sequence[str]) -> Settings:
    """Cameras from the command line, each named after its host, device or file."""
    if len(sources) > MAX_CAMERAS:
        raise ConfigError(
            f"One box takes at most {MAX_CAMERAS} cameras. Try `fracas scan` for files."
        )
    cameras: dict[str, CameraSettings] = {}
    for number, source in enumerate(sources, 1):
        try:
            address = parse_address(source)
        except ValueError as error:
            raise ConfigError(f"Source {number}: {error}") from None
        name = re.sub(CONTROL_CHARACTERS, "_", address.label).strip() or "camera"
        while name in cameras:
            name += f"-{number}"
        cameras[name] = CameraSettings.model_construct(name=name, source=address)
    return Settings(cameras=list(cameras.values()))
