"""Training the coarse model: from files to updated weights, and the step alone."""

import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import tensorflow as tf
from keras.callbacks import LambdaCallback

import light
from benchmarks import steps, trainer
from benchmarks.baselines import keras_fit, stock_input, stock_step
from benchmarks.baselines.weights import CoarseWeights
from benchmarks.contenders import check_same
from benchmarks.harness import Row, Run, check_close, race
from benchmarks.steps import BATCH
from benchmarks.workloads import BUCKETS, COARSE, LABEL, Workload


def light_batches(
    files: list[str], buckets: int = BUCKETS, log: Workload = COARSE
) -> tf.data.Dataset:
    specs = {LABEL: light.data.Label()}
    specs |= dict.fromkeys(log.ids, light.data.Hashed(buckets))
    specs |= dict.fromkeys(log.lists, light.data.Hashed(buckets, log.longest or None, ragged=True))
    specs |= dict.fromkeys(log.numbers, light.data.Number())
    return light.data.read(files, specs, batch_size=BATCH)


def run(quick: bool) -> Iterator[Row]:
    files = COARSE.files()[: 2 if quick else None]
    model = steps.light_model(steps.coarse(COARSE))
    weights, ours = CoarseWeights.of(model, COARSE), steps.light_step(model)
    stock = {
        "tuned stock": stock_step.train_step(COARSE, weights),
        "tuned stock, Adagrad by hand": stock_step.train_step(COARSE, weights, by_hand=True),
    }
    stock_batches = stock_input.batches(COARSE, files, "GZIP", BATCH)
    in_memory = stock_batches.cache()
    batches = list(in_memory)
    plain = keras_fit.model(COARSE, weights)
    examples = stock_batches.map(partial(keras_fit.example, COARSE)).prefetch(tf.data.AUTOTUNE)
    trainers = torch_trainers(weights)

    check_same(
        COARSE, light_batches(files[:1]), stock_input.batches(COARSE, files[:1], "GZIP", BATCH)
    )
    all_steps = {"Light": ours, **stock}
    losses = {name: steps.first_losses(step, batches[0]) for name, step in all_steps.items()}
    losses |= {n: steps.first_losses(t.step, t.prepare(batches[0])) for n, t in trainers.items()}
    check_close(losses, steps.TOLERANCE)
    # Its optimizer is Keras's own, so only the loss before any update can agree.
    first = plain.test_on_batch(*keras_fit.example(COARSE, batches[0]))
    check_close({"Light": losses["Light"][0], "Keras fit": first}, steps.TOLERANCE)

    def fit() -> tuple[int, float]:
        ends: list[float] = []
        clock = LambdaCallback(on_train_batch_end=lambda *_, **__: ends.append(time.perf_counter()))
        plain.fit(examples, verbose=0, shuffle=False, callbacks=[clock])
        return len(files) * COARSE.rows_per_file, max(ends)

    contenders = {
        "Light": through_the_trainer(files, BUCKETS),
        "Light, keyed": through_the_trainer(files, None),
        **{name: steps.epoch(step, stock_batches) for name, step in stock.items()},
        "Keras fit": fit,
    }
    yield race("files to weights", "rows", contenders, dict.fromkeys(stock, 5) | {"Keras fit": 6})

    contenders = {name: steps.epoch(step, in_memory) for name, step in all_steps.items()}
    contenders |= {name: torch_epoch(each, batches) for name, each in trainers.items()}
    targets = {"PyTorch EmbeddingBag": 2, "TorchRec fused tables": 1}
    yield race("the step alone", "rows", contenders, targets)


def through_the_trainer(files: list[str], buckets: int | None) -> Run:
    one_pass = trainer.trainer(trainer.coarse_job(files, buckets))
    return lambda: one_pass().rows


def torch_trainers(weights: CoarseWeights) -> dict[str, Any]:
    """Those that are installed."""
    if not find_spec("torch"):
        return {}
    from benchmarks.baselines import torch_step

    trainers = {"PyTorch EmbeddingBag": torch_step.embedding_bag(COARSE, weights)}
    if find_spec("fbgemm_gpu"):
        trainers["TorchRec fused tables"] = torch_step.fused_tables(COARSE, weights)
    return trainers


def torch_epoch(peer: Any, batches: list[steps.Batch]) -> Run:
    prepared = list(map(peer.prepare, batches))
    return lambda: len(list(map(peer.step, prepared))) * BATCH
