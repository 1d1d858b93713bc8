"""The ways in which a run begins: afresh, from an earlier run's weights, or where it left off."""

import math
from collections.abc import Callable, Iterable, Iterator

from light.data.stores import AnyPath, File, atomic, paths
from light.errors import InputError
from light.job import Job
from light.logs import batching, seen_files
from light.logs.listing import Listing, digest, list_log
from light.logs.statistics import check_other_files, survey
from light.train.checkpoints import Checkpoints, DamagedError, read_state, restore
from light.train.display import say
from light.train.state import Plan, State, changes
from light.train.step import Step

BATCH_SIZES = (64, 2048)
STEPS_AN_EPOCH = 300
HELD_BACK = (2_000, 100_000)  # rows
SMALL_LOG = 200_000  # rows


def start(job: Job, step: Step, init_from: AnyPath | None = None) -> State:
    """Readies the step's model for a new run, whose state holds the job with its notation."""
    listing = Listing.of(*list_log(job.data))
    earlier = inherit(job, step, init_from) if init_from else None
    if earlier:
        found = survey(job.with_notation_of(earlier.job), listing.train, earlier.plan.columns)
    else:
        found = survey(job, listing.train)
        step.model.adapt(found.numbers, found.click_rate)
    job, trained = found.job, seen_files.of_files(listing.train)
    if earlier:
        listing.seen = _seen(
            listing.train, seen_files.SeenFiles(trained), seen_files.SeenFiles(earlier.ledger)
        )
        trained += earlier.ledger
    holds_back = not job.train.epochs and not job.data.valid and listing.unseen
    held_back = _held_back(job, listing.unseen, found.rows) if holds_back else 0.0
    plan = Plan(
        files=digest(listing.files),
        listing=listing,
        rows=found.rows,
        batch_size=job.train.batch_size or _batch_size(found.rows),
        held_back=held_back,
        learns_held_back=held_back > 0,
        columns=found.columns,
        mixing=found.mixing,
        forgets=init_from is None,
    )
    return State(job=job, plan=plan, ledger=trained)


def resume(job: Job, step: Step, checkpoints: Checkpoints) -> State | None:
    """Restores the newest sound checkpoint; None if the run has not written one."""
    train, valid = list_log(job.data)
    state = restore_newest(step, checkpoints, lambda state: _objections(state, job, train, valid))
    if state is None:
        return None
    state.job, listing = job.with_notation_of(state.job), state.plan.listing
    assert listing is not None
    if new := sorted({file.url for file in train + valid} - {file.url for file in listing.files}):
        others = f" and {len(new) - 1:,} more" if new[1:] else ""
        say(f"Not part of this run, which began earlier: {new[0]}{others}.")
    unchecked = state.job.model_copy(deep=True)
    unchecked.data.valid = None  # only the eval files may be new
    check_other_files(unchecked, state.plan.columns)
    return state


def _objections(state: State, job: Job, train: list[File], valid: list[File]) -> Iterator[str]:
    """Why the run cannot go on with this job, whose files are now these."""
    if objections := list(state.objections(job)):
        yield from objections
    elif state.plan.listing:
        yield from state.plan.listing.changes(train + valid)
    else:
        known = seen_files.entries(state.ledger)
        train = [file for file in train if seen_files.entry(file.url) in known]
        if digest(train + valid) == state.plan.files:
            state.plan.listing = Listing.of(train, valid)
        else:
            yield "its files were removed or rewritten, or it has further valid files"


def restore_newest(
    step: Step, checkpoints: Checkpoints, object_to: Callable[[State], Iterable[str]]
) -> State | None:
    """Passes over damaged checkpoints. Refuses one to which there are objections."""
    stored, run = checkpoints.paths(), paths.parent(checkpoints.folder)
    for path in stored:
        try:
            state = read_state(path)
            if objections := list(object_to(state)):
                raise InputError(
                    f"{run} holds a run of another job: "
                    f"{'; '.join(objections[:5])}.\nChoose a new --output. To build on this run "
                    f"there, add --init-from {run}"
                )
            restore(path, step.variables)
        except DamagedError as error:
            if path == stored[-1]:
                raise InputError(
                    f"{error} There is no earlier one. To start afresh, remove {checkpoints.folder}"
                ) from error
            say(f"{error} Going back to the one before.")
            continue
        for damaged in stored[: stored.index(path)]:  # or they would count among those kept
            atomic.rename(damaged, f"{paths.name(damaged)}.damaged")
        say(f"Resuming from step {state.steps:,}.")
        return state
    return None


def inherit(job: Job, step: Step, earlier: AnyPath) -> State:
    """Takes the weights that the earlier run exported, with their optimizer state and scaling."""
    checkpoints = Checkpoints(paths.join(earlier, "checkpoints"))
    path, state = next(checkpoints.states(), (None, None))
    if path is None or state is None:
        raise InputError(f"--init-from: {earlier} has no checkpoint. Name a run's --output folder.")
    shaping = ("features", "model", "train.optimizer")
    changed = changes(state.job.without_notation(), job.without_notation())
    if differences := [text for key, text in changed if key.startswith(shaping)]:
        raise InputError(f"--init-from: {earlier} has another model: {'; '.join(differences[:5])}.")
    restore(checkpoints.best(state) if state.epochs else path, step.variables)
    step.model.prior.assign_add(math.log(state.job.data.negative_rate / job.data.negative_rate))
    say(f"Starting from the weights of {earlier}.")
    return state


def _seen(files: list[File], own: seen_files.SeenFiles, earlier: seen_files.SeenFiles) -> list[str]:
    """Those whose content an earlier run learnt, under any name."""
    return [
        file.url
        for file in files
        for record in own.with_hash(seen_files.entry(file.url))
        if any(not same.aside for same in earlier.with_hash(record.digest))
    ]


def _batch_size(rows: int) -> int:
    """Small logs get small batches, so that an epoch still has enough steps to learn in."""
    smallest, largest = BATCH_SIZES
    return min(max(2 ** round(math.log2(rows / STEPS_AN_EPOCH)), smallest), largest)


def _held_back(job: Job, files: list[File], rows: int) -> float:
    """A twentieth of the requests; up to a tenth of a small log, and less of a large one."""
    fewest, most = HELD_BACK
    share = min(max(0.05, fewest / rows), 0.1, most / rows)
    if rows >= SMALL_LOG:
        return share
    # A log of very few requests may have none to spare.
    specs = batching.target_specs(job.data)
    batches = batching.read(job, files, specs, batch_size=rows, subset=(0.0, share))
    held = sum(len(batch[job.data.label]) for batch in batches)
    return share if 0 < held < rows / 2 else 0.0
