"""Brings batches to the step, on the CPU or on an accelerator."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import tensorflow as tf

from light import gpu
from light.data import POSITION
from light.ops.forms import FUSED, Form

PREFETCHED = 2


class Feed:
    """On the CPU the reader already works ahead, and the fused kernels do the arithmetic."""

    @property
    def form(self) -> Form:
        return FUSED

    def send(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        return batches

    def receive(self, batches: tf.data.Iterator) -> dict[str, Any]:
        return batches.get_next()

    def position(self, received: tf.Tensor) -> bytes:
        """The value of a batch's POSITION."""
        return received.numpy()


@dataclass(frozen=True)
class AcceleratorFeed(Feed):
    """Copies batches to `device` ahead of time, for a step of stock sparse ops and XLA.

    A GPU takes plain tensors of numbers, so lists travel as pairs and the position as uint8.
    """

    device: str = "/GPU:0"
    mixed_precision: bool = False

    @property
    def form(self) -> Form:
        return Form(compiled=True, products=tf.bfloat16 if self.mixed_precision else tf.float32)

    def send(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        plain = batches.map(tf.autograph.experimental.do_not_convert(_plain))
        return plain.apply(tf.data.experimental.prefetch_to_device(self.device, PREFETCHED))

    def receive(self, batches: tf.data.Iterator) -> dict[str, Any]:
        batch = batches.get_next()
        pairs = {name: value for name, value in batch.items() if isinstance(value, tuple)}
        ragged = partial(tf.RaggedTensor.from_row_splits, validate=False)
        return batch | {name: ragged(*pair) for name, pair in pairs.items()}

    def position(self, received: tf.Tensor) -> bytes:
        return received.numpy().tobytes()


def own_feed(mixed_precision: bool = False) -> Feed:
    """For this worker's card, or for the CPU if it has none."""
    return AcceleratorFeed(mixed_precision=mixed_precision) if gpu.claim() else Feed()


def _plain(batch: dict[str, Any]) -> dict[str, Any]:
    lists = {name: value for name, value in batch.items() if isinstance(value, tf.RaggedTensor)}
    pairs = {name: (value.values, value.row_splits) for name, value in lists.items()}
    return batch | pairs | {POSITION: tf.io.decode_raw(batch[POSITION], tf.uint8)}
