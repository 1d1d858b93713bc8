"""Tells which files are parts of one delivery, by their paths and times.

In doubt, files count as one delivery. That can only delay a real change, whereas counting too many
deliveries could make one fault look like a lasting change.
"""

import re
from collections.abc import Sequence

from light.train.following import Origin

GAP_SECONDS = 300
"""A job's parts follow each other more closely than this."""
SPAN_SECONDS = 1800
"""A stream that never pauses makes a new delivery so often."""

_PART = re.compile(r"(?<![a-z])(part|shard|chunk|split|bucket|task|worker|host|node)s?(?![a-z])")
_PERIOD = r"(?<![a-z])(?:year|month|week|day|date|hour|dt|ds|hr|batch|delivery)"
_DATE = r"(?<![0-9a-z])20\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[t ]?[0-2]\d)?"
_STAMP = re.compile(rf"{_DATE}|{_PERIOD}[-_=]?\d+")


def label(url: str) -> str:
    """The dates and numbers in a path that number its delivery, and not its part."""
    *folders, name = url.lower().split("/")
    found = []
    for text in folders:
        splits_a_delivery = "=" in text and not re.search(rf"{_PERIOD}\w*=|{_DATE}", text)
        found += [] if splits_a_delivery else re.findall(r"\d+", _PART.split(text)[0])
    before_part, *rest = _PART.split(name)
    return " ".join(found + (re.findall(r"\d+", before_part) if rest else _STAMP.findall(name)))


def numbers(origins: Sequence[Origin]) -> list[int]:
    """For each file, a number that it shares with the other parts of its delivery."""
    found, first, last = [0] * len(origins), 0, None
    for index, origin in sorted(enumerate(origins), key=lambda pair: pair[1]):
        if (
            last is None
            or origin.label != last.label
            or origin.seconds - last.seconds >= GAP_SECONDS
            or origin.seconds - origins[first].seconds >= SPAN_SECONDS
        ):
            first = index
        found[index], last = first, origin
    return found
