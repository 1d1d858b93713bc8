"""Settles what a job leaves open: by today's defaults for a new run, else as the stored run had it.

So a release may change a default, and no stored run changes with it.
"""

from typing import Self

from pydantic import BaseModel

from light.job import Job
from light.models import Architecture
from light.models.architecture import FIXED_SIZES, MID_GROUPS
from light.train.optimizer import Rates

_NEVER_INHERITED = ("epochs", "expect")
"""To leave these out is a choice: to stop when rows stop improving, and to keep every check."""
_NETWORK_RATE, _LEAST_NETWORK_RATE = 0.3, 0.01
"""A network's features share this learning rate. A factorization machine adds up the products of
all their pairs, with no weight that could shrink them, and so the noise of all their rows."""


class Constants(BaseModel):
    """Values of `Architecture` and `Rates` that no job key sets."""

    heads: int
    slots: int
    window: int
    damping: float

    @classmethod
    def default(cls) -> Self:
        sizes = {name: getattr(Architecture, name) for name in FIXED_SIZES}
        return cls(**sizes, damping=Rates.damping)


def with_defaults(job: Job, has_network: bool = False) -> Job:
    """The job with a value for each key whose default is not in the schema."""
    job = job.model_copy(deep=True)
    if job.model.id_dropout is None:
        job.model.id_dropout = Architecture.id_dropout
    job.train.learning_rate = job.train.learning_rate or Rates.dense
    table_rate = Rates.table
    if has_network:
        shared = _NETWORK_RATE / max(len(job.columns(*MID_GROUPS)), 1)
        table_rate = round(min(max(shared, _LEAST_NETWORK_RATE), table_rate), 3)
    job.train.table_learning_rate = job.train.table_learning_rate or table_rate
    return job


def with_keys_of(job: Job, stored: Job) -> Job:
    """The job with the stored value of each key of `model` and `train` that it leaves out."""
    job = job.model_copy(deep=True)
    for own, theirs in (job.model, stored.model), (job.train, stored.train):
        stated = own.model_dump(exclude_unset=True, exclude_none=True)
        for key, value in theirs.model_dump().items():
            if key not in stated and key not in _NEVER_INHERITED:
                setattr(own, key, value)
    return job
