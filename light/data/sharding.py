"""Divides files among shards."""

import os
from bisect import bisect_left
from collections.abc import Collection, Sequence
from itertools import accumulate

from light._native import core
from light.data.formats.table_file import folder_columns
from light.data.stores import File

SCALE = 2**64
"""A share of a file is a range of the numbers below this."""

_SLACK = 50  # a cut moves by up to 1/50 of a shard, if then no file has to be split


def splits(files: Sequence[File], index: int, count: int) -> list[core.Split]:
    """Lays the files end to end and cuts that line into `count` nearly equal shards.

    So a shard has whole files, and shares of at most two more.
    """
    edges = [0, *accumulate(max(file.size, 1) * count for file in files)]
    length = edges[-1] // count

    def cut(number: int) -> int:
        exact = number * length
        after = bisect_left(edges, exact)
        edge = min(edges[max(after - 1, 0) : after + 1], key=lambda edge: abs(edge - exact))
        return edge if abs(edge - exact) * _SLACK <= length else exact

    low, high = cut(index), cut(index + 1)
    result = []
    for file, begin, end in zip(files, edges, edges[1:], strict=False):
        first, stop = (
            (min(max(at, begin), end) - begin) * SCALE // (end - begin) for at in (low, high)
        )
        if first < stop:
            result.append(core.Split(file.url, file.size, first, stop - 1))
    return result


def add_folders(split: core.Split, names: Collection[str]) -> None:
    """Gives a TFRecord file those of these columns that are in its folders' names."""
    entries = [
        _field(1, _field(1, os.fsencode(name)) + _field(2, _field(1, _field(1, os.fsencode(text)))))
        for name, text in folder_columns(split.url).items()
        if name in names and text is not None
    ]
    if entries:
        split.set_folders(_field(1, b"".join(entries)))


def _field(number: int, content: bytes) -> bytes:
    """A protobuf field, with its size as a varint of three bytes."""
    size = len(content)
    return bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + content
