"""`fracas doctor`."""

import json
import platform
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from fracas.commands.options import (
    BackendOption,
    DataOption,
    JsonOption,
    ModelOption,
    settings_from,
)
from fracas.files import write_atomically


def doctor(
    config: Annotated[Path | None, Option(help="Check with this file's settings.")] = None,
    model: ModelOption = None,
    backend: BackendOption = None,
    data: DataOption = None,
    report: Annotated[Path | None, Option(help="Where to write the support report.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Check what this machine can do, and write a support report without secrets."""
    from fracas.board import Board
    from fracas.setup.doctor import Examination

    settings, board = settings_from(config, model=model, backend=backend, data=data), Board()
    findings = []
    examination = Examination(
        settings.model, settings.backend, settings.data, board, settings.verifier
    )
    for finding in examination.findings():
        findings.append(finding)
        text = f"{finding.verdict:5}{finding.link:13}{finding.detail}"
        print(json.dumps(asdict(finding)) if as_json else text, flush=True)
    # Built from a list of what may be shown: no address, login or environment variable.
    content = {
        "format": 1,
        "findings": [asdict(finding) for finding in findings],
        "system": platform.platform(),
        "python": platform.python_version(),
        "temperatures": board.temperatures(),
        "clocks_mhz": board.clocks(),
        "input_watts": board.input_watts(),
        "cameras": [camera.source.kind for camera in settings.cameras],
        "packages": sorted({f"{package.name}=={package.version}" for package in distributions()}),
    }
    report = report or settings.data / "support-report.json"
    write_atomically(report, json.dumps(content, indent=2).encode())
    if not as_json:
        print(f"The support report is {report}. It holds no addresses or passwords.")
    raise Exit(int(any(finding.verdict == "FAIL" for finding in findings)))
