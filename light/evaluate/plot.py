"""Draws the calibration curve."""

from pathlib import Path
from typing import Any

from light.data.stores import atomic
from light.evaluate.measures import of_each_model

FORMATS = ("png", "svg", "pdf")
_WIDE_RANGE = 30  # scores that span more than this factor crowd in a corner of linear axes


def draw_calibration(report: dict[str, Any], file: Path) -> None:
    """Each model's click rate against its score. The file's suffix is one of `FORMATS`."""
    from matplotlib.figure import Figure  # only now, since it takes half a second

    figure = Figure(figsize=(6, 6), layout="constrained")
    axes, drawn = figure.subplots(), []
    for own in of_each_model(report):
        curve = own["calibration_curve"]
        scores, rates = ([point[key] for point in curve] for key in ("score", "click_rate"))
        axes.plot(scores, rates, "o-", label=own["model"].replace("$", r"\$"))
        drawn += scores + rates
    low, high = min(drawn, default=0), max(drawn, default=1)
    axes.plot([low, high], [low, high], "--", color="grey", label="calibrated", zorder=0)
    scale = "log" if 0 < low * _WIDE_RANGE < high else "linear"
    axes.set(xlabel="mean score", ylabel="click rate", xscale=scale, yscale=scale)
    axes.legend()
    with atomic.staged(file) as path:
        figure.savefig(path, format=file.suffix[1:].lower())
