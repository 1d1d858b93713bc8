"""Divides files among shards."""

import os
from bisect import bisect_left
from collections.abc import Collection, Sequence
from itertools import accumulate

from light._native import core
from light.data.formats.table_file import folder_columns

SCALE = 2**64
"""A share of a file is a range of the numbers below this."""

_SLACK = 50  # a cut moves by up to 1/50 of a shard, if then no file has to be split


def shard(splits: Sequence[core.Split], index: int, count: int) -> list[core.Split]:
    """Lays the splits end to end and cuts that line into `count` nearly equal shards.

    So a shard has whole splits, and shares of at most two more.
    """
    widths = [split.last - split.first + 1 for split in splits]
    sizes = (split.size * width // SCALE for split, width in zip(splits, widths, strict=True))
    edges = [0, *accumulate(max(size, 1) * count for size in sizes)]
    length = edges[-1] // count

    def cut(number: int) -> int:
        exact = number * length
        after = bisect_left(edges, exact)
        edge = min(edges[max(after - 1, 0) : after + 1], key=lambda edge: abs(edge - exact))
        return edge if abs(edge - exact) * _SLACK <= length else exact

    low, high = cut(index), cut(index + 1)
    result = []
    for split, width, begin, end in zip(splits, widths, edges, edges[1:], strict=False):
        first, stop = (
            (min(max(at, begin), end) - begin) * width // (end - begin) for at in (low, high)
        )
        if first < stop:
            result.append(split.share(split.first + first, split.first + stop - 1))
    return result


def with_folders(split: core.Split, names: Collection[str]) -> core.Split:
    """Gives a TFRecord file those of these columns that are in its folders' names."""
    entries = [
        _field(1, _field(1, os.fsencode(name)) + _field(2, _field(1, _field(1, os.fsencode(text)))))
        for name, text in folder_columns(split.url).items()
        if name in names and text is not None
    ]
    if entries:
        split.set_folders(_field(1, b"".join(entries)))
    return split


def _field(number: int, content: bytes) -> bytes:
    """A protobuf field, with its size as a varint of three bytes."""
    size = len(content)
    return bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + content
