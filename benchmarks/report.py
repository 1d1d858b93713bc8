"""Shows benchmark rows as a table, and the main ones as a plot."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from matplotlib.figure import Figure
from rich import box
from rich.table import Table
from rich.text import Text

from benchmarks.harness import Row

HEADLINES = {
    "read gzip TFRecord, coarse": ("input", "coarse, gzip"),
    "read gzip TFRecord, sequence": ("input", "sequence, gzip"),
    "read plain TFRecord, coarse": ("input", "coarse, plain"),
    "read Parquet, coarse": ("input", "coarse, Parquet"),
    "format ids as strings": ("ops", "as_string: ten-digit ids"),
    "train coarse, files to weights": ("coarse", "files to weights"),
    "attention over 1,024 steps": ("attention", "1,024 steps"),
    "train PCDF": ("pcdf", "windows of 64, 512 rows"),
}


def table(title: str, rows: Iterable[Row]) -> Table:
    result = Table("work", "contender", "rate", "ratio", "target", title=title, box=box.MARKDOWN)
    for row in rows:
        light, *baselines = row.rates
        result.add_row(Text(row.work), light, _rate(row, light))
        for name in baselines:
            ratio, target = row.ratio(name), row.targets.get(name)
            verdict = (
                "" if target is None else f"{target:.3g}x {'met' if ratio >= target else 'MISSED'}"
            )
            result.add_row("", name, _rate(row, name), f"{ratio:.2f}x", verdict)
    return result


def _rate(row: Row, contender: str) -> str:
    median = row.median(contender)
    if row.amounts:
        return f"{median:,.2f} {row.unit}"
    if row.unit == "ms":  # the rate is that of one call after another
        return f"{1000 / median:,.2f} ms ±{row.spread(contender):.0%}"
    return f"{median:,.{0 if median >= 100 else 2}f} {row.unit}/s ±{row.spread(contender):.0%}"


def plot_headlines(results: Mapping[str, Iterable[Row]], path: Path) -> None:
    """Each headline against the fastest of its baselines."""
    rows = {(suite, row.work): row for suite, each in results.items() for row in each}
    ratios, labels = [], []
    for row in (rows[key] for key in HEADLINES.values()):
        fastest = min((name for name in row.rates if not name.startswith("Light")), key=row.ratio)
        ratios.append(row.ratio(fastest))
        labels.append(f"{ratios[-1]:.1f}x {fastest}")
    figure = Figure((9, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(HEADLINES), ratios), labels, padding=4)
    axes.axvline(1, color="0.2", linewidth=1)
    axes.set(xlabel="times the speed of the fastest baseline, on one core", xmargin=0.3)
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)
