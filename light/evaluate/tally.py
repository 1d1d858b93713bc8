"""Counts the clicks and non-clicks at each score, which is all that the AUC needs."""

import numpy as np

from light.job.inference.ranking import auc

LEVELS = 1 << 19
"""The most scores that are told apart. So many put the AUC within about 1e-8 of the exact one."""
CURVE_POINTS = 20


class Tally:
    """Exact up to `LEVELS` different scores. Beyond that, all scores lose their last bits."""

    def __init__(self) -> None:
        self._levels, self._lost_bits = np.zeros(0, np.int32), 0
        self._weights = np.zeros((2, 0))  # of the non-clicks and of the clicks

    def add(self, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> None:
        order = np.argsort(new := self._level_of(scores))
        levels = np.concatenate([self._levels, new[order]])
        both = np.stack([weights * (1 - labels), weights * labels])
        both = np.concatenate([self._weights, both[:, order]], axis=1)
        order = np.argsort(levels, kind="stable")  # which merges two sorted runs
        levels = levels[order]
        while len(starts := np.flatnonzero(np.diff(levels, prepend=-1))) > LEVELS:
            levels >>= 1
            self._lost_bits += 1
        self._levels = levels[starts]
        self._weights = np.stack([np.add.reduceat(each[order], starts) for each in both])

    def auc(self) -> float | None:
        labels = np.repeat([False, True], len(self._levels))
        return auc(labels, np.tile(self._levels, 2), self._weights.ravel())

    def placements(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """For each row that was added, the share of the other class that it is ranked right with.

        Their mean over either class is the AUC.
        """
        below = np.cumsum(self._weights, axis=1) - self._weights / 2
        below /= self._weights.sum(axis=1, keepdims=True)
        at = np.searchsorted(self._levels, self._level_of(scores))
        return np.where(labels > 0, below[0, at], 1 - below[1, at])

    def curve(self) -> list[dict[str, float]]:
        """The mean score and the click rate in ranges of scores that hold about equal shares."""
        weights = self._weights.sum(axis=0)
        if not (total := weights.sum()):
            return []
        middle = (1 << self._lost_bits) >> 1
        scores = ((self._levels << self._lost_bits) + middle).view(np.float32)
        points = ((np.cumsum(weights) - weights / 2) / total * CURVE_POINTS).astype(int)
        sums = (np.bincount(points, each) for each in (weights, weights * scores, self._weights[1]))
        return [
            {"score": float(s / w), "click_rate": float(c / w), "share": float(w / total)}
            for w, s, c in zip(*sums, strict=True)
            if w
        ]

    def _level_of(self, scores: np.ndarray) -> np.ndarray:
        """The bits of floats that are not negative are in the floats' order."""
        return np.ascontiguousarray(scores, np.float32).view(np.int32) >> self._lost_bits
