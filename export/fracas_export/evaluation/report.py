"""Writing results as JSON, as one HTML page, and as a few lines for the terminal."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from statistics import mean, stdev

from jinja2 import Environment, PackageLoader, StrictUndefined

from fracas.files import write_atomically
from fracas.progress import clock
from fracas_export.evaluation import charts
from fracas_export.evaluation.clip_measures import Estimate
from fracas_export.evaluation.comparison import compare_models
from fracas_export.evaluation.results import ALL_SETS, FORMAT, Result


def as_json(results: Sequence[Result], protocol: str) -> str:
    comparison = compare_models(results)
    return json.dumps(
        {
            "format": FORMAT,
            "version": version("fracas"),
            "protocol": protocol,
            "over_models": _over_models(results),
            "comparison": comparison and asdict(comparison),
            "results": [asdict(result) for result in results],
        }
    )


def write(results: Sequence[Result], protocol: str, stem: Path) -> list[Path]:
    pages = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    pages.filters |= {"percent": _percent, "figure": _figure, "clock": clock}
    page = pages.get_template("report.html").render(
        results=results,
        protocol=protocol,
        over_models=_over_models(results),
        comparison=compare_models(results),
        charts=charts,
    )
    files = {f"{stem}.json": as_json(results, protocol), f"{stem}.html": page}
    for name, text in files.items():
        write_atomically(Path(name), text.encode(errors="backslashreplace"))
    return [Path(name) for name in files]


def summary(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        yield f"{result.model}, at threshold {result.threshold:.2f}:"
        for name, m in result.by_set.items():
            yield (
                f"  {name}: {m.caught} of {m.caught + m.missed} with a fight and {m.false_alarms} "
                f"of {m.false_alarms + m.quiet} calm alert; accuracy {_percent(m.accuracy)}; "
                f"ROC-AUC {_figure(m.roc_auc)}"
            )
        if (site := result.site.get(ALL_SETS)) and site.calm_hours:
            yield (
                f"  {site.false_alarms} false alarms in {60 * site.calm_hours:.1f} calm minutes: "
                f"at most {site.most_false_alarms_per_hour:.1f} an hour, with 95% confidence"
            )
        for file, error in result.unreadable.items():
            yield f"  LEFT OUT {file}: {error}"
    if comparison := compare_models(results):
        yield comparison.explain()
    if accuracy := _over_models(results).get("accuracy"):
        spread = "{mean:.1%}, standard deviation {deviation:.1%}".format_map(accuracy)
        yield f"Mean accuracy of these {len(results)} models: {spread}"


def _over_models(results: Sequence[Result]) -> dict[str, dict[str, float]]:
    """A mean is meaningful only over the random splits of one paper's protocol."""
    spreads: dict[str, dict[str, float]] = {}
    if any(result.random_split is None for result in results):
        return spreads
    for name in ("accuracy", "precision", "recall", "f1", "roc_auc"):
        estimates = [getattr(result.by_set[ALL_SETS], name) for result in results]
        if len(estimates) > 1 and all(estimates):
            values = [estimate.value for estimate in estimates]
            spreads[name] = {"mean": mean(values), "deviation": stdev(values)}
    return spreads


def _percent(e: Estimate | None) -> str:
    return f"{e.value:.1%} ({100 * e.low:.0f} to {100 * e.high:.0f})" if e else "n/a"


def _figure(e: Estimate | None) -> str:
    return f"{e.value:.3f} ({e.low:.2f} to {e.high:.2f})" if e else "n/a"
