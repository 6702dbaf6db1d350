"""The report's charts, as images that can stand inside a page."""

import base64
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fracas_export.evaluation.results import ALL_SETS, Result

_FIGHT, _CALM = "#c0392b", "#2471a3"


def scores(result: Result) -> str:
    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    for fight, label, colour in ((False, "calm", _CALM), (True, "fight", _FIGHT)):
        values = [clip.score for clip in result.clips if clip.fight == fight]
        axes.hist(values, 20, range=(0, 1), label=label, color=colour, alpha=0.6)
    axes.axvline(result.threshold, color="black", linestyle="--", label="threshold")
    axes.set(xlabel="Score of each video", ylabel="Videos", xlim=(0, 1))
    axes.locator_params("y", integer=True)
    axes.legend()
    return _embedded(figure)


def trade_off(result: Result) -> str | None:
    rows = [
        (m.threshold, m.alerted.value, m.false_alarms_per_hour, m.most_false_alarms_per_hour)
        for m in [*result.curve, *([result.site[ALL_SETS]] if result.site else [])]
        if m.alerted and m.calm_hours
    ]
    if not rows:
        return None
    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    levels, alerted, rates, bounds = np.array(rows).T
    axes.plot(rates[:-1], alerted[:-1], color=_CALM, label="measured, as the threshold varies")
    axes.plot(bounds[:-1], alerted[:-1], ":", color=_CALM, label="95% upper bound")
    axes.plot(rates[-1], alerted[-1], "o", color=_FIGHT, label=f"threshold {levels[-1]:.2f}")
    axes.set(xlabel="False alarms per camera-hour", ylabel="Fights alerted", ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return _embedded(figure)


def neurons(result: Result) -> str:
    figure = Figure((12, 4.8), layout="constrained")
    for column, block in zip(figure.subplots(2, len(result.blocks)).T, result.blocks, strict=True):
        maps = {"potential": block.potentials, "spikes": block.spikes}
        for axes, (kind, values) in zip(column, maps.items(), strict=True):
            figure.colorbar(axes.imshow(values, cmap="magma"), location="bottom", shrink=0.9)
            axes.set(title=f"{block.name}: {kind}", xticks=[], yticks=[])
    return _embedded(figure)


def _embedded(figure: Figure) -> str:
    figure.savefig(content := BytesIO(), format="png", dpi=120)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
