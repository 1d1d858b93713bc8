"""Deals an epoch's shards to the workers.

An epoch has one shard for each worker that began it, and keeps them if it is resumed with another
number. Then a worker may read several in turn, or several take turns with the batches of one.
"""

from collections.abc import Sequence
from typing import NamedTuple

Positions = list[bytes | None]
"""The reader's place in each shard: empty at its start, and None once it is finished."""


class Assignment(NamedTuple):
    """What one worker reads: of each of `shards`, every `turns`-th batch from number `turn` on."""

    shards: range
    turn: int
    turns: int

    @classmethod
    def of(cls, rank: int, workers: int, shards: int) -> "Assignment":
        own = range(rank % shards, shards, workers)
        return cls(own, rank // shards, len(range(rank % shards, workers, shards)))


def batch_size(total: int, rank: int, workers: int, shards: int) -> int:
    """For this worker. All who take turns with a shard must cut it into the same batches."""
    return batch_share(total, rank % shards, workers)


def merged(views: Sequence[Positions]) -> Positions:
    """The epoch's positions after a step, from each rank's, which are right for its own shards."""
    workers, shards = len(views), len(views[0])
    positions = []
    for shard in range(shards):
        held = [view[shard] for view in views[shard % workers :: shards]]
        # The last to take a turn is furthest on. If one found no batch, the others had the last.
        positions.append(None if None in held else held[-1])
    return positions


def batch_share(total: int, rank: int, workers: int) -> int:
    """This worker's part of the rows of a step."""
    return max(len(range(rank, total, workers)), 1)
