"""What a PyTorch `DataLoader` needs of a dataset. Light never imports PyTorch itself."""

import sys
from typing import Any

_MODULE = "torch.utils.data"


class IterableDataset:
    """Counts as PyTorch's class of this name, whenever PyTorch is imported."""

    def __init__(self) -> None:
        self._made_in_worker = _worker() is not None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this first, which is the last moment to register."""
        if base := getattr(sys.modules.get(_MODULE), "IterableDataset", None):
            base.register(type(self))
        return type(self)

    def worker_shard(self) -> tuple[int, int]:
        """Which of how many parts this process is to read.

        Workers share a dataset that each got a copy of. One that a worker made is all its own,
        since the code that made it may have divided the log already.
        """
        worker = _worker()
        return (0, 1) if worker is None or self._made_in_worker else (worker.id, worker.num_workers)


def _worker() -> Any:
    return getattr(sys.modules.get(_MODULE), "get_worker_info", lambda: None)()
