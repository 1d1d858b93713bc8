"""Works out the state that a run begins with, and refuses a job that does not suit a stored run."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import tensorflow as tf

from light.data.specs import KEYS
from light.data.stores import AnyPath, File, paths
from light.errors import InputError
from light.job import Job
from light.logs import batching, seen_files
from light.logs.listing import Listing, list_log
from light.logs.seen_files import SeenFiles
from light.logs.shared_scan import SharedScan
from light.logs.statistics import Statistics, check_other_files, gather_statistics
from light.train import format_1
from light.train.checkpoints import Checkpoints
from light.train.defaults import Constants, with_defaults, with_keys_of
from light.train.state import Setup, State, changes

BATCH_SIZES = (64, 2048)
"""Smaller batches waste a step's fixed cost, and larger ones are hardly faster."""
STEPS_AN_EPOCH = 300
"""Enough for the dense weights, and their average, to move far from their start."""
HELD_BACK_ROWS = (2_000, 100_000)
"""Fewer cannot tell two epochs apart, and more only take longer to score."""
SMALL_LOG_ROWS = 200_000
"""A smaller log may have so few requests that the held-back rows must be counted."""
CATEGORY_ROWS = 10_000
"""Enough to tell a column of items from one of categories."""
_REASONS_SHOWN = 5


def settle(
    job: Job,
    checkpoints: Checkpoints | None,
    init_from: AnyPath | None,
    follows: bool,
    has_network: bool,
) -> tuple[Job, Constants]:
    """All that the model and the step are built from.

    What the job leaves open comes from the run's checkpoint, else the earlier run, else defaults.
    """
    if checkpoints and (newest := checkpoints.newest()):
        _, stored = newest
        job = with_keys_of(job, stored.job)
        _refuse(checkpoints, stored.objections(job, follows))
    elif init_from:
        _, stored = earlier_run(init_from)
        job = with_keys_of(job, stored.job)
        changed = changes(stored.job.without_notation(), job.without_notation())
        shaping = ("features", "model", "train.optimizer")
        if reasons := _joined(text for key, text in changed if key.startswith(shaping)):
            raise InputError(f"--init-from: {init_from} has another model: {reasons}.")
    else:
        return _with_category(with_defaults(job, has_network)), Constants.default()
    return job, stored.constants


def earlier_run(folder: AnyPath) -> tuple[str, State]:
    """The checkpoint whose weights the run in `folder` exported, and that run's last state."""
    if (found := Checkpoints(paths.join(folder, "checkpoints")).to_export()) is None:
        raise InputError(f"--init-from: {folder} has no checkpoint. Name a run's --output folder.")
    return found


def new_state(
    job: Job, constants: Constants, earlier: State | None, scan: SharedScan | None
) -> tuple[State, Statistics]:
    """That of a new run, whose job has the log's notation, and the statistics that it rests on."""
    listing = Listing.of(*list_log(job.data))
    if earlier:
        job = job.with_notation_of(earlier.job)
    found = gather_statistics(job, listing.train, earlier.setup.columns if earlier else None, scan)
    job, trained = found.job, seen_files.of_files(listing.train)
    if earlier:
        before = earlier.files_dealt_with()
        listing.seen = _seen(listing.train, SeenFiles(trained), SeenFiles(before))
        trained += before
    holds_back = not job.train.epochs and not job.data.valid and listing.unseen
    held_back = _held_back(job, listing.unseen, found.rows) if holds_back else 0.0
    setup = Setup(
        listing=listing,
        rows=found.rows,
        batch_size=job.train.batch_size or _batch_size(found.rows),
        held_back=held_back,
        learns_held_back=held_back > 0,
        columns=found.columns,
        mixing=found.mixing,
        decays_rare_rows=earlier is None,
    )
    return State(job=job, constants=constants, setup=setup, seen_files=trained), found


def take_up(state: State, job: Job, checkpoints: Checkpoints, follows: bool) -> list[str]:
    """Gives a stored state the job that goes on from it, or refuses that job.

    Returns the files that have landed since, if the run keeps to those that it began with.
    """
    _refuse(checkpoints, state.objections(job, follows))
    state.job = job.with_notation_of(state.job)
    if follows:
        return []
    train, valid = list_log(job.data)
    _refuse(checkpoints, _changed_files(state, train, valid))
    only_eval = state.job.model_copy(deep=True)
    only_eval.data.valid = None  # those were checked when the run began
    check_other_files(only_eval, state.setup.columns)
    own = {file.url for file in state.setup.listing.files}
    return sorted({file.url for file in train + valid} - own)


def _with_category(job: Job) -> Job:
    """PCDF counts the history's ids of the shared column that has the fewest. Keyed tables have no
    `buckets` to tell that by, so the log's first rows do."""
    tables = set(map(job.table, job.columns("history")))
    shared = [
        n for n in job.columns("ad") if job.features[n].kind == "id" and job.table(n) in tables
    ]
    is_open = job.model.kind == "pcdf" and not job.model.category and len(shared) > 1
    if is_open and KEYS in map(job.buckets, shared):
        specs = batching.feature_specs(job, shared)
        with suppress(InputError, tf.errors.OpError):  # the checks that follow tell what is wrong
            for batch in batching.read(job, job.data.train, specs, batch_size=CATEGORY_ROWS).take(
                1
            ):
                job.model.category = min(shared, key=lambda name: len(np.unique(batch[name])))
    return job


def _changed_files(state: State, train: list[File], valid: list[File]) -> Iterator[str]:
    setup = state.setup
    if not setup.format_1_digest:
        yield from setup.listing.changes(train + valid)
    elif listing := format_1.find_listing(state, train, valid):
        setup.listing, setup.format_1_digest = listing, None
    else:
        yield "its files were removed or rewritten, or it has further valid files"


def _refuse(checkpoints: Checkpoints, objections: Iterable[str]) -> None:
    if reasons := _joined(objections):
        run = paths.parent(checkpoints.folder)
        raise InputError(
            f"{run} holds a run of another job: {reasons}.\nChoose a new --output. To build on "
            f"this run there, add --init-from {run}"
        )


def _joined(reasons: Iterable[str]) -> str:
    return "; ".join(islice(reasons, _REASONS_SHOWN))


def _seen(files: list[File], own: SeenFiles, earlier: SeenFiles) -> list[str]:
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
    fewest, most = HELD_BACK_ROWS
    share = min(max(0.05, fewest / rows), 0.1, most / rows)
    if rows >= SMALL_LOG_ROWS:
        return share
    # A log of very few requests may have none to spare.
    specs = batching.target_specs(job.data)
    batches = batching.read(job, files, specs, batch_size=rows, subset=(0.0, share))
    held = sum(len(batch[job.data.label]) for batch in batches)
    return share if 0 < held < rows / 2 else 0.0
