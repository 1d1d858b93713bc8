"""Keeps a sample of rows that come by, without knowing how many will."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from light.data.formats import arrow_types
from light.data.formats.raw import Piece

GOLDEN = (math.sqrt(5) - 1) / 2
"""Its multiples, modulo 1, are spread evenly however many of them are taken."""
_RUN = 64  # adjacent rows, which show what the rows of a request share
_LEAST_RUNS = 100

_FACTS = np.dtype([("file", int), ("row", int), ("label", float), ("fair", float), ("own", float)])
"""Of one row. The last two are its ranks: among all rows, and within its class."""


class _Part(NamedTuple):
    rows: pa.Table
    facts: np.ndarray


class Reservoir:
    """Gives each row a rank between 0 and 1, and keeps those with the lowest.

    It keeps `fair` rows whatever their label, in runs of adjacent rows that share a rank, and
    `each_class` rows of either label besides, so that a rare label is seen too.
    """

    def __init__(self, fair: int, each_class: int) -> None:
        self._fair, self._each_class = fair, each_class
        self._run = min(max(fair // _LEAST_RUNS, 1), _RUN)
        self._parts: list[_Part] = []
        self._limits = [1.0, 1.0, 1.0]  # of the ranks that can still be kept: fair, and by class
        self._seen = self._held = 0

    def offer(self, piece: Piece, labels: np.ndarray, file: int) -> None:
        index = self._seen + np.arange(piece.rows)
        self._seen += piece.rows
        fair, own = index // self._run * GOLDEN % 1, index * GOLDEN % 1
        chosen = np.flatnonzero(self._wanted(fair, own, labels))
        facts = np.empty(len(chosen), _FACTS)
        facts["file"], facts["row"], facts["label"] = file, piece.first_row + chosen, labels[chosen]
        facts["fair"], facts["own"] = fair[chosen], own[chosen]
        if self._held + len(facts) > 2 * (self._fair + 2 * self._each_class):
            self._prune(facts)
            facts = facts[self._wanted(facts["fair"], facts["own"], facts["label"])]
        if len(facts):
            self._parts.append(_Part(piece.take(facts["row"] - piece.first_row), facts))
            self._held += len(facts)

    def finish(self) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        """The rows in the log's order, which of them are the fair sample, and their labels."""
        self._prune(np.empty(0, _FACTS))
        parts = sorted(self._parts, key=lambda part: part.facts[["file", "row"]][0].tolist())
        facts = np.concatenate([np.empty(0, _FACTS), *(part.facts for part in parts)])
        is_fair = np.zeros(len(facts), bool)
        is_fair[np.argsort(facts["fair"], kind="stable")[: self._fair]] = True
        table = arrow_types.join([part.rows for part in parts], [len(part.facts) for part in parts])
        return table, is_fair, facts["label"]

    def _wanted(self, fair: np.ndarray, own: np.ndarray, labels: np.ndarray) -> np.ndarray:
        wanted = fair <= self._limits[0]
        if self._each_class:
            wanted |= own <= np.where(labels == 1, self._limits[2], self._limits[1])
        return wanted

    def _prune(self, coming: np.ndarray) -> None:
        facts = np.concatenate([coming, *(part.facts for part in self._parts)])
        clicked = facts["label"] == 1
        self._limits = [
            _lowest(facts["fair"], self._fair),
            *(_lowest(facts["own"][own], self._each_class) for own in (~clicked, clicked)),
        ]
        parts, self._parts = self._parts, []
        for rows, facts in parts:
            kept = self._wanted(facts["fair"], facts["own"], facts["label"])
            if kept.any():
                rows = rows if kept.all() or not rows.num_columns else rows.filter(kept)
                self._parts.append(_Part(rows, facts[kept]))
        self._held = sum(len(part.facts) for part in self._parts)


def _lowest(ranks: np.ndarray, count: int) -> float:
    """The highest of the `count` lowest ranks."""
    return 1.0 if len(ranks) <= count or not count else np.partition(ranks, count - 1)[count - 1]
