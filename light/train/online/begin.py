"""The ways in which following begins: on a checkpoint, on an earlier run, or on a first file."""

import uuid
from collections.abc import Iterator

import tensorflow as tf

from light.job import Job
from light.train.checkpoints import Checkpoints, restore
from light.train.online.progress import Progress, Reading
from light.train.places import Place
from light.train.start import inherit, restore_newest, start
from light.train.state import State
from light.train.step import Step


def from_checkpoint(job: Job, step: Step, checkpoints: Checkpoints) -> State | None:
    """Resumes, or takes over from the finished ordinary run in the same folder."""
    state = restore_newest(step, checkpoints, lambda state: _objections(state, job))
    if state is None:
        return None
    if state.following is None:
        if state.best_epoch < len(state.epochs):
            restore(checkpoints.best(state), step.variables)
        state.following = Progress(usual=_usual(state, step), published_steps=state.steps)
        state.epochs, state.positions = [], [b""]
    state.job = job
    return state


def from_run(job: Job, step: Step, folder: Place) -> State:
    """Starts on the weights of an earlier run, and leaves out the files that they have seen."""
    earlier = inherit(job, step, folder)
    batch_size = job.train.batch_size or earlier.plan.batch_size
    plan = earlier.plan.model_copy(update={"run": uuid.uuid4().hex, "batch_size": batch_size})
    usual = earlier.following.usual if earlier.following else _usual(earlier, step)
    progress = Progress(usual=usual)
    return State(job=job, plan=plan, positions=[b""], ledger=earlier.ledger, following=progress)


def from_file(job: Job, step: Step, url: str) -> State:
    """Settles the batch size, the scaling of numbers and the types of ids by one sound file."""
    alone = job.model_copy(deep=True)
    alone.data.train, alone.data.valid, alone.train.epochs = [url], None, 1
    return State(job=job, plan=start(alone, step).plan, positions=[b""])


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
