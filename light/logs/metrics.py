"""Measures of how good click probabilities are."""

from dataclasses import dataclass

import numpy as np

from light.job.inference.ranking import auc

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
    clipped = np.clip(scores.astype(np.float64), EPSILON, 1 - EPSILON)
    losses = -np.log(np.where(labels > 0, clipped, 1 - clipped))
    clicks = weights @ labels
    return Metrics(
        rows=len(labels),
        auc=auc(labels, scores, weights),
        log_loss=float(np.average(losses, weights=weights)),
        calibration=float(weights @ scores / clicks) if clicks else None,
        user_auc=None if users is None else auc(labels, scores, weights * (users >= 0), users),
        clicks=int(np.count_nonzero(weights * labels)),
    )
