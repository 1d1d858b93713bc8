"""Everything about a run, apart from its variables, that a checkpoint holds."""

import uuid
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from light.export.describing import describe_job
from light.export.manifest import Manifest
from light.job import Job
from light.logs.columns import Columns
from light.logs.listing import Listing
from light.logs.metrics import Metrics
from light.logs.mixing import Mixing
from light.logs.shards import Positions
from light.train.following import Progress
from light.train.step_result import StepResult

MAX_EPOCHS = 20
# Keys that may differ when a run resumes, because they do not affect the steps already taken.
_FREE_KEYS = (
    "follow.",
    "data.eval",
    "data.user",
    "data.buffers",
    "data.on_corrupt",
    "train.epochs",
    "train.checkpoint_seconds",
    "train.expect",
)


class Plan(BaseModel):
    """What the first start settled, and a resumed run keeps."""

    run: str = Field(default_factory=lambda: uuid.uuid4().hex)
    files: str
    """A digest of the names and sizes of the training and validation files."""
    listing: Listing | None = None
    """Those files. A checkpoint that has only their digest gets them when it is resumed."""
    rows: int
    batch_size: int
    held_back: float
    """The share of requests that the epochs leave out, and that tells when to stop."""
    learns_held_back: bool = False
    """Whether the best epoch's weights are then trained on those requests, once."""
    columns: Columns
    mixing: Mixing | None = None
    """For a log whose order the job's own shuffle would not undo."""
    forgets: bool
    """Whether rare ids are forgotten between epochs. What an earlier run taught never is."""


class Epoch(BaseModel):
    """A finished epoch."""

    rows: int
    loss: float
    valid: Metrics | None
    eval: Metrics | None

    @property
    def merit(self) -> float:
        assert self.valid is not None
        return -self.valid.log_loss if self.valid.auc is None else self.valid.auc


class State(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    job: Job
    plan: Plan
    steps: int = 0
    examples: int = 0
    seconds: float = 0.0
    """Spent in steps and in waiting for their input."""
    communication_seconds: float = 0.0
    """The part of `seconds` in which rank 0 exchanged gradients, or waited for slower workers."""
    communication_bytes: float = 0.0
    """The gradients that rank 0 received."""
    epochs: list[Epoch] = []
    positions: Positions = []
    """The readers' places in the epoch under way; an empty list between epochs."""
    epoch_rows: int = 0
    epoch_loss: float = 0.0
    """Summed over `epoch_rows`."""
    held_back_rows: int | None = None
    """How many were learnt after the epochs; None until all have been."""
    ledger: bytes = b""
    """The files that the weights were trained on, also by earlier runs, and those set aside."""
    following: Progress | None = None

    def count(self, result: StepResult) -> None:
        """Adds a step to the totals."""
        self.steps += 1
        self.examples += result.rows
        self.seconds += result.seconds
        self.communication_seconds += result.communication_seconds
        self.communication_bytes += result.communication_bytes
        self.epoch_rows += result.rows
        self.epoch_loss += result.loss * result.rows

    @property
    def best_epoch(self) -> int:
        """The one to export, counted from 1: the best on validation rows, or else the last."""
        if not self.epochs or self.epochs[0].valid is None:
            return len(self.epochs)
        return 1 + max(range(len(self.epochs)), key=lambda index: self.epochs[index].merit)

    @property
    def finished(self) -> bool:
        owes_rows = self.plan.learns_held_back and self.held_back_rows is None
        return self.epochs_are_over and not owes_rows

    @property
    def epochs_are_over(self) -> bool:
        done = len(self.epochs)
        if self.job.train.epochs:
            return done >= self.job.train.epochs
        if done and self.epochs[0].valid is None:  # too few requests to hold any back
            return True
        return self.best_epoch < done or done >= MAX_EPOCHS

    def manifest(self) -> Manifest:
        return describe_job(self.job, self.plan.columns, self.plan.run, self.best_epoch)

    def differences(self, job: Job, free: tuple[str, ...] = ()) -> list[str]:
        """How `job` differs from the run's, apart from the keys that may change."""
        free += _FREE_KEYS
        job = job.with_notation_of(self.job)
        return [change for key, change in changes(self.job, job) if not key.startswith(free)]

    def objections(self, job: Job) -> Iterator[str]:
        """The reasons why `job` cannot go on from here."""
        if self.following:
            yield "it was trained with --follow"
            return
        yield from self.differences(job)
        before, now = self.job.train.epochs, job.train.epochs
        if not job.data.valid and (before is None) != (now is None):
            yield f"train.epochs was {_shown(before)} and is now {_shown(now)}"
        elif now is not None and now < len(self.epochs) + bool(self.positions):
            yield f"train.epochs is now {now}, but the run is past that"


def changes(before: Job, now: Job) -> Iterator[tuple[str, str]]:
    """The key of each difference, with a sentence on it."""
    old, new = _flat(before), _flat(now)
    for key in old | new:
        if old.get(key) != new.get(key):
            yield key, f"{key} was {_shown(old.get(key))} and is now {_shown(new.get(key))}"
    if before.features == now.features and list(before.features) != list(now.features):
        yield "features", "the features are in another order"


def _flat(job: Job) -> dict[str, Any]:
    sections = job.model_dump(exclude_none=True, exclude={"version"})
    for feature in sections["features"].values():
        feature.pop("optional", None)  # it only switches a check off
    return {
        f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()
    }


def _shown(value: Any) -> str:
    return "not set" if value is None else str(value)
