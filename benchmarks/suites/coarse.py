"""Training the coarse model: from files to updated weights, and the step alone."""

import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import tensorflow as tf
from keras.callbacks import LambdaCallback

import light
from benchmarks import steps
from benchmarks.baselines import keras_fit, stock_input, stock_step
from benchmarks.harness import Row, race
from benchmarks.steps import BATCH, DIM
from benchmarks.workloads import BUCKETS, COARSE, LABEL


def light_batches(files: list[str], buckets: int = BUCKETS) -> tf.data.Dataset:
    specs = {LABEL: light.data.Label()}
    specs |= dict.fromkeys(COARSE.ids, light.data.Hashed(buckets))
    specs |= dict.fromkeys(COARSE.lists, light.data.Hashed(buckets, COARSE.longest, ragged=True))
    specs |= dict.fromkeys(COARSE.numbers, light.data.Number())
    return light.data.read(files, specs, batch_size=BATCH)


def run(quick: bool) -> Iterator[Row]:
    files = COARSE.files()[: 2 if quick else None]
    ours = steps.light_step(steps.coarse(COARSE))
    stock = {
        "tuned stock": stock_step.train_step(COARSE, DIM),
        "tuned stock, Adagrad by hand": stock_step.train_step(COARSE, DIM, by_hand=True),
    }
    stock_batches = stock_input.batches(COARSE, files, "GZIP", BATCH)
    model = keras_fit.model(COARSE, DIM)
    examples = stock_batches.map(partial(keras_fit.example, COARSE)).prefetch(tf.data.AUTOTUNE)

    def fit() -> tuple[int, float]:
        ends: list[float] = []
        clock = LambdaCallback(on_train_batch_end=lambda *_, **__: ends.append(time.perf_counter()))
        model.fit(examples, verbose=0, shuffle=False, callbacks=[clock])
        return len(files) * COARSE.rows_per_file, max(ends)

    contenders = {
        "Light": steps.epoch(ours, light_batches(files)),
        **{name: steps.epoch(step, stock_batches) for name, step in stock.items()},
        "Keras fit": fit,
    }
    yield race("files to weights", "rows", contenders, dict.fromkeys(stock, 3) | {"Keras fit": 6})

    in_memory = stock_batches.cache()
    contenders = {
        name: steps.epoch(step, in_memory) for name, step in {"Light": ours, **stock}.items()
    }
    if find_spec("torch"):
        from benchmarks.baselines import torch_step

        batches = list(in_memory)
        contenders["PyTorch EmbeddingBag"] = torch_step.embedding_bag(COARSE, DIM, batches)
        if find_spec("fbgemm_gpu"):
            contenders["TorchRec fused tables"] = torch_step.fused_tables(COARSE, DIM, batches)
    targets = {"PyTorch EmbeddingBag": 2, "TorchRec fused tables": 1}
    yield race("the step alone", "rows", contenders, targets)
