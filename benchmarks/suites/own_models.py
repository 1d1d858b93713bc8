"""`fit` after `light.accelerate`, beside its limit, stock steps, PyTorch and stock `fit`."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import light
from benchmarks import own_models, steps
from benchmarks.baselines import own_stock_step
from benchmarks.harness import Row, Run, check_close, race
from benchmarks.own_models import DESIGNS, compiled
from benchmarks.workloads import LABEL

SIZES = [(10_000, 256), (1_000_000, 2048), (10_000_000, 8192)]  # large tables' rows; batch
EXAMPLES = 65_536
MOST_ROWS_CHECKED = 1_000_000  # the check needs a copy of the tables
LIMIT, STOCK_FIT = "dense layers alone", "stock fit"


def fit(model: keras.Model, x: Any, y: np.ndarray, count: int | None = None) -> Run:
    options = tf.data.Options()
    options.autotune.enabled = False  # or each `fit` may end with a long wait for the tuner
    batches = tf.data.Dataset.from_tensor_slices((x, y)).take(count or len(y)).cache()
    batches = batches.with_options(options)
    return lambda: model.fit(batches, shuffle=False, verbose=0) and y[:count].size


def again(model: keras.Model, optimizer: Any = None) -> keras.Model:
    """On the same layers, since large tables fit in memory only a few times."""
    return compiled(keras.Model(model.input, model.output), optimizer)


def contest(name: str, large: int, size: int) -> Row:
    design = DESIGNS[name]
    x, y = own_models.batches(design, large, size, EXAMPLES // (1 + design.mostly_dense) // size)
    model, network = own_models.whole(design, large), compiled(own_models.dense_part(design))
    vectors = {
        key: np.full((*y.shape[:2], each.shape[1]), 0.01, "float32")
        for key, each in network.input.items()
    }
    ours = light.accelerate(compiled(model))
    contenders = {"Light": fit(ours, x, y), LIMIT: fit(network, vectors, y)}
    first = {key: each[0] for key, each in x.items()}
    model.optimizer.build(model.trainable_weights)
    state = model.weights + model.optimizer.variables if large <= MOST_ROWS_CHECKED else []
    before, losses = [each.numpy() for each in state], {}

    def check(contender: str, step: Any) -> None:
        if state:
            losses[contender] = steps.first_losses(step, None)
            for variable, value in zip(state, before, strict=True):
                variable.assign(value)

    check("Light", lambda _: ours.train_on_batch(first, y[0]))
    labelled = tf.data.Dataset.from_tensor_slices(x | {LABEL: y}).cache()
    for contender, xla in (("stock step", False), ("stock step, XLA", True)):
        step = own_stock_step.step(model, xla)
        check(contender, lambda _, step=step: step(first, y[0]))
        contenders[contender] = steps.epoch(
            lambda batch, step=step: step({key: batch[key] for key in x}, batch[LABEL]), labelled
        )
    if find_spec("fbgemm_gpu"):
        from benchmarks.baselines import own_torch_step

        peer = own_torch_step.trainer(design, model)
        ready = [
            peer.prepare({key: each[at] for key, each in (x | {"label": y}).items()})
            for at in range(len(y))
        ]
        check("FBGEMM", lambda _: peer.step(ready[0]))
        contenders["FBGEMM"] = lambda: [peer.step(batch) for batch in ready] and y.size
    if losses:  # each squares a repeated id's gradient in its own way
        check_close(losses, 10 * steps.TOLERANCE)
    few = max(2, len(y) * 10_000 // (4 * large))
    contenders[STOCK_FIT] = fit(again(model, model.optimizer), x, y, few)

    targets = {LIMIT: 0.7}
    if not design.mostly_dense:
        targets |= {"stock step": 3, "stock step, XLA": 3, "FBGEMM": 2}
    work = f"{name}, tables of {large:,}, batches of {size:,}"
    # The contenders share their variables, which the first step after another's must copy once.
    row = race(work, "rows", {"untimed": fit(ours, x, y, 1)} | contenders)
    del row.rates["untimed"]
    row.targets = {key: target for key, target in targets.items() if key in contenders}
    return row


def with_little_to_gain(size: int) -> Iterator[Row]:
    design = DESIGNS["DeepFM"]
    x, y = own_models.batches(design, 10, size, EXAMPLES // size)
    tiny = own_models.whole(design, 10)
    numbers = keras.Input((own_models.NUMBERS,))
    hidden = keras.layers.Dense(64, "relu")(keras.layers.Dense(256, "relu")(numbers))
    none = keras.Model(numbers, keras.layers.Dense(1)(hidden))
    for work, model, inputs in (("tables of 10", tiny, x), ("no tables", none, x["numbers"])):
        contenders = {
            "Light": fit(light.accelerate(again(model)), inputs, y),
            STOCK_FIT: fit(again(model), inputs, y),
        }
        yield race(f"{work}, batches of {size:,}", "rows", contenders, {STOCK_FIT: 1})


def run(quick: bool) -> Iterator[Row]:
    for name in DESIGNS:
        for large, size in SIZES[1:2] if quick else SIZES:
            yield contest(name, large, size)
            steps.release()
    for size in (256, 8192):
        yield from with_little_to_gain(size)
