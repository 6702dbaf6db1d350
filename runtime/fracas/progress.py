"""Progress bars and log lines, which share standard error."""

import logging
import sys

from rich.console import Console
from rich.progress import Progress


def progress_bar() -> Progress:
    """Drawn only on a terminal, so that logs and pipes stay clean."""
    console = Console(stderr=True, soft_wrap=True)
    return Progress(
        console=console,
        transient=True,
        disable=not sys.stderr.isatty(),
        # Else piped results would end up above the bar instead of in the pipe.
        redirect_stdout=sys.stdout.isatty(),
    )


class _AboveTheBar(logging.Handler):
    """Looks up standard error for each line, because a progress bar swaps it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def start_logging() -> None:
    logging.basicConfig(
        format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", handlers=[_AboveTheBar()]
    )
    for package in ("fracas", "fracas_export"):
        logging.getLogger(package).setLevel(logging.INFO)


def clock(seconds: float) -> str:
    """A place in a recording, as a player shows it."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
