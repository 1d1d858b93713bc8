"""Divides files among parts."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from light._native import core
from light.data.stores import File

SCALE = 2**64
"""A share of a file is a range of the numbers below this."""

_SLACK = 50  # a cut moves by up to 1/50 of a part, if that spares a file


def splits(files: Sequence[File], index: int, count: int) -> list[core.Split]:
    """Lays the files end to end and cuts that line into `count` nearly equal parts.

    So a part has whole files, and shares of at most two more.
    """
    edges = [0, *accumulate(max(file.size, 1) * count for file in files)]
    part = edges[-1] // count

    def cut(number: int) -> int:
        exact = number * part
        after = bisect_left(edges, exact)
        edge = min(edges[max(after - 1, 0) : after + 1], key=lambda edge: abs(edge - exact))
        return edge if abs(edge - exact) * _SLACK <= part else exact

    low, high = cut(index), cut(index + 1)
    result = []
    for file, begin, end in zip(files, edges, edges[1:], strict=False):
        first, stop = (
            (min(max(at, begin), end) - begin) * SCALE // (end - begin) for at in (low, high)
        )
        if first < stop:
            result.append(core.Split(file.url, file.size, first, stop - 1))
    return result
