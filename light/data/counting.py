"""Where the readers' time goes."""

from dataclasses import astuple, dataclass
from typing import Self

from light._native import core


@dataclass(frozen=True)
class Counters:
    """Totals over all readers of this process. Subtract two to get those of a period.

    Times are in seconds, summed over threads. Readers work ahead, so all but `rows` and `wait`
    include a little that has not been handed out yet.
    """

    rows: int
    """Rows handed out."""
    fetched_bytes: int
    fetch: float
    """Wall time in requests to the disk or store."""
    inflate: float
    """Processor time to inflate and check TFRecord, or for pyarrow to unpack Parquet and CSV."""
    parse: float
    """Processor time to choose a batch's rows and decode them, apart from hashing."""
    hash: float
    wait: float
    """Wall time for which consumers waited for a batch."""

    def __sub__(self, earlier: Self) -> Self:
        return type(self)(*(a - b for a, b in zip(astuple(self), astuple(earlier), strict=True)))


def counters() -> Counters:
    rows, fetched_bytes, *nanoseconds = core.read_counters()
    return Counters(rows, fetched_bytes, *(time / 1e9 for time in nanoseconds))
