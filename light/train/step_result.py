"""What a step tells the loop."""

from typing import NamedTuple


class Signals(NamedTuple):
    """What a worker wants done after a step. If one worker wants it, all do it."""

    save: bool = False
    stop: bool = False
    full: bool = False
    """The tables are about to outgrow the memory."""


class StepResult(NamedTuple):
    """What one step did. `loss`, `rows` and `signals` are those of all workers."""

    loss: float
    rows: int
    position: bytes
    """The reader's, after this worker's batch. Empty in a step for which it had none."""
    signals: Signals
    seconds: float
    """All of the step: input, arithmetic and communication."""
    communication_seconds: float = 0.0
    communication_bytes: float = 0.0
