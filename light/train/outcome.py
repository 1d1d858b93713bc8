"""What a step tells the loop."""

from typing import NamedTuple


class Wishes(NamedTuple):
    """What a worker wants done after a step. One worker's wish is everybody's."""

    save: bool = False
    stop: bool = False


class Outcome(NamedTuple):
    """What one step did. `loss`, `rows` and `wishes` are those of all workers."""

    loss: float
    rows: int
    position: bytes | None
    """After this worker's batch, if it had one."""
    wishes: Wishes
    seconds: float
    """All of the step: input, arithmetic and communication."""
    communication_seconds: float = 0.0
    communication_bytes: float = 0.0
