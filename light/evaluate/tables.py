"""The tables that an evaluation prints."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich import box
from rich.table import Table

from light.evaluate.intervals import CONFIDENCE
from light.evaluate.measures import of_each_model

TITLES = {
    "auc": "AUC",
    "log_loss": "log loss",
    "calibration": "calibration",
    "user_auc": "user AUC",
    "request_auc": "request AUC",
    "ndcg": "NDCG",
}
SLICES_SHOWN = 50
_ALWAYS = ("auc", "log_loss", "calibration")


def tables(report: dict[str, Any]) -> Iterator[Table | str]:
    """Tables, and the lines of text between them."""
    models = dict(zip(("model", "other"), of_each_model(report), strict=False))
    keys = [key for key in TITLES if key in _ALWAYS or report[key] is not None]
    yield from (f"{name}: {own['model']}" for name, own in models.items())
    yield f"On {report['rows']:,} rows with {report['clicks']:,} clicks."
    yield _overall(report, models, keys)
    if "other" in models:
        yield f"The intervals take {report['independent']} to be independent of each other."
    for column, slices in report.get("by", {}).items():
        yield _slices(column, slices, keys)
        if len(slices) > SLICES_SHOWN:
            yield f"These are the {SLICES_SHOWN} largest of {len(slices):,}. --json has them all."
    for name, own in models.items():
        if "importance" in own:
            shown = _table(f"{name}'s feature, shuffled", "AUC lost", "log loss added")
            for feature, worth in own["importance"].items():
                shown.add_row(feature, _number(worth["auc"]), _number(worth["log_loss"]))
            yield shown


def _overall(report: Mapping[str, Any], models: Mapping[str, Any], keys: list[str]) -> Table:
    gaps = report.get("difference")
    shown = _table("", *models, *([f"model − other ({CONFIDENCE:.0%} interval)"] if gaps else []))
    for key in keys:
        cells = [_number(own[key]) for own in models.values()]
        shown.add_row(TITLES[key], *cells, *([_gap(gaps[key])] if gaps else []))
    return shown


def _slices(column: str, slices: Mapping[str, Any], keys: list[str]) -> Table:
    largest = sorted(slices, key=lambda name: -slices[name]["rows"])[:SLICES_SHOWN]
    gaps = ["auc", "log_loss"] if "difference" in slices[largest[0]] else []
    titles = [*(TITLES[key] for key in keys), *(f"{TITLES[key]}: model − other" for key in gaps)]
    shown = _table(column, "rows", "clicks", *titles)
    for name, own in slices.items():
        if name in largest:
            cells = [f"{own['rows']:,}", f"{own['clicks']:,}", *(_number(own[k]) for k in keys)]
            shown.add_row(name, *cells, *(_gap(own["difference"][key]) for key in gaps))
    return shown


def _table(first: str, *numbers: str) -> Table:
    shown = Table(first, box=box.MARKDOWN)
    for title in numbers:
        shown.add_column(title, justify="right")
    return shown


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:z.4f}"


def _gap(gap: Mapping[str, float | None] | None) -> str:
    if gap is None:
        return "-"
    interval = "" if gap["low"] is None else f" ({gap['low']:+z.4f} to {gap['high']:+z.4f})"
    return f"{gap['value']:+z.4f}{interval}"
