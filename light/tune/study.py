"""Keeps a search's trials in its folder, so that it can go on after a kill."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from light.errors import InputError
from light.job import Job
from light.train.state import changes

FILE = "study.db"
_UNPRUNED_TRIALS = 5  # fewer give no fair median
_TRIALS_AT_AN_EPOCH = 3  # that must have come so far, for the same reason


@contextmanager
def opened(folder: Path) -> Iterator[optuna.Study]:
    """Trials that a kill cut short no longer count. Optuna prints nothing meanwhile."""
    verbosity, path = optuna.logging.get_verbosity(), folder / FILE
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        _check_intact(path)
        # By `creator`, since not every path can be written as a URL.
        connect = {"creator": lambda: sqlite3.connect(path, check_same_thread=False)}
        storage = optuna.storages.RDBStorage(f"sqlite:///{FILE}", connect)
        pruner = optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, n_min_trials=_TRIALS_AT_AN_EPOCH)
        settings: dict[str, Any] = {"storage": storage, "study_name": "light"}
        create = partial(optuna.create_study, **settings, pruner=pruner, direction="maximize")
        if not finished(study := create(load_if_exists=True)):
            optuna.delete_study(**settings)  # the job may have been put right since
            study = create()
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(trial.number, state=TrialState.FAIL)
        try:
            yield study
        finally:
            storage.engine.dispose()
    finally:
        optuna.logging.set_verbosity(verbosity)


def finished(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(states=[TrialState.COMPLETE, TrialState.PRUNED])


def claim(study: optuna.Study, folder: Path, job: Job, others: dict[str, Any]) -> None:
    """Notes what the trials rest on, or refuses a search whose trials rest on something else.

    `others` are the rest of that, by the words for a change in it.
    """
    if not finished(study):
        study.set_user_attr("basis", {"job": job.model_dump(), "others": others})
        return
    stored = study.user_attrs["basis"]
    reasons = [text for _, text in changes(Job.model_validate(stored["job"]), job)]
    reasons += [words for words, value in others.items() if stored["others"].get(words) != value]
    if reasons:
        raise InputError(
            f"{folder} holds another search: {'; '.join(reasons[:5])}. Choose a new --output."
        )


def _check_intact(path: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA quick_check")
    except sqlite3.DatabaseError as error:
        raise InputError(f"Cannot open {path}: {error}. Choose a new --output.") from None
