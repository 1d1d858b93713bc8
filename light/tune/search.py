"""A whole search: from a job to a folder with a better one."""

import dataclasses
import gc
import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from light import job as jobs
from light.data.stores import AnyPath, atomic, paths
from light.errors import InputError
from light.logs.metrics import Metrics
from light.logs.shared_scan import SharedScan
from light.train.layers import Layers, source_of
from light.train.output import locked
from light.train.report import Reporter
from light.tune import study as studies
from light.tune.space import Space, check_keys
from light.tune.trials import Trials

log = logging.getLogger(__name__)

RANDOM_TRIALS = 8
"""Before the sampler goes by the results. A search is short, so these are few."""


def tune(
    job: jobs.Job,
    output: AnyPath,
    trials: int = 30,
    layers: Layers | None = None,
    fix: Collection[str] = (),
    *,
    reporter_for: Callable[[str], Reporter] = lambda _: Reporter(),
    scan: SharedScan | None = None,
) -> jobs.Job:
    """Searches until `output` holds so many trials. Returns the best job, as job.yaml there has it.

    It prints nothing, and logs to the logger "light".

    Args:
        output: a folder on a disk.
        layers: a function that returns Keras layers of your own by stage, or a file of them.
        fix: keys to leave as the job has them, such as "model.dim".
        reporter_for: gives each trial its reporter, by its title.
        scan: the one that the job was inferred from, which spares a second look at the log.
    """
    check_keys(fix)
    if trials < 1:
        raise InputError(f"trials must be at least 1, but is {trials}.")
    if isinstance(layers, Mapping) and layers:
        raise InputError("Each trial needs new layers: pass a function that returns them.")
    folder = _folder(output)
    with locked(folder), studies.opened(folder) as study:
        runner = Trials(job, layers, scan)
        space = Space(runner.job, fix, has_layers=bool(layers))
        basis = {
            "its files have changed": runner.setup.listing.checksums,
            "it searched other keys": list(space.ranges),
            "it had other layers": _digest(layers),
        }
        studies.claim(study, folder, runner.job, basis)
        if done := len(studies.finished(study)):
            log.info(f"Going on after trial {done}.")
        for number in range(done + 1, trials + 1):
            trial, title = _ask(study, space, job.train.seed), f"Trial {number}/{trials}"
            _run(study, trial, runner, space, reporter_for(title))
            log.info(f"{title}: {_describe(studies.finished(study)[-1], space, job)}")
            _write(study, space, job, folder)
            gc.collect()  # a model's cycles hold its tables
        best, own = _write(study, space, job, folder), studies.finished(study)[0]
        log.info(f"The best: {_describe(study.best_trial, space, job)}")
        log.info(f"The job as it was: {_describe(own, space, job)}")
    return best


def _folder(output: AnyPath) -> Path:
    if not paths.is_local(folder := paths.run_folder(output)):
        raise InputError(f"A search's --output must be on a disk, but is {folder}.")
    if Path(folder, "job.yaml").exists() and not Path(folder, studies.FILE).exists():
        raise InputError(f"The search would replace {folder}/job.yaml. Choose a new --output.")
    return Path(folder)


def _digest(layers: Layers | None) -> str | bool:
    if isinstance(layers, str | os.PathLike):
        return hashlib.sha256(source_of(layers).encode()).hexdigest()
    return bool(layers)


def _ask(study: optuna.Study, space: Space, seed: int) -> optuna.Trial:
    """The first trial is the job as it is. Each has its own seed, so a kill changes no draw."""
    done = len(studies.finished(study))
    study.sampler = optuna.samplers.TPESampler(
        n_startup_trials=RANDOM_TRIALS, seed=(seed * 100_003 + done) % 2**32
    )
    if not done:
        study.enqueue_trial(space.own)
    return study.ask(space.ranges)


def _run(
    study: optuna.Study, trial: optuna.Trial, runner: Trials, space: Space, reporter: Reporter
) -> None:
    started, merit = time.perf_counter(), None
    found: dict[str, Any] = {"outcome": "complete"}
    try:
        for state in runner.epochs(space.job(trial.params), reporter):
            best = state.epochs[state.best_epoch - 1]
            assert best.valid
            merit = best.merit
            found |= dataclasses.asdict(best.valid)
            found |= {"best_epoch": state.best_epoch, "epochs": len(state.epochs)}
            trial.report(merit, len(state.epochs))
            if not state.epochs_are_over and trial.should_prune():
                found["outcome"] = "stopped early"
                break
    except InputError as error:
        if not studies.finished(study):  # the job itself is at fault, and no draw
            raise
        found = {"outcome": "failed", "error": str(error)}
    trial.set_user_attr("found", found | {"seconds": time.perf_counter() - started})
    if found["outcome"] == "complete":
        study.tell(trial, merit)
    else:
        study.tell(trial, state=TrialState.PRUNED)


def _write(study: optuna.Study, space: Space, given: jobs.Job, folder: Path) -> jobs.Job:
    """Writes the best job so far, and every trial's figures."""
    best = space.job(study.best_trial.params)
    best.data.eval = given.data.eval
    atomic.write_text(folder / "job.yaml", jobs.dump(best))
    listed = [
        {"trial": number, "settings": space.values(trial.params), **trial.user_attrs["found"]}
        for number, trial in enumerate(studies.finished(study), 1)
    ]
    atomic.write_text(folder / "trials.json", json.dumps(listed, indent=1) + "\n")
    return best


def _describe(trial: FrozenTrial, space: Space, job: jobs.Job) -> str:
    found, values = trial.user_attrs["found"], space.values(trial.params)
    settings = ", ".join(f"{key.partition('.')[2]} {value}" for key, value in values.items())
    if found["outcome"] == "failed":
        return f"failed ({settings}). {found['error'].splitlines()[0]}"
    metrics = Metrics(**{field.name: found[field.name] for field in dataclasses.fields(Metrics)})
    summary = metrics.summary("valid" if job.data.valid else "held-back")
    stopped = ", stopped early" * (found["outcome"] != "complete")
    return f"{summary} in epoch {found['best_epoch']}{stopped} ({settings})"
