"""Options that several commands share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fracas.errors import ConfigError
from fracas.inference.backend_name import BackendName

if TYPE_CHECKING:
    from fracas.config.settings import Settings

SOURCE = "An RTSP or HTTP address, /dev/videoN, csi://N or a video file."
SourcesArgument = Annotated[list[str] | None, Argument(help=SOURCE)]
ModelOption = Annotated[
    str | None, Option("--model", help="default, mdcn, mdcn-rgb, spike, motion or an .onnx file.")
]
VerifierOption = Annotated[
    str | None,
    Option("--verifier", help="default, none or an .onnx file. Only `default` has one unasked."),
]
BackendOption = Annotated[
    BackendName | None,
    Option("--backend", help="What runs the model; auto is the fastest present."),
]
ListenOption = Annotated[
    str | None,
    Option("--listen", metavar="HOST:PORT", help="For HTTP; 127.0.0.1:8470 if left out."),
]
DataOption = Annotated[Path | None, Option("--data", help="The folder that Fracas keeps files in.")]
ConfigOption = Annotated[Path | None, Option("--config", help="The service's configuration.")]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object a line.")]


def settings_from(config: Path | None, **options: Any) -> "Settings":
    """For commands that can do without cameras."""
    from fracas.config.loading import load_settings
    from fracas.config.settings import Settings

    settings = load_settings(config) if config else Settings.model_construct(cameras=[])
    return settings.overridden(**options)


def watching_settings(sources: list[str] | None, config: Path | None, **options: Any) -> "Settings":
    from fracas.config.loading import load_settings
    from fracas.config.settings import settings_for_sources

    if bool(sources) == bool(config):
        raise ConfigError("Give either sources, such as rtsp://host/path, or --config.")
    settings = load_settings(config) if config else settings_for_sources(sources or [])
    return settings.overridden(**options)


def require_files(videos: Sequence[Path]) -> None:
    if any(re.match("(rtsp|http)s?:", str(video), re.IGNORECASE) for video in videos):
        raise ConfigError("This command reads files. For a camera's address, use `fracas run`.")
