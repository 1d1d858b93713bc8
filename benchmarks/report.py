"""Shows benchmark rows as a table."""

from collections.abc import Iterable

from rich import box
from rich.table import Table
from rich.text import Text

from benchmarks.harness import Row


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
    if row.unit == "ms":  # the rate is that of one call after another
        return f"{1000 / median:,.2f} ms ±{row.spread(contender):.0%}"
    return f"{median:,.{0 if median >= 100 else 2}f} {row.unit}/s ±{row.spread(contender):.0%}"
