"""Self-attention, 2 heads of 16, forward and backward."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
import tensorflow as tf

from benchmarks.baselines import keras_attention
from benchmarks.harness import Row, Run, check_close, race
from light.ops.attention import attention
from light.ops.forms import FUSED


def fused(inputs: np.ndarray) -> keras_attention.Pass:
    _, batch, steps, heads, width = inputs.shape
    splits = tf.range(batch + 1, dtype=tf.int64) * steps
    flat = inputs.reshape(4, batch * steps, heads, width)
    return keras_attention.forward_and_backward(
        lambda *x: attention(*x, splits, splits, FUSED), flat
    )


def counting(one_pass: keras_attention.Pass, sequences: int) -> Run:
    return lambda: one_pass() and sequences


def run(quick: bool) -> Iterator[Row]:
    for steps, batch in [(1024, 16)] if quick else [(1024, 16), (50, 2048)]:
        inputs = np.random.default_rng(0).standard_normal((4, batch, steps, 2, 16), np.float32)
        contenders = {
            "Light": fused(inputs),
            "Keras layer": keras_attention.layer(inputs),
            "Keras op": keras_attention.op(inputs, xla=False),
            "Keras op with XLA": keras_attention.op(inputs, xla=True),
        }
        if find_spec("torch"):
            from benchmarks.baselines import torch_attention

            contenders["PyTorch"] = torch_attention.forward_and_backward(inputs)
        check_close({name: [*map(np.ravel, f())] for name, f in contenders.items()}, 1e-4)
        runs = {name: counting(one_pass, batch) for name, one_pass in contenders.items()}
        targets = {"Keras layer": 3, "Keras op": 3, "PyTorch": 1} if steps == 1024 else {}
        yield race(f"{steps:,} steps", "sequences", runs, targets, rounds=5)
