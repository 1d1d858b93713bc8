"""The area under the ROC curve, which both the leak check and evaluation need."""

from typing import NamedTuple

import numpy as np


class GroupMeasure(NamedTuple):
    """A measure of each group that has one. Each is [groups]."""

    values: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    """The index of one of the group's rows."""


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
    each = group_aucs(labels, scores, weights, groups)
    return float(np.average(each.values, weights=each.weights)) if len(each.values) else None


def group_aucs(
    labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None
) -> GroupMeasure:
    """The AUC of each group that has both classes, weighted by its size."""
    order, ties, starts = ranked(scores, groups)
    clicked = labels[order] > 0
    weights = np.ones(len(order)) if weights is None else weights[order]
    clicks = np.add.reduceat(weights * clicked, ties)  # [ties]
    others = np.add.reduceat(weights * ~clicked, ties)
    group_clicks, group_others = np.add.reduceat(clicks, starts), np.add.reduceat(others, starts)
    beaten = np.add.reduceat(clicks * (np.cumsum(others) - others / 2), starts)
    beaten -= group_clicks * (np.cumsum(group_others) - group_others)  # those of earlier groups

    pairs = group_clicks * group_others
    mixed = pairs > 0
    sizes = group_clicks + group_others
    return GroupMeasure(beaten[mixed] / pairs[mixed], sizes[mixed], order[ties[starts[mixed]]])


def ranked(scores: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The rows' order by group and rising score, where each run of equal scores starts in that
    order, and which of those runs start a group."""
    order = np.argsort(scores) if groups is None else np.lexsort((scores, groups))
    scores, opens_group = scores[order], np.arange(len(order)) == 0
    if groups is not None:
        opens_group[1:] = groups[order][1:] != groups[order][:-1]
    ties = np.flatnonzero(opens_group | (scores != np.roll(scores, 1)))
    return order, ties, np.flatnonzero(opens_group[ties])
