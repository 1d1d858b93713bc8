"""Measures the scores in a spill, a part at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from light.evaluate.intervals import Estimate, Ratio, difference
from light.evaluate.spill import Spill
from light.evaluate.tally import Tally
from light.job.inference.ranking import GroupMeasure, group_aucs
from light.logs.metrics import group_ndcgs, log_losses

_RATIOS = ("log_loss", "calibration", "user_auc", "request_auc", "ndcg")


def record_type(models: int, sliced_columns: int) -> np.dtype:
    """Of a spill's rows. `request` counts up, and a `user` of -1 is unknown."""
    return np.dtype(
        [
            ("label", np.uint8),
            ("fold", np.uint16),
            ("weight", np.float32),
            ("request", np.int64),
            ("user", np.int64),
            ("scores", np.float32, (models,)),
            ("slices", np.int16, (sliced_columns,)),
        ]
    )


class Measures:
    """Those of one column of scores."""

    def __init__(self, spill: Spill, column: int) -> None:
        self._spill, self._column = spill, column
        self.tally, self._ratios = Tally(), {name: Ratio() for name in _RATIOS}
        self._clicks, self.has_users, self.has_requests = 0, False, False
        for part in spill.parts():
            self._add(part)
        for part in spill.grouped("user") if self.has_users else ():
            self._add_groups("user_auc", part, group_aucs(*self._columns(part), part["user"]))
        self._auc = self.tally.auc()

    def figures(self) -> dict[str, Any]:
        """The keys of `Metrics`, and those within requests. None is undefined."""
        estimates = {name: ratio.estimate() for name, ratio in self._ratios.items()}
        values = {name: each and each.value for name, each in estimates.items()}
        return {"rows": self._spill.rows, "clicks": self._clicks, "auc": self._auc, **values}

    def estimates(self) -> dict[str, Estimate | None]:
        """This takes another pass over the rows."""
        ratios = {name: ratio.estimate() for name, ratio in self._ratios.items()}
        return {"auc": self._auc_estimate(), **ratios}

    def _add(self, part: np.ndarray) -> None:
        labels, scores, weights = self._columns(part)
        self.tally.add(labels, scores, weights)
        self._clicks += int(np.count_nonzero(weights * labels))
        self.has_users |= bool((part["user"] >= 0).any())
        self._ratios["log_loss"].add(part["fold"], weights * log_losses(labels, scores), weights)
        self._ratios["calibration"].add(part["fold"], weights * scores, weights * labels)
        requests = part["request"]
        if (requests[1:] == requests[:-1]).any():
            self.has_requests = True
            self._add_groups("request_auc", part, group_aucs(labels, scores, weights, requests))
            self._add_groups("ndcg", part, group_ndcgs(labels, scores, requests))

    def _add_groups(self, name: str, part: np.ndarray, groups: GroupMeasure) -> None:
        folds = part["fold"][groups.rows]
        self._ratios[name].add(folds, groups.values * groups.weights, groups.weights)

    def _auc_estimate(self) -> Estimate | None:
        """By DeLong's method: a row pulls the AUC as it pulls the mean placement of its class."""
        if self._auc is None:
            return None
        classes = Ratio(), Ratio()
        for part in self._spill.parts():
            labels, scores, weights = self._columns(part)
            placements = self.tally.placements(labels, scores)
            for label, ratio in enumerate(classes):
                own = weights * (labels == label)
                ratio.add(part["fold"], own * placements, own)
        others, clicks = (ratio.estimate() for ratio in classes)
        assert others and clicks
        return Estimate(self._auc, others.pulls + clicks.pulls, others.has_rows | clicks.has_rows)

    def _columns(self, part: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = np.ascontiguousarray(part["scores"][:, self._column])
        return np.ascontiguousarray(part["label"]), scores, part["weight"].astype(np.float64)


def compared(measures: Sequence[Measures]) -> dict[str, Any]:
    """The figures of the first; with a second, also `other` and their `difference`."""
    figures = measures[0].figures()
    if len(measures) > 1:
        first, second = (each.estimates() for each in measures)
        figures["other"] = measures[1].figures()
        figures["difference"] = {name: difference(first[name], second[name]) for name in first}
    return figures


def of_each_model(figures: dict[str, Any]) -> list[dict[str, Any]]:
    return [figures, figures["other"]] if "other" in figures else [figures]
