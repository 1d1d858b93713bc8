"""Means whose rows are not independent, and the confidence interval of a difference of two.

All rows of a user, or else of a request, lie in one of `FOLDS` random folds. Folds are independent,
so the spread of their pulls on a measure gives its variance, with no resampling.
"""

from typing import NamedTuple

import numpy as np

FOLDS = 4_096
"""So many fix an interval's width to about a hundredth."""
CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    pulls: np.ndarray
    """[FOLDS]: how far each fold moves the value, to the first order."""
    has_rows: np.ndarray
    """[FOLDS]"""


class Ratio:
    """One sum over another, each kept by fold."""

    def __init__(self) -> None:
        self._above, self._below = np.zeros(FOLDS), np.zeros(FOLDS)

    def add(self, folds: np.ndarray, above: np.ndarray, below: np.ndarray) -> None:
        self._above += np.bincount(folds, above, FOLDS)
        self._below += np.bincount(folds, below, FOLDS)

    def estimate(self) -> Estimate | None:
        if not (total := self._below.sum()):
            return None
        value = float(self._above.sum() / total)
        has_rows = (self._above > 0) | (self._below > 0)
        return Estimate(value, (self._above - value * self._below) / total, has_rows)


def difference(first: Estimate | None, second: Estimate | None) -> dict[str, float | None] | None:
    """The first less the second, on the same rows. One fold alone gives no interval."""
    from scipy.special import stdtrit  # only now, since one model needs none

    if first is None or second is None:
        return None
    value, folds = first.value - second.value, np.count_nonzero(first.has_rows | second.has_rows)
    if folds < 2:
        return {"value": value, "low": None, "high": None}
    error = np.linalg.norm(first.pulls - second.pulls) * np.sqrt(folds / (folds - 1))
    margin = float(stdtrit(folds - 1, (1 + CONFIDENCE) / 2) * error)
    return {"value": value, "low": value - margin, "high": value + margin}
