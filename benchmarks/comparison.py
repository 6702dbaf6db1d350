"""Saving a machine's results, and setting several machines side by side."""

import math
from collections.abc import Iterator, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from rich import box
from rich.console import Console
from rich.table import Column, Table

from fracas.board import Board
from fracas.errors import ConfigError, MissingPartError
from fracas.files import write_atomically
from results import Case


class SavedCase(BaseModel):
    model_config = ConfigDict(extra="allow")

    case: str
    fps: float
    baseline_fps: float | None
    ratio: float | None
    backend: str
    precision: str
    threads: int
    weights: str
    clocks_mhz: dict[str, float]

    def figures(self) -> str:
        return f"{self.fps:.0f} ({self.ratio:.2f}x)" if self.ratio else f"{self.fps:.0f}"


class Saved(BaseModel):
    format: Literal[1]
    label: str
    machine: str
    power_mode: str | None
    version: str
    date: date
    quick: bool
    cases: list[SavedCase]

    def case(self, name: str) -> SavedCase | None:
        return next((case for case in self.cases if case.case == name), None)


def save(path: Path, cases: Sequence[Case], quick: bool) -> None:
    saved = Saved(
        format=1,
        label=path.stem,
        machine=Board().name(),
        power_mode=Board().power_mode(),
        version=version("fracas"),
        date=date.today(),
        quick=quick,
        cases=[SavedCase(**case.summary()) for case in cases],
    )
    write_atomically(path, saved.model_dump_json(indent=2).encode() + b"\n")


def load(path: Path) -> Saved:
    try:
        return Saved.model_validate_json(path.read_bytes()).model_copy(update={"label": path.stem})
    except ValidationError as error:
        raise ConfigError(f"{path} was not written by this release's fps.py --save.") from error


def mismatches(runs: Sequence[Saved]) -> Iterator[str]:
    """Differences other than the machine that could explain a difference in speed."""
    conditions: dict[str, list[object]] = {
        "Fracas version": [run.version for run in runs],
        "--quick": [run.quick for run in runs],
        "power mode": [run.power_mode for run in runs],
    }
    same_machine = len({run.machine for run in runs}) == 1
    for field in ("weights", "precision", "threads", *["clocks_mhz"] * same_machine):
        for name in _case_names(runs):
            values: list[object] = [
                (case := run.case(name)) and getattr(case, field) for run in runs
            ]
            conditions[f"{field} for {name.split('/')[0]}"] = values
    for condition, values in conditions.items():
        known = [
            (run.label, str(value))
            for run, value in zip(runs, values, strict=True)
            if value is not None
        ]
        if len({value for _, value in known}) > 1:
            yield f"Mismatch in {condition}: " + ", ".join(
                f"{label} {value}" for label, value in known
            )


def show(runs: Sequence[Saved], chart: Path) -> None:
    columns = [Column(f"{run.label}\nFPS (ratio)", justify="right") for run in runs]
    table = Table("Case", *columns, box=box.SIMPLE_HEAD)
    for name in _case_names(runs):
        cases = [run.case(name) for run in runs]
        table.add_row(name, *(f"{c.figures()} {c.precision}" if c else "" for c in cases))
    Console(markup=False, highlight=False).print(table)
    for run in runs:
        print(f"{run.label}: {run.machine}, {run.date}, power mode {run.power_mode or 'none'}")
    print(*mismatches(runs), sep="\n")
    _draw(runs, chart)
    print(f"The chart is {chart}")


def _case_names(runs: Sequence[Saved]) -> list[str]:
    return list(dict.fromkeys(case.case for run in runs for case in run.cases))


def _draw(runs: Sequence[Saved], path: Path) -> None:
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError as error:
        raise MissingPartError("The chart needs matplotlib. Run: pip install matplotlib") from error

    names, thickness = _case_names(runs), 0.8 / len(runs)
    with rc_context({"text.parse_math": False}):
        figure = Figure((8, 1.8 + 0.28 * len(names) * len(runs)), layout="constrained")
        axes = figure.subplots()
        for index, run in enumerate(runs):
            rows = [names.index(case.case) + (index + 0.5) * thickness - 0.4 for case in run.cases]
            bars = axes.barh(
                rows,
                [case.fps for case in run.cases],
                thickness,
                label=f"{run.label}: {run.machine}",
            )
            axes.bar_label(bars, [case.figures() for case in run.cases], padding=4)
            stock = [case.baseline_fps or math.nan for case in run.cases]
            axes.plot(stock, rows, "k|", markersize=12, label=None if index else "fastest baseline")
        axes.set_yticks(range(len(names)), names)
        axes.set_xlabel("Frames scored a second, on one thread")
        axes.invert_yaxis()
        axes.margins(x=0.18)
        figure.legend(loc="outside lower center")
        figure.savefig(path, dpi=110)
