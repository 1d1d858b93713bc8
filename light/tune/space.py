"""The keys of a job that a search changes, and the values that it tries."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from light.errors import InputError, suggestion
from light.job import Job, validate

_RATES = 3e-4, 1e-2
_TABLE_RATES = {"adagrad": (0.01, 0.5), "adam": (0.001, 0.1)}
_DIMS = 4, 64
_HIDDEN = [64, 32], [128, 64], [256, 128], [512, 256, 128]
_MOST_ID_DROPOUT = 0.5
_BATCH_FACTORS = 0.5, 4
"""Of the job's own. Still smaller batches would make a trial too slow."""
_SIZES = "model.dim", "model.hidden"
KEYS = (
    "train.learning_rate",
    "train.table_learning_rate",
    "train.batch_size",
    *_SIZES,
    "model.id_dropout",
)


def check_keys(keys: Collection[str]) -> None:
    for key in keys:
        if key not in KEYS:
            raise InputError(f'--fix: the search does not change "{key}". {suggestion(key, KEYS)}')
    if set(keys) == set(KEYS):
        raise InputError("--fix leaves no key to search.")


class Space:
    """Around a job whose keys are all settled. Each range is widened to hold the job's own value.

    Layers of the user's may count on the model's sizes, so those then stay.
    """

    def __init__(self, job: Job, fixed: Collection[str], has_layers: bool) -> None:
        self._job, fields = job, job.model_dump()
        own = {key: fields[key.partition(".")[0]][key.partition(".")[2]] for key in KEYS}
        own["model.hidden"] = _written(job.model.hidden)

        def span(key: str, *ends: float) -> tuple[Any, Any]:
            return min(*ends, own[key]), max(*ends, own[key])

        batch_sizes = (max(round(own["train.batch_size"] * each), 1) for each in _BATCH_FACTORS)
        table_rates = _TABLE_RATES[job.train.optimizer]
        hidden = dict.fromkeys([*map(_written, _HIDDEN), own["model.hidden"]])
        ranges = [
            FloatDistribution(*span("train.learning_rate", *_RATES), log=True),
            FloatDistribution(*span("train.table_learning_rate", *table_rates), log=True),
            IntDistribution(*span("train.batch_size", *batch_sizes), log=True),
            IntDistribution(*span("model.dim", *_DIMS), log=True),
            CategoricalDistribution(list(hidden)),
            FloatDistribution(*span("model.id_dropout", 0, _MOST_ID_DROPOUT)),
        ]
        fixed = {*fixed, *(_SIZES if has_layers else ())}
        check_keys(fixed)
        self.ranges: dict[str, BaseDistribution] = {
            key: each for key, each in zip(KEYS, ranges, strict=True) if key not in fixed
        }
        self.own = {key: own[key] for key in self.ranges}

    def values(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """What Optuna drew, as a job has it. The job's own values stay, and others are rounded."""
        values = {}
        for key in self.ranges:
            value = drawn[key]
            if key == "model.hidden":
                value = [int(width) for width in value.split()]
            elif value != self.own[key]:
                value = _rounded(key, value)
            values[key] = value
        return values

    def job(self, drawn: Mapping[str, Any]) -> Job:
        sections: dict[str, dict[str, Any]] = {"model": {}, "train": {}}
        for key, value in self.values(drawn).items():
            section, name = key.split(".")
            sections[section][name] = value
        return validate(self._job.model_dump(), sections)


def _rounded(key: str, value: float) -> float:
    """Sizes to powers of two, and the rest to two digits."""
    if isinstance(value, int):
        return 2 ** round(math.log2(value))
    return round(value, 2) if key == "model.id_dropout" else float(f"{value:.2g}")


def _written(widths: list[int]) -> str:
    """Optuna stores only scalars."""
    return " ".join(map(str, widths))
