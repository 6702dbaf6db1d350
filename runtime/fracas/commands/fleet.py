"""`fracas fleet`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fracas.commands.options import DataOption, ListenOption


def fleet(
    config: Annotated[Path, Option(help="The fleet console's own YAML file.")],
    listen: ListenOption = None,
    data: DataOption = None,
) -> None:
    """Serve one console for many boxes, which report over an MQTT broker."""
    from fracas.config.fleet import FleetSettings
    from fracas.config.loading import parse_settings, read_content
    from fracas.fleet_app import serve

    settings = parse_settings(read_content(config), config, FleetSettings)
    serve(settings.overridden(listen=listen, data=data))
