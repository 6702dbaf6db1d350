"""The `fracas` command."""

import sys

import typer

from fracas.commands import (
    backup,
    calibrate,
    check,
    doctor,
    fetch,
    fleet,
    learn,
    run,
    scan,
    user,
    verdicts,
)
from fracas.commands.export import export_command
from fracas.errors import FracasError
from fracas.progress import start_logging
from fracas.system.standard_streams import queue_output, separate_native_output
from fracas_export.commands import evaluate, to_onnx, train

# Typer's own tracebacks print local variables, and those hold camera passwords.
app = typer.Typer(
    help="Fracas watches cameras and says when a fight has started.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_ON_A_BOX = (
    *(run.run, scan.scan, run.demo, check.check, doctor.doctor, calibrate.calibrate),
    *(learn.learn, fetch.fetch, backup.backup, backup.restore, verdicts.verdicts, fleet.fleet),
)
_SERVICES = (run.run, run.demo, fleet.fleet)
for command in (*_ON_A_BOX, train, export_command(to_onnx), evaluate):
    app.command()(queue_output()(command) if command in _SERVICES else command)
app.add_typer(user.user, name="user")


def main() -> None:
    start_logging()
    separate_native_output()
    try:
        app(prog_name="fracas")
    except (FracasError, OSError) as error:
        sys.exit(f"fracas: {error}")
