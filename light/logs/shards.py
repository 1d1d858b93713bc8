"""A pass over a log: how far each of its shards has been read, and which worker reads it.

A pass has one shard for each worker that began it, and keeps them if it is resumed with another
number. Then a worker may read several in turn, or several take turns with the batches of one.
"""

from collections.abc import Sequence
from typing import Annotated, Final, Literal, NamedTuple, Self

from pydantic import BaseModel, PlainSerializer, PlainValidator

from light.data import position

UNSTARTED: Final = "unstarted"
FINISHED: Final = "finished"

Shard = Annotated[
    Literal["unstarted", "finished"] | bytes,
    PlainValidator(lambda shard: position.from_dict(shard) if isinstance(shard, dict) else shard),
    PlainSerializer(lambda shard: position.to_dict(shard) if isinstance(shard, bytes) else shard),
]
"""Between its start and its end, the reader's position. JSON shows that position's fields."""


class Pass(BaseModel):
    """An epoch, the held-back rows, or one file of a log that is followed."""

    shards: list[Shard]
    rows: int = 0
    """Learnt so far, by all workers."""
    total_loss: float = 0.0
    """Summed over those rows."""

    @classmethod
    def unstarted(cls, shards: int) -> Self:
        return cls(shards=[UNSTARTED] * shards)

    @property
    def loss(self) -> float:
        return self.total_loss / self.rows

    @property
    def has_begun(self) -> bool:
        return any(shard != UNSTARTED for shard in self.shards)

    @property
    def is_finished(self) -> bool:
        return all(shard == FINISHED for shard in self.shards)

    def starts(self, indices: Sequence[int]) -> dict[int, bytes]:
        """The reader's option `start`, for each of these shards that is not finished."""
        left = {index: self.shards[index] for index in indices if self.shards[index] != FINISHED}
        return {index: shard if isinstance(shard, bytes) else b"" for index, shard in left.items()}

    def advance(self, index: int, position: bytes) -> None:
        self.shards[index] = position

    def finish(self, index: int) -> None:
        self.shards[index] = FINISHED

    def merge(self, views: Sequence[Self]) -> None:
        """Takes each shard from the workers that read it. `views` are their passes, by rank."""
        workers, count = len(views), len(self.shards)
        for index in range(count):
            held = [view.shards[index] for view in views[index % workers :: count]]
            # The last to take a turn is furthest on. If one found no batch, the shard has ended.
            self.shards[index] = FINISHED if FINISHED in held else held[-1]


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


def batch_share(total: int, rank: int, workers: int) -> int:
    """This worker's part of the rows of a step."""
    return max(len(range(rank, total, workers)), 1)
