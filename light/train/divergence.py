"""Notices that training has stopped making sense, and looks for the cause."""

import numpy as np

import light.data
from light.errors import InputError
from light.job import Job
from light.logs import batching
from light.train.step import Step

HUGE_WEIGHT = 1e15
"""The square of a gradient with a much larger row weight overflows float32."""


def check_weights(job: Job, step: Step, steps: int) -> None:
    """Keeps broken weights out of checkpoints: a step's loss is from before its update."""
    if not all(np.isfinite(weight).all() for weight in step.optimizer.dense.values()):
        raise diverged(job, steps)


def diverged(job: Job, steps: int) -> InputError:
    """The error for a loss that became NaN after so many steps."""
    cause = _bad_weight(job) or (
        "The likely cause is a learning rate that is too high: lower train.learning_rate and "
        "train.table_learning_rate. If you added layers, check that they give finite values."
    )
    return InputError(f"The loss became NaN at step {steps:,}, so nothing was exported.\n{cause}")


def _bad_weight(job: Job) -> str | None:
    column = job.data.weight
    if column is None:
        return None
    for file in light.data.list_files(job.data.train):
        seen = 0
        for batch in batching.read(job, [file], {column: light.data.Number()}, batch_size=65_536):
            weights = batch[column].numpy()
            if len(bad := np.flatnonzero(~((weights >= 0) & (weights < HUGE_WEIGHT)))):
                found = "missing" if np.isnan(weights[bad[0]]) else f"{weights[bad[0]]:g}"
                return (
                    f'{file.url}, row {seen + bad[0] + 1}: the weight "{column}" is {found}. '
                    "Weights must be ordinary numbers, zero or more."
                )
            seen += len(weights)
    return None
