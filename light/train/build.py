"""Makes the model and the step that a job asks for."""

from typing import Any

import tensorflow as tf

from light import models
from light.job import Job
from light.ops.forms import FUSED, Form
from light.train.defaults import Constants
from light.train.layers import Layers, make_layers, seeded
from light.train.learner import Learner
from light.train.memory import check_hashed_tables
from light.train.optimizer import Rates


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
            feature.min_count or 1,
            feature.max_rows,
            None if name in job.features else job.column(name),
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
    if not tf.config.get_visible_devices("GPU"):  # a card refuses what it cannot hold
        check_hashed_tables(job)
    return seeded_model(architecture(job, constants), layers, job.train.seed)


def seeded_model(plan: models.Architecture, layers: Layers | None, seed: int) -> models.ClickModel:
    with seeded(seed):
        return models.ClickModel(plan, **make_layers(layers, seed))


def build_step(
    job: Job, model: models.ClickModel, constants: Constants | None = None, form: Form = FUSED
) -> Learner:
    train = job.train
    rates: dict[str, Any] = {"dense": train.learning_rate, "table": train.table_learning_rate}
    rates["damping"] = constants.damping if constants else None
    given = {name: rate for name, rate in rates.items() if rate is not None}
    return Learner(model, Rates(train.optimizer, **given), train.seed, form)
