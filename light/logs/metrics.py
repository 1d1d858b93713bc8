"""Measures of how good click probabilities are."""

from dataclasses import dataclass

import numpy as np

from light.job.inference.ranking import GroupMeasure, auc, ranked

EPSILON = 1e-7


@dataclass(frozen=True)
class Metrics:
    """`auc` is None for rows of one class, and `user_auc` when no user has both classes."""

    rows: int
    auc: float | None
    log_loss: float
    calibration: float | None
    """Predicted clicks over real ones: 1 is right."""
    user_auc: float | None
    """The mean of each user's own AUC, weighted by their rows."""
    clicks: int | None
    """The clicks whose weight is not zero. None in a checkpoint of format 1."""

    def summary(self, name: str) -> str:
        auc = "undefined (one class only)" if self.auc is None else f"{self.auc:.4f}"
        return f"{name} AUC {auc}, log loss {self.log_loss:.4f}"


def measure(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray | None = None,
    users: np.ndarray | None = None,
) -> Metrics:
    """Exact metrics of `scores`, which are probabilities. A user of -1 is unknown."""
    weights = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
    clicks = weights @ labels
    return Metrics(
        rows=len(labels),
        auc=auc(labels, scores, weights),
        log_loss=float(np.average(log_losses(labels, scores), weights=weights)),
        calibration=float(weights @ scores / clicks) if clicks else None,
        user_auc=None if users is None else auc(labels, scores, weights * (users >= 0), users),
        clicks=int(np.count_nonzero(weights * labels)),
    )


def log_losses(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    clipped = np.clip(scores.astype(np.float64), EPSILON, 1 - EPSILON)
    return -np.log(np.where(labels > 0, clipped, 1 - clipped))


def group_ndcgs(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> GroupMeasure:
    """The NDCG of each group that has a click and more than one row. Ties share their places."""
    order, ties, starts = ranked(-scores, groups)
    firsts = ties[starts]
    sizes = np.diff(firsts, append=len(order))
    discounts = 1 / np.log2(np.arange(len(order)) - np.repeat(firsts, sizes) + 2)
    clicks = np.add.reduceat(labels[order].astype(np.int64), ties)  # [ties]
    shared = np.add.reduceat(discounts, ties) / np.diff(ties, append=len(order))
    gains, clicks = np.add.reduceat(clicks * shared, starts), np.add.reduceat(clicks, starts)
    counts = (clicks > 0) & (sizes > 1)
    best = np.cumsum(1 / np.log2(np.arange(clicks.max(initial=0)) + 2))[clicks[counts] - 1]
    return GroupMeasure(gains[counts] / best, np.ones(len(best)), order[firsts[counts]])
