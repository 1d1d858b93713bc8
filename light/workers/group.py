"""What the workers of a run do together. All of them must make the same calls in the same order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Group:
    """A group of one, which needs no Horovod. `schema` is a type that pydantic can store."""

    rank, size = 0, 1

    @property
    def is_chief(self) -> bool:
        """Rank 0 alone reads checkpoints, writes the output and reports."""
        return self.rank == 0

    def broadcast(self, schema: Any, compute: Callable[[], T]) -> T:
        """Calls `compute` on the chief alone, and returns its result on every worker."""
        return compute()

    def all_gather(self, schema: Any, value: T) -> list[T]:
        """Each worker's value, by rank."""
        return [value]

    def concatenate(self, values: np.ndarray) -> np.ndarray:
        """Each worker's values, joined by rank along the first axis."""
        return values

    def copy_from(self, rank: int, variables: Sequence[Any]) -> None:
        """Makes these variables the same everywhere."""

    def stream_from_chief(
        self,
        snapshot: Callable[[], AbstractContextManager[Iterator[bytes]]],
        load: Callable[[Iterator[bytes]], None],
    ) -> None:
        """Has the others load the chief's snapshot, a chunk at a time. No chunk may be empty."""

        def send(chunk: bytes = b"") -> bytes:
            return self.concatenate(np.frombuffer(chunk, np.uint8)).tobytes()

        if not self.is_chief:
            return load(iter(send, b""))
        with snapshot() as chunks:
            for chunk in chunks:
                send(chunk)
        send()

    @contextmanager
    def together(self) -> Iterator[None]:
        """With several workers, an exception in here is printed and ends all their processes."""
        yield
