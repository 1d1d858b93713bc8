"""Finds a column that gives the label away: one that is only known after the click."""

import numpy as np

from light.job.ranking import auc
from light.job.traits import Column

LEAKING_AUC = 0.97
MIN_ROWS_OF_EACH_CLASS = 10
FOLDS = 5
BINS = 64


def leak(column: Column, labels: np.ndarray) -> str | None:
    """Says how the column alone predicts `labels`, if it does so too well to be true."""
    if min(labels.sum(), (1 - labels).sum()) < MIN_ROWS_OF_EACH_CLASS:
        return None
    codes = column.lengths if column.is_list else column.codes + 1

    # A conversion marks few of the clicks, so its AUC is modest; but it marks nothing else.
    marked = codes != np.bincount(codes[labels == 0]).argmax()
    clicks = int(labels[marked].sum())
    if clicks >= 0.99 * marked.sum() and labels.mean() ** clicks < 1e-6:
        return f"{clicks:,} of the {marked.sum():,} sampled rows in which it is set are clicks"

    if column.is_number and not column.is_list:
        edges = np.quantile(codes, np.linspace(0, 1, BINS), method="lower")
        codes = np.searchsorted(np.unique(edges), codes)
        ordered = auc(labels, column.codes) or 0.5
    else:
        ordered = 0.5
    best = max(ordered, 1 - ordered, auc(labels, _click_rates(codes, labels)) or 0.5)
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
