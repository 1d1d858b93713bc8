"""Makes the model and the step that a job asks for."""

from collections.abc import Mapping
from typing import Any

import keras

from light import models, workers
from light.errors import InputError
from light.job import Job
from light.ops.forms import fused
from light.train.defaults import Constants
from light.train.learner import Learner
from light.train.memory import memory_limit
from light.train.optimizer import Rates

Layers = Mapping[str, keras.layers.Layer]
"""The user's own layers, by stage: "pre", "mid" or "post"."""


def architecture(job: Job, constants: Constants | None = None) -> models.Architecture:
    features = tuple(
        models.Feature(
            name,
            feature.group,
            # A history of ids is to the model one id for each behaviour.
            "id"
            if feature.kind == "ids" and feature.group in ("history", "organic")
            else feature.kind,
            feature.buckets or 0,
            feature.like,
        )
        for name, feature in job.inputs.items()
    )
    sizes = job.model.model_dump(exclude_none=True)
    sizes["hidden"] = tuple(job.model.hidden)
    sizes |= constants.model_dump(exclude={"damping"}) if constants else {}
    return models.Architecture(features, **sizes)


def build_model(
    job: Job, layers: Layers | None = None, constants: Constants | None = None
) -> models.ClickModel:
    _check_memory(job)
    keras.utils.set_random_seed(job.train.seed)
    return models.ClickModel(architecture(job, constants), **(layers or {}))


def build_step(job: Job, model: models.ClickModel, constants: Constants | None = None) -> Learner:
    train = job.train
    rates: dict[str, Any] = {"dense": train.learning_rate, "table": train.table_learning_rate}
    rates["damping"] = constants.damping if constants else None
    given = {name: rate for name, rate in rates.items() if rate is not None}
    return Learner(model, Rates(train.optimizer, **given), train.seed)


def _check_memory(job: Job) -> None:
    """The kernel would end the process without a word. A GPU refuses what it cannot hold."""
    buckets = {name: feature.buckets for name, feature in job.features.items() if feature.buckets}
    copies = 2 if job.train.optimizer == "adagrad" else 3
    sharers = workers.placement().local_size
    needed, memory = sum(buckets.values()) * job.model.dim * 4 * copies * sharers, memory_limit()
    if needed > memory and fused():
        largest = max(buckets, key=buckets.__getitem__)
        shared = f" for the {sharers} workers on this machine" if sharers > 1 else ""
        raise InputError(
            f"The tables and their optimizer state need {_gib(needed)}{shared}, but the run may "
            f"use {_gib(memory)}.\nLower model.dim, or some buckets: "
            f"features.{largest} has the most, {buckets[largest]:,}."
        )


def _gib(size: int) -> str:
    return f"{size / 2**30:,.{0 if size >= 100 << 30 else 1}f} GiB"
