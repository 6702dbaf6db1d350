"""Fracas's side of the benchmark. Run as a script, it prints the memory that a scan takes."""

import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from fracas.inference.backend_name import BackendName
from fracas.inference.backends.base import Backend
from fracas.inference.inputs import Inputs
from fracas.inference.model import ModelInfo, load_model
from fracas.inference.selection import open_backend
from fracas.scan.trace import Reading
from timing import Contender


def model_only(backend: Backend, steps: Sequence[Inputs]) -> Contender:
    state = backend.new_state()

    def run() -> Iterator[int]:
        for inputs in steps:
            state.step(inputs)
            yield 1

    return Contender(backend.name, backend.precision, run)


def pipeline(backend: Backend, info: ModelInfo, video: Path) -> Contender:
    state, reading = backend.new_state(), Reading(info, info.view, skip_still=False)

    def run() -> Iterator[int]:
        # Filling the state and flushing the lag are timed, but count as no frames.
        for index, _ in enumerate(reading.scores(video, state)):
            yield int(index >= info.lag)

    return Contender(backend.name, backend.precision, run)


def peak_megabytes(model: str, backend: str, video: Path) -> int:
    """In a process of its own, since this one also holds the baselines."""
    command = [sys.executable, __file__, model, backend, str(video)]
    return int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _scan_and_measure(name: str, backend: str, video: str) -> int:
    model = load_model(name)
    with closing(open_backend(model, BackendName(backend))) as opened:
        Reading(model.info, model.info.view).trace(Path(video), opened.new_state())
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return round(int(kibibytes) * 1024 / 1e6)


if __name__ == "__main__":
    print(_scan_and_measure(*sys.argv[1:]))
