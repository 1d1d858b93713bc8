"""Self-attention, 2 heads of 16, forward and backward."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
import tensorflow as tf

from benchmarks.baselines import keras_attention
from benchmarks.harness import Row, Run, race
from light.ops.attention import attention


def forward_and_backward(inputs: np.ndarray) -> Run:
    _, batch, steps, heads, width = inputs.shape
    tensors = tf.unstack(inputs.reshape(4, batch * steps, heads, width))
    splits = tf.range(batch + 1, dtype=tf.int64) * steps

    @tf.function
    def gradients(*tensors: tf.Tensor) -> list[tf.Tensor]:
        outputs = attention(*tensors[:3], splits, splits)
        return [outputs, *tf.gradients(outputs, tensors[:3], tensors[3])]

    return lambda: len(gradients(*tensors)[0]) // steps


def run(quick: bool) -> Iterator[Row]:
    for steps, batch in [(1024, 16)] if quick else [(1024, 16), (50, 2048)]:
        inputs = np.random.default_rng(0).standard_normal((4, batch, steps, 2, 16), np.float32)
        contenders = {
            "Light": forward_and_backward(inputs),
            "Keras layer": keras_attention.layer_forward_and_backward(inputs),
            "Keras op": keras_attention.forward_and_backward(inputs, xla=False),
            "Keras op with XLA": keras_attention.forward_and_backward(inputs, xla=True),
        }
        if find_spec("torch"):
            from benchmarks.baselines import torch_attention

            contenders["PyTorch"] = torch_attention.forward_and_backward(inputs)
        targets = {"Keras layer": 3, "Keras op": 3, "PyTorch": 1} if steps == 1024 else {}
        yield race(f"{steps:,} steps", "sequences", contenders, targets, rounds=5)
