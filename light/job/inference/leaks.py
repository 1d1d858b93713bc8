"""Finds a column that gives the label away: one that is only known after the click."""

from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from light.errors import InputError
from light.job.inference.ranking import auc
from light.job.inference.traits import Column

LEAKING_AUC = 0.97
MIN_ROWS_OF_EACH_CLASS = 10
MIN_CLICKS_IN_HISTORY = 30
MANY_IDS = 100
FOLDS = 5
BINS = 64


def refuse_leaks(
    columns: Mapping[str, Column], likes: Mapping[str, str], labels: np.ndarray, label: str
) -> None:
    """`likes` has, for a list that holds the same kind of id as the ad, the ad's column."""
    if min(labels.sum(), (1 - labels).sum()) < MIN_ROWS_OF_EACH_CLASS:
        return
    leaks = {}
    for name, column in columns.items():
        if column.is_nested or not len(column.distinct):
            continue
        how = _leak(column, labels)
        if not how and name in likes and column.is_list and not columns[likes[name]].is_list:
            how = _holds_own_clicks(column, columns[likes[name]], labels)
        if how:
            leaks[name] = how
    if leaks:
        lines = [f'"{name}" nearly gives "{label}" away: {how}.' for name, how in leaks.items()]
        raise InputError(
            "\n".join(lines) + "\nSuch a column is usually known only after the click. Leave it "
            f"out with --ignore {' '.join(leaks)}, or train on it anyway with --expect perfect."
        )


def _holds_own_clicks(history: Column, ad: Column, labels: np.ndarray) -> str | None:
    """A history may well predict the click. But one that always holds the clicked ad came after."""
    theirs, ours = ad.comparable(history)
    entries = np.append(pc.index_in(ours, theirs).fill_null(-2), -2)[history.codes]
    owners = np.repeat(np.arange(len(labels)), history.lengths)
    matches = np.flatnonzero(entries == ad.codes[owners])
    holds = np.bincount(owners[matches], minlength=len(labels)) > 0
    clicked = (labels > 0) & (ad.codes >= 0)
    if clicked.sum() < MIN_CLICKS_IN_HISTORY or holds[clicked].mean() < 0.99:
        return None
    ends = np.cumsum(history.lengths)
    from_end, from_start = np.full((2, len(labels)), np.inf)
    np.minimum.at(from_end, owners[matches], ends[owners[matches]] - matches)
    np.minimum.at(from_start, owners[matches], matches - (ends - history.lengths)[owners[matches]])
    best = max(auc(labels, -distance) or 0.5 for distance in (from_end, from_start))
    # Among few categories, a long history holds nearly each one.
    if best < (0.9 if len(ad.distinct) > MANY_IDS else LEAKING_AUC):
        return None
    return (
        f'it holds the clicked "{ad.name}" in {holds[clicked].mean():.0%} of the clicks, and in '
        f"{holds[labels == 0].mean():.0%} of the other rows, as if it were written after them"
    )


def _leak(column: Column, labels: np.ndarray) -> str | None:
    """Says how the column alone predicts `labels`, if it does so too well to be true."""
    codes = column.lengths if column.is_list else column.codes + 1

    # A conversion marks few of the clicks, so its AUC is modest; but it marks nothing else.
    marked = codes != np.bincount(codes[labels == 0]).argmax()
    clicks = int(labels[marked].sum())
    if (
        clicks >= max(0.99 * marked.sum(), MIN_ROWS_OF_EACH_CLASS)
        and labels.mean() ** clicks < 1e-6
    ):
        return f"{clicks:,} of the {marked.sum():,} sampled rows in which it is set are clicks"

    views = [_click_rates(codes, labels)]
    if column.numbers is not None and not column.is_list:
        edges = np.quantile(codes, np.linspace(0, 1, BINS), method="lower")
        views += [codes, -codes, _click_rates(np.searchsorted(np.unique(edges), codes), labels)]
    best = max(auc(labels, view) or 0.5 for view in views)
    return f"alone it has an AUC of {best:.3f}" if best >= LEAKING_AUC else None


def _click_rates(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The click rate of each row's value in the other folds, so a rare value learns nothing."""
    rates = np.empty(len(labels))
    folds = np.random.default_rng(0).integers(FOLDS, size=len(labels))
    for fold in range(FOLDS):
        others = folds != fold
        rows = np.bincount(codes, others)
        clicks = np.bincount(codes, others * labels)
        rates[~others] = ((clicks + labels.mean()) / (rows + 1))[codes[~others]]
    return rates
