"""The table that a comparison prints."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table

COLUMNS = {
    "user AUC": ("user_auc", ".4f"),
    "log loss": ("log_loss", ".4f"),
    "calibration": ("calibration", ".3f"),
    "epochs": ("best_epoch", ".1f"),
    "examples/s": ("examples_per_second", ",.0f"),
    "CPU s": ("cpu_seconds", ".0f"),
}


def table(results: Mapping[str, Sequence[Mapping[str, Any]]]) -> Table:
    """A row for each model: the mean over its seeds, and for AUC their standard deviation."""
    shown = Table("model", "AUC", *COLUMNS, box=box.MARKDOWN)
    for name, trials in results.items():
        aucs = [trial["auc"] for trial in trials if trial["auc"] is not None]
        spread = f" ± {statistics.stdev(aucs):.4f}" if len(aucs) > 1 else ""
        cells = [_mean([trial[key] for trial in trials], form) for key, form in COLUMNS.values()]
        shown.add_row(name, _mean(aucs, ".4f") + spread, *cells)
    return shown


def _mean(values: Sequence[float | None], form: str) -> str:
    known = [value for value in values if value is not None]
    return format(statistics.mean(known), form) if known else "-"
