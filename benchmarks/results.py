"""A benchmark's results, as JSON and as tables."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich import box
from rich.table import Table

from timing import Timing

PAPERS = {
    "mdcn": "13.3 on a CPU, 62 on a Jetson Nano",
    "mdcn-rgb": "16.6 on a CPU, 80 on a Jetson Nano",
    "spike": "372.8 on 16 CPUs (Xeon E5-2620 v4)",
}


@dataclass(frozen=True)
class Case:
    name: str
    backends: Sequence[Timing]
    """Fracas, the back end that it would choose first."""
    baselines: Sequence[Timing]
    megabytes: dict[str, int]
    weights: str
    """The start of the model file's SHA-256."""
    clocks: dict[str, float]

    def summary(self) -> dict[str, Any]:
        ours, theirs = self.backends[0], _fastest(self.baselines)
        sides = (self.backends, self.baselines)
        exact = [_fastest([t for t in side if t.precision == "fp32"]) for side in sides]
        return {
            "case": self.name,
            "fps": ours.fps,
            "baseline": theirs and theirs.name,
            "baseline_fps": theirs and theirs.fps,
            "ratio": _ratio(ours, theirs),
            "ratio_fp32": _ratio(*exact),
            "backend": ours.name,
            "precision": ours.precision,
            "threads": 1,
            "weights": self.weights,
            "clocks_mhz": self.clocks,
            "latency_ms": ours.latency_ms,
            "memory_mb": self.megabytes,
            "paper_fps": PAPERS.get(self.name.split("/")[0]),
            "backends": [asdict(timing) for timing in self.backends],
            "baselines": [asdict(timing) for timing in self.baselines],
        }


def table(cases: Sequence[Case]) -> Table:
    papers = "\n".join(f"Paper's FPS for {model}: {figures}" for model, figures in PAPERS.items())
    made = Table(
        "Case",
        "Run by",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
        caption="* what Fracas chooses here. Ratio: against the fastest baseline.\n"
        "ms: between decisions. Fracas decides each frame, a baseline each window.\n" + papers,
        caption_justify="left",
    )
    for heading in ("FPS", "Ratio", "ms", "p99", "MB"):
        made.add_column(heading, justify="right")
    for case in cases:
        for index, timing in enumerate([*case.backends, *case.baselines]):
            ours = index < len(case.backends)
            ratio = _ratio(timing, _fastest(case.baselines)) if ours else None
            made.add_row(
                "" if index else case.name,
                f"fracas {timing.name} {timing.precision}{'' if index else ' *'}"
                if ours
                else timing.name,
                f"{timing.fps:.0f}",
                f"{ratio:.2f}x" if ratio else "",
                f"{timing.latency_ms:.1f}",
                f"{timing.p99_latency_ms:.1f}",
                str(case.megabytes.get(timing.name, "")),
                style="" if index else "bold",
            )
        made.add_section()
    return made


def _fastest(timings: Sequence[Timing]) -> Timing | None:
    return max(timings, key=lambda timing: timing.fps, default=None)


def _ratio(ours: Timing | None, theirs: Timing | None) -> float | None:
    return round(ours.fps / theirs.fps, 2) if ours and theirs else None
