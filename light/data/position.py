"""A reader's position as a dict that people can read, and back.

The bytes are the little-endian words of `Position` in csrc/reader/position.h, in which a list
starts with its length. Stored positions rely on that layout, so it changes only with their version.
"""

import struct
from itertools import islice
from typing import Any

_HEAD = ("version", "order_id", "epoch", "window")
_CURSOR = ("file", "row", "request", "offset")


def to_dict(position: bytes) -> dict[str, Any]:
    """`streams` says where each stood when the shuffle window began, and `taken` how many requests
    it gave to the window. Of those, `used` are in batches already."""
    words = iter(struct.unpack(f"<{len(position) // 8}Q", position))
    fields: dict[str, Any] = {name: next(words) for name in _HEAD}
    fields["streams"] = [{name: next(words) for name in _CURSOR} for _ in range(next(words))]
    fields["taken"] = list(islice(words, next(words)))
    [fields["used"]] = words
    return fields


def from_dict(fields: dict[str, Any]) -> bytes:
    """What the reader's option `start` takes."""
    streams, taken = fields["streams"], fields["taken"]
    words = [*(fields[name] for name in _HEAD), len(streams)]
    words += [cursor[name] for cursor in streams for name in _CURSOR]
    words += [len(taken), *taken, fields["used"]]
    return struct.pack(f"<{len(words)}Q", *words)
