"""`fracas verdicts`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from fracas.commands.options import ConfigOption, DataOption
from fracas.errors import DatasetError


def verdicts(
    folder: Annotated[Path, Argument(help="Gets Fight/ and NonFight/.")],
    config: ConfigOption = None,
    data: DataOption = None,
) -> None:
    """Write the incidents that guards have judged as a folder for `fracas train`."""
    from fracas.config.loading import data_folder_of
    from fracas.evidence.exports import write_training_folder
    from fracas.evidence.store import Store

    store = Store(data or data_folder_of(config))
    counts = write_training_folder(store, folder) if store.database.path.exists() else {}
    if not any(counts.values()):
        raise DatasetError(
            f"{store.database.path} has no judged incident with a clip. "
            "Judge some in the console, or check --data or --config."
        )
    print(f"{folder} has {counts['Fight']} real fights and {counts['NonFight']} false alarms.")
    options = "--init default --recipe tune --out site.safetensors"
    print(f"Next: fracas train {shlex.quote(str(folder))} {options}")
