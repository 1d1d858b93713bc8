"""Everything about a run, apart from its variables, that a checkpoint holds."""

import uuid
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from light.export.describing import describe_job
from light.export.layer_records import LayerRecord
from light.export.manifest import Manifest
from light.job import Job
from light.logs.columns import Columns
from light.logs.listing import Listing
from light.logs.metrics import Metrics
from light.logs.mixing import Mixing
from light.logs.seen_files import SeenFiles
from light.logs.shards import Pass
from light.train.defaults import Constants
from light.train.following import Progress
from light.train.step_result import StepResult

MAX_EPOCHS = 20
"""For a job that gives no number, in case its metrics go on improving by a hair."""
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
# Keys of a feature that may differ too, also after --init-from: stored rows keep their meaning.
_FREE_FEATURE_KEYS = ("optional", "min_count", "max_rows")


class Setup(BaseModel):
    """What the first start settled, and a resumed run keeps."""

    run: str = Field(default_factory=lambda: uuid.uuid4().hex)
    listing: Listing
    """Empty for a run that follows its log."""
    format_1_digest: str | None = None
    """Stands in for the listing in a checkpoint of format 1, until that run is resumed."""
    rows: int
    batch_size: int
    held_back: float
    """The share of requests that the epochs leave out, and that tells when to stop."""
    learns_held_back: bool
    """Whether the best epoch's weights are then trained on those requests, once."""
    columns: Columns
    mixing: Mixing | None
    """For a log whose order the job's own shuffle would not undo."""
    decays_rare_rows: bool
    """Between epochs. Not after --init-from, where that would lose what earlier runs taught."""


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
    constants: Constants
    setup: Setup
    steps: int = 0
    examples: int = 0
    seconds: float = 0.0
    """Spent in steps and in waiting for their input."""
    communication_seconds: float = 0.0
    """The part of `seconds` in which rank 0 exchanged gradients, or waited for slower workers."""
    communication_bytes: float = 0.0
    """The gradients that rank 0 received."""
    epochs: list[Epoch] = []
    current_pass: Pass | None = None
    """The epoch, held-back rows or followed file under way; None between them."""
    held_back_rows: int | None = None
    """How many were learnt after the epochs; None until all have been."""
    seen_files: bytes = b""
    """Those that this run or earlier ones learnt or set aside, as `SeenFiles` stores them."""
    following: Progress | None = None
    layers: dict[str, LayerRecord] | None = None
    """The user's own, as they were at the last save. Earlier releases did not note them."""

    def count(self, result: StepResult) -> None:
        """Adds a step to the totals."""
        self.steps += 1
        self.examples += result.rows
        self.seconds += result.seconds
        self.communication_seconds += result.communication_seconds
        self.communication_bytes += result.communication_bytes
        assert self.current_pass
        self.current_pass.rows += result.rows
        self.current_pass.total_loss += result.loss * result.rows

    @property
    def examples_per_second(self) -> float:
        return self.examples / self.seconds

    @property
    def is_between_epochs(self) -> bool:
        """Only such a checkpoint can hold a best epoch."""
        return self.current_pass is None and self.following is None

    @property
    def best_epoch(self) -> int:
        """The one to export, counted from 1: the best on validation rows, or else the last."""
        if not self.epochs or self.epochs[0].valid is None:
            return len(self.epochs)
        return 1 + max(range(len(self.epochs)), key=lambda index: self.epochs[index].merit)

    @property
    def finished(self) -> bool:
        owes_rows = self.setup.learns_held_back and self.held_back_rows is None
        return self.epochs_are_over and not owes_rows

    @property
    def epochs_are_over(self) -> bool:
        done = len(self.epochs)
        if self.job.train.epochs:
            return done >= self.job.train.epochs
        if done and self.epochs[0].valid is None:  # too few requests to hold any back
            return True
        return self.best_epoch < done or done >= MAX_EPOCHS

    def files_dealt_with(self) -> bytes:
        """`seen_files` for a new run, to which rows that this one had yet to learn are new."""
        seen, progress = SeenFiles(self.seen_files), self.following or Progress()
        waiting = [case.piece for case in progress.doubtful]
        for piece in *progress.admitted, *progress.missing, *waiting:
            for record in seen.with_hash(bytes.fromhex(piece.digest)):
                seen.remove(record)
        return bytes(seen)

    def manifest(self) -> Manifest:
        return describe_job(self.job, self.setup.columns, self.setup.run, self.best_epoch)

    def _differences(self, job: Job, *free: str) -> list[str]:
        """How `job` differs from the run's, apart from the keys that may change."""
        free += _FREE_KEYS
        job = job.with_notation_of(self.job)
        return [change for key, change in changes(self.job, job) if not key.startswith(free)]

    def objections(self, job: Job, follows: bool) -> Iterator[str]:
        """The reasons why `job` cannot go on from here, with or without --follow."""
        if follows and self.following:
            yield from self._differences(job, "data.valid")
        elif follows and self.finished and self.is_between_epochs:
            yield from self._differences(job, "data.valid", "data.train")
        elif follows:
            yield "it was started without --follow and has not finished"
        elif self.following:
            yield "it was trained with --follow"
        else:
            yield from self._differences(job)
            yield from self._objections_to_epochs(job)

    def _objections_to_epochs(self, job: Job) -> Iterator[str]:
        before, now = self.job.train.epochs, job.train.epochs
        if not job.data.valid and (before is None) != (now is None):
            yield f"train.epochs was {_shown(before)} and is now {_shown(now)}"
        elif now is not None and now < len(self.epochs) + (self.current_pass is not None):
            yield f"train.epochs is now {now}, but the run is past that"


def changes(before: Job, now: Job) -> Iterator[tuple[str, str]]:
    """The key of each difference, with a sentence on it."""
    old, new = _flat(before), _flat(now)
    for key in old | new:
        if old.get(key) != new.get(key):
            yield key, f"{key} was {_shown(old.get(key))} and is now {_shown(new.get(key))}"
    if before.features.keys() == now.features.keys() and list(before.features) != list(
        now.features
    ):
        yield "features", "the features are in another order"


def _flat(job: Job) -> dict[str, Any]:
    sections = job.model_dump(exclude_none=True, exclude={"version"})
    for feature in sections["features"].values():
        for key in _FREE_FEATURE_KEYS:
            feature.pop(key, None)
    return {
        f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()
    }


def _shown(value: Any) -> str:
    return "not set" if value is None else str(value)
