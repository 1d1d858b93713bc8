"""Makes the model and the step that a job asks for."""

from collections.abc import Mapping
from typing import Any

import keras

from light import models
from light.job import Job
from light.train.learner import Learner
from light.train.optimizer import Rates

Layers = Mapping[str, keras.layers.Layer]
"""The user's own layers, by stage: "pre", "mid" or "post"."""


def architecture(job: Job) -> models.Architecture:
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
        for name, feature in job.features.items()
    )
    sizes = job.model.model_dump(exclude_none=True)
    sizes["hidden"] = tuple(job.model.hidden)
    return models.Architecture(features, **sizes)


def build_model(job: Job, layers: Layers | None = None) -> models.ClickModel:
    keras.utils.set_random_seed(job.train.seed)
    return models.ClickModel(architecture(job), **(layers or {}))


def build_step(job: Job, model: models.ClickModel) -> Learner:
    train = job.train
    rates: dict[str, Any] = {"dense": train.learning_rate, "table": train.table_learning_rate}
    given = {name: rate for name, rate in rates.items() if rate is not None}
    return Learner(model, Rates(train.optimizer, **given), train.seed)
