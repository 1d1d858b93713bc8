"""The ways in which following begins: on a checkpoint, on an earlier run, or on a first file."""

import uuid
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from light.job import Job
from light.job.file import SPLITS
from light.logs.columns import Columns
from light.train.checkpoints import Checkpoints, restore
from light.train.following import Progress, Reading
from light.train.start import inherit, restore_newest, start
from light.train.state import State
from light.train.step import Step

FIT_ROWS = 100
"""Fewer say too little about the scale of a number."""
FIT_FILES = (1, 2, 3, 4, 5, 8, 11, 16, 23, 32, 45, 64, 90, 128)
"""A new model looks again at these of its first files: ever more seldom, so that it can settle."""
FITS_KEPT = 5


def from_checkpoint(job: Job, step: Step, checkpoints: Checkpoints) -> State | None:
    """Resumes, or takes over from the finished ordinary run in the same folder."""
    state = restore_newest(step, checkpoints, lambda state: _objections(state, job))
    if state is None:
        return None
    if state.following is None:
        if state.best_epoch < len(state.epochs):
            restore(checkpoints.best(state), step.variables)
        state.following = Progress(usual=_usual(state, step), published_steps=state.steps)
        state.epochs, state.positions, state.plan.listing = [], [b""], None
    state.job = job.with_notation_of(state.job)
    return state


def from_run(job: Job, step: Step, folder: str) -> State:
    """Starts on the weights of an earlier run, and leaves out the files that they have seen."""
    earlier = inherit(job, step, folder)
    job = job.with_notation_of(earlier.job)
    batch_size = job.train.batch_size or earlier.plan.batch_size
    plan = earlier.plan.model_copy(
        update={"run": uuid.uuid4().hex, "batch_size": batch_size, "listing": None}
    )
    usual = earlier.following.usual if earlier.following else _usual(earlier, step)
    progress = Progress(usual=usual)
    return State(job=job, plan=plan, positions=[b""], ledger=earlier.ledger, following=progress)


def from_file(job: Job, step: Step, url: str) -> State:
    """Takes the batch size, the scaling of numbers and the types of ids from one sound file."""
    alone = job.model_copy(deep=True)
    alone.data.train, alone.data.valid, alone.train.epochs = [url], None, 1
    alone.data.eval = None  # a fault in those files is not this one's
    state = start(alone, step)
    settled = state.job.model_copy(update={"train": job.train}, deep=True)
    settled.data = settled.data.model_copy(update={s: getattr(job.data, s) for s in SPLITS})
    return State(job=settled, plan=state.plan.model_copy(update={"listing": None}), positions=[b""])


def wants_fit(progress: Progress, rows: int) -> bool:
    """Counts a file that a new model is about to learn, and tells whether to `refit` to it."""
    if progress.fit_files is None or rows < FIT_ROWS:
        return False
    progress.fit_files += 1
    return progress.fit_files in FIT_FILES


def refit(state: State, step: Step, url: str) -> None:
    """Lets another file have its say on what `from_file` settled, as the first may be untypical.

    Numbers are scaled by the median of the last files' fits.
    """
    assert state.following
    scaling = [
        weight for scaler in step.model.encoder.scalers.values() for weight in scaler.weights
    ]
    kept = [(weight, weight.numpy()) for weight in (*scaling, step.model.prior)]
    try:
        plan = from_file(state.job, step, url).plan
        fit = [value for weight in scaling for value in weight.numpy().tolist()]
    finally:
        for weight, value in kept:
            weight.assign(value)
    fits = state.following.fits = [*state.following.fits, fit][-FITS_KEPT:]
    if len(fits) % 2:  # halfway between two unlike fits would suit neither
        medians = iter(np.median(fits, axis=0))
        for weight in scaling:
            weight.assign(np.fromiter(medians, np.float32, weight.shape[0]))
    before, now = state.plan.columns, plan.columns
    state.plan.batch_size = max(state.plan.batch_size, plan.batch_size)
    state.plan.columns = Columns(
        text=[n for n in state.job.features if n in before.text or n in now.not_integers],
        not_integers=[n for n in state.job.features if n in before.not_integers + now.not_integers],
        complete=[name for name in before.complete if name in now.complete],
    )


def _objections(state: State, job: Job) -> Iterator[str]:
    if state.following:
        yield from state.differences(job, ("data.valid",))
    elif state.positions or not state.finished:
        yield "it was started without --follow and has not finished"
    else:
        yield from state.differences(job, ("data.valid", "data.train"))


def _usual(state: State, step: Step) -> list[Reading]:
    """What an ordinary run knew of how sound rows score."""
    best = state.epochs[state.best_epoch - 1] if state.epochs else None
    unseen = (best.eval or best.valid) if best else None
    click_rate = float(tf.sigmoid(step.model.prior))
    rows, auc = (unseen.rows, unseen.auc) if unseen else (state.plan.rows, None)
    return [Reading(rows, click_rate, auc)]
