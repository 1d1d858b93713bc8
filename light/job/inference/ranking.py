"""The area under the ROC curve, which both the leak check and evaluation need."""

import numpy as np


def auc(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> float | None:
    """The chance that a click outscores a non-click; a tie counts half.

    With `groups`, it is the mean over the groups that have both, weighted by their size.
    It is None when there is no such pair.
    """
    order = np.argsort(scores) if groups is None else np.lexsort((scores, groups))
    clicked, scores = labels[order] > 0, scores[order]
    weights = np.ones(len(order)) if weights is None else weights[order]
    opens_group = np.arange(len(order)) == 0
    if groups is not None:
        opens_group[1:] = groups[order][1:] != groups[order][:-1]
    ties = np.flatnonzero(opens_group | (scores != np.roll(scores, 1)))  # where equal scores start

    clicks = np.add.reduceat(weights * clicked, ties)  # [ties]
    others = np.add.reduceat(weights * ~clicked, ties)
    starts = np.flatnonzero(opens_group[ties])  # [groups]
    group_clicks, group_others = np.add.reduceat(clicks, starts), np.add.reduceat(others, starts)
    beaten = np.add.reduceat(clicks * (np.cumsum(others) - others / 2), starts)
    beaten -= group_clicks * (np.cumsum(group_others) - group_others)  # those of earlier groups

    pairs = group_clicks * group_others
    mixed = pairs > 0
    if not mixed.any():
        return None
    sizes = group_clicks + group_others
    return float(np.average(beaten[mixed] / pairs[mixed], weights=sizes[mixed]))
