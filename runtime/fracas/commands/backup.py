"""`fracas backup` and `fracas restore`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fracas.commands.options import ConfigOption, DataOption


def backup(
    archive: Annotated[Path, Argument(help="The ZIP file to write.")],
    config: ConfigOption = None,
    data: DataOption = None,
    evidence: Annotated[bool, Option(help="Include clips and snapshots.")] = True,
) -> None:
    """Save settings, logins, calibrations, history and evidence. The service may be running."""
    from fracas.config.loading import data_folder_of
    from fracas.setup.backup import back_up

    for path in back_up(archive, config, data or data_folder_of(config), evidence):
        print(f"Not included, as it lies outside the configuration's folder: {path}")
    print(f"Wrote {archive}. It holds passwords, so keep it as safe as the box.")


def restore(
    archive: Annotated[Path, Argument(help="A file from `fracas backup`.")],
    config: Annotated[Path | None, Option(help="Where to put its configuration.")] = None,
    data: DataOption = None,
) -> None:
    """Put a back-up in place. Stop the service first. Newer incidents and reviews are kept."""
    from fracas.setup import backup

    data, aside = backup.restore(archive, config, data)
    print(f"Restored to {data}." + (f" What was there before is in {aside}." if aside else ""))
