"""Light's side of the training benchmarks, and the loop that all TensorFlow contenders share."""

import gc
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from benchmarks.harness import Run
from benchmarks.workloads import BUCKETS, LABEL, Workload
from light.logs.batching import Rows
from light.models import Architecture, ClickModel, Feature
from light.train.step import Step

BATCH = 2048
DIM = 16
SPLITS = "splits"
TOLERANCE = 1e-4  # of losses and logits

Batch = dict[str, Any]

# Closing an iterator can wait for tf.data's tuner, which should not count against a baseline.
_SPENT: list[tf.data.Iterator] = []


def release() -> None:
    """Frees the models of a finished contest."""
    _SPENT.clear()
    gc.collect()


def coarse(workload: Workload, buckets: int = BUCKETS) -> Architecture:
    """Without id dropout, which would spare Light some of the rows that its peers update."""
    features = [Feature(name, "ad", "id", buckets) for name in workload.ids]
    features += [Feature(name, "ad", "ids", buckets) for name in workload.lists]
    features += [Feature(name, "ad", "number") for name in workload.numbers]
    return Architecture(tuple(features), "coarse", DIM, id_dropout=0)


def light_model(architecture: Architecture) -> ClickModel:
    """With random tables: with zeros, a baseline could read the wrong rows and still agree."""
    keras.utils.set_random_seed(0)
    model = ClickModel(architecture)
    model.encoder.table.assign(tf.random.uniform(model.encoder.table.shape, -0.2, 0.2))
    return model


def first_losses(step: Callable[[Any], Any], batch: Any) -> list[float]:
    """Of three steps on one batch, so the last two show what the updates did."""
    return [float(step(batch)) for _ in range(3)]


def light_step(model: ClickModel) -> Callable[[Batch], tf.Tensor]:
    step = Step(model)

    def train(batch: Batch) -> tf.Tensor:
        return step.train(Rows(batch, batch.get(SPLITS), tf.cast(batch[LABEL], tf.float32)))

    return train


def epoch(step: Callable[[Batch], tf.Tensor], batches: tf.data.Dataset) -> Run:
    """One pass over `batches`, all inside one graph."""

    @tf.function
    def run(iterator: tf.data.Iterator) -> tuple[tf.Tensor, tf.Tensor]:
        rows, loss = 0, 0.0
        for batch in iterator:
            rows, loss = rows + tf.size(batch[LABEL]), loss + plain(batch)
        return rows, loss

    def checked() -> int:
        _SPENT.append(iter(batches))
        rows, loss = run(_SPENT[-1])
        tf.debugging.assert_all_finite(loss, "The loss diverged")
        return int(rows)

    plain = tf.autograph.experimental.do_not_convert(step)
    return checked
