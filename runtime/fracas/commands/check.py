"""`fracas check`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from fracas.commands.options import (
    BackendOption,
    ConfigOption,
    DataOption,
    JsonOption,
    ListenOption,
    ModelOption,
    SourcesArgument,
    VerifierOption,
    watching_settings,
)
from fracas.errors import FracasError
from fracas.setup.finding import Finding

if TYPE_CHECKING:
    from fracas.config.settings import Settings


def check(
    sources: SourcesArgument = None,
    config: ConfigOption = None,
    drill: Annotated[
        bool, Option("--drill", help="Send a marked test incident to every destination.")
    ] = False,
    pictures: Annotated[Path | None, Option(help="A folder for each camera's picture.")] = None,
    model: ModelOption = None,
    verifier: VerifierOption = None,
    backend: BackendOption = None,
    listen: ListenOption = None,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try a configuration, its model and its cameras. The service may be running."""
    from fracas.setup.checks import findings

    options = {
        "model": model,
        "verifier": verifier,
        "backend": backend,
        "listen": listen,
        "data": data,
    }
    settings = watching_settings(sources, config, **options)
    startup_findings = _check_startup(settings, check_server=bool(config or listen))
    failed = False
    for finding in chain(startup_findings, findings(settings, drill, pictures)):
        failed |= finding.verdict == "FAIL"
        text = f"{finding.verdict:5}{finding.link}: {finding.detail}"
        print(json.dumps(asdict(finding)) if as_json else text, flush=True)
    raise Exit(int(failed))


def _check_startup(settings: "Settings", check_server: bool) -> Iterator[Finding]:
    from fracas.config_validation import validate_model, validate_server

    try:
        model = settings.load_model()
        yield Finding("model", "ok", validate_model(model, settings))
        if model.warning:
            yield Finding("verifier", "warn", model.warning)
    except FracasError as error:
        yield Finding("model", "FAIL", str(error))
    if check_server:
        try:
            validate_server(settings)
        except FracasError as error:
            yield Finding("console", "FAIL", str(error))
