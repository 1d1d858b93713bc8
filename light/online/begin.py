"""The ways in which following begins: on a checkpoint, on an earlier run, or on a first file."""

import uuid

import numpy as np
import tensorflow as tf

from light.job.file import SPLITS
from light.logs.columns import Columns
from light.logs.listing import Listing
from light.train.following import Progress, Reading
from light.train.state import Setup, State
from light.train.step import Step
from light.train.trainer import Trainer

FIT_ROWS = 100
"""Fewer say too little about the scale of a number."""
FIT_FILES = (1, 2, 3, 4, 5, 8, 11, 16, 23, 32, 45, 64, 90, 128)
"""A new model refits its scaling to these files, counted from 1: ever fewer, so that it settles."""
FITS_KEPT = 5
"""Their median is not moved by two odd files."""


def from_checkpoint(trainer: Trainer) -> State | None:
    """Resumes, or takes over from the finished ordinary run in the same folder."""
    state = trainer.resume()
    if state and state.following is None:
        trainer.restore_best_epoch(state)
        state.following = Progress(usual=_usual(state, trainer.step), published_steps=state.steps)
        state.epochs, state.setup = [], _without_files(state.setup)
    return state


def from_run(trainer: Trainer) -> State | None:
    """Starts on the weights of an earlier run, and leaves out the files that they have seen."""
    earlier = trainer.inherit()
    if earlier is None:
        return None
    job, setup = trainer.job.with_notation_of(earlier.job), _without_files(earlier.setup)
    setup.run, setup.batch_size = uuid.uuid4().hex, job.train.batch_size or setup.batch_size
    usual = earlier.following.usual if earlier.following else _usual(earlier, trainer.step)
    return State(
        job=job,
        constants=trainer.constants,
        setup=setup,
        seen_files=earlier.files_dealt_with(),
        following=Progress(usual=usual),
    )


def from_file(trainer: Trainer, url: str) -> State:
    """Takes the batch size, the scaling of numbers and the types of ids from one sound file."""
    job, alone = trainer.job, trainer.job.model_copy(deep=True)
    alone.data.train, alone.data.valid, alone.train.epochs = [url], None, 1
    alone.data.eval = None  # a fault in those files is not this one's
    state = trainer.new_state(alone)
    settled = state.job.model_copy(update={"train": job.train}, deep=True)
    settled.data = settled.data.model_copy(update={s: getattr(job.data, s) for s in SPLITS})
    return State(job=settled, constants=state.constants, setup=_without_files(state.setup))


def wants_fit(progress: Progress, rows: int) -> bool:
    """Counts a file that a new model is about to learn, and tells whether to `refit` to it."""
    if progress.fit_files is None or rows < FIT_ROWS:
        return False
    progress.fit_files += 1
    return progress.fit_files in FIT_FILES


def refit(trainer: Trainer, url: str) -> None:
    """Revises what `from_file` settled with another file, since the first may be untypical.

    Numbers are scaled by the median of the last files' fits.
    """
    state, step = trainer.state, trainer.step
    assert state.following
    scaling = [
        weight for scaler in step.model.encoder.scalers.values() for weight in scaler.weights
    ]
    kept = [(weight, weight.numpy()) for weight in (*scaling, step.model.prior)]
    try:
        setup = from_file(trainer, url).setup
        fit = [value for weight in scaling for value in weight.numpy().tolist()]
    finally:
        for weight, value in kept:
            weight.assign(value)
    fits = state.following.fits = [*state.following.fits, fit][-FITS_KEPT:]
    if len(fits) % 2:  # an even count would average two fits, which may suit neither
        medians = iter(np.median(fits, axis=0))
        for weight in scaling:
            weight.assign(np.fromiter(medians, np.float32, weight.shape[0]))
    before, now = state.setup.columns, setup.columns
    state.setup.batch_size = max(state.setup.batch_size, setup.batch_size)
    state.setup.columns = Columns(
        text=[n for n in state.job.features if n in before.text or n in now.not_integers],
        not_integers=[n for n in state.job.features if n in before.not_integers + now.not_integers],
        complete=[name for name in before.complete if name in now.complete],
    )


def _without_files(setup: Setup) -> Setup:
    return setup.model_copy(update={"listing": Listing.empty(), "format_1_digest": None})


def _usual(state: State, step: Step) -> list[Reading]:
    """What an ordinary run knew of how sound rows score."""
    best = state.epochs[state.best_epoch - 1] if state.epochs else None
    unseen = (best.eval or best.valid) if best else None
    click_rate = float(tf.sigmoid(step.model.prior))
    rows, auc = (unseen.rows, unseen.auc) if unseen else (state.setup.rows, None)
    return [Reading(rows, click_rate, auc)]
