"""The pcdf model in stock Keras layers: one row for each ad, its history padded to full length."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from benchmarks.workloads import LABEL
from light.models import Architecture

Batch = dict[str, Any]


def per_row(batch: Batch, splits: tf.Tensor, long: int) -> Batch:
    """Repeats a request's columns for each of its ads. Histories get -1 at the front."""
    requests = tf.ragged.row_splits_to_segment_ids(splits)
    rows = {name: batch[name] for name in ("item", "category", LABEL)}
    rows["user"] = tf.gather(batch["user"], requests)
    rows["organic_item"] = tf.gather(batch["organic_item"].to_tensor(-1), requests)
    for name in ("seen_item", "seen_category"):
        padded = tf.reverse(batch[name], [1]).to_tensor(-1, shape=[None, long])[:, ::-1]
        rows[name] = tf.gather(padded, requests)
    return rows


def model(shape: Architecture, organic: int) -> keras.Model:
    dim, long, short, window = shape.dim, shape.long, shape.short, shape.window
    sizes = {"user": [], "item": [], "category": [], "organic_item": [organic]}
    sizes |= {"seen_item": [long], "seen_category": [long]}
    ids = {name: keras.Input(size, dtype="int64", name=name) for name, size in sizes.items()}
    tables = {f.name: layers.Embedding(f.buckets, dim) for f in shape.features if not f.like}
    vectors = {
        f.name: tables[f.like or f.name](ops.maximum(ids[f.name], 0)) for f in shape.features
    }

    def with_places(tokens: Any, places: np.ndarray) -> Any:
        table = layers.Embedding(32, dim)
        return tokens + table(ops.zeros_like(ids["user"])[:, None] + places[None])

    def attend(asking: Any, memory: Any, real: Any, heads: int) -> Any:
        queries = ops.reshape(layers.Dense(heads * dim)(asking), [-1, heads, dim])
        return layers.Attention()([queries * dim**-0.5, memory], mask=[None, real])

    def affinity(attended: Any) -> list[Any]:
        return [layers.Flatten()(x) for x in (attended, attended * target[:, None])]

    def matches(seen: Any, own: Any, nearness: np.ndarray) -> Any:
        hits = ops.cast(ops.equal(seen, own[:, None]), "float32")
        return ops.log1p(ops.stack([ops.sum(hits, 1), ops.sum(hits * np.float32(nearness), 1)], 1))

    def length(real: Any) -> Any:
        return ops.log1p(ops.sum(ops.cast(real, "float32"), 1, keepdims=True)) / 4

    recency = np.int64(2 * np.log2(np.arange(long, 0, -1)))
    history = with_places(vectors["seen_item"] + vectors["seen_category"], recency)
    real = ids["seen_item"] >= 0
    tokens = ops.reshape(history, [-1, window, dim])
    self_attention = layers.MultiHeadAttention(shape.heads, dim // shape.heads)
    tokens += self_attention(tokens, tokens, attention_mask=ops.reshape(real, [-1, 1, window]))
    tokens += layers.Dense(dim)(layers.Dense(2 * dim, "relu")(tokens))
    user = ops.concatenate([length(real), vectors["user"]], 1)
    state = attend(user, ops.reshape(tokens, [-1, long, dim]), real, shape.slots)

    ad = ops.concatenate([vectors["item"], vectors["category"]], 1)
    target = vectors["item"] + vectors["category"]
    parts = [ad, vectors["user"], length(real[:, -short:])]
    parts += affinity(attend(ad, history[:, -short:], real[:, -short:], shape.heads))
    parts += affinity(attend(ad, state, None, shape.heads))
    for name in ("item", "category"):
        parts.append(
            matches(ids[f"seen_{name}"][:, -short:], ids[name], 1 / np.arange(short, 0, -1))
        )
    parts += [matches(ids["seen_category"], ids["category"], np.ones(long) / long), length(real)]
    hidden = ops.concatenate(parts, 1)
    for units in shape.hidden:
        hidden = layers.Dense(units, "relu")(hidden)
    mid = layers.Dense(1)(hidden)

    results = with_places(vectors["organic_item"], np.arange(organic))
    parts = [hidden, matches(ids["organic_item"], ids["item"], 1 / np.arange(1, organic + 1))]
    parts += affinity(attend(target, results, ids["organic_item"] >= 0, shape.heads))
    parts += affinity(attend(hidden, state, None, 1))
    post = layers.Dense(1)(layers.Dense(shape.hidden[-1], "relu")(ops.concatenate(parts, 1)))
    return keras.Model(ids, ops.concatenate([mid + post, mid], 1))


def train_step(shape: Architecture, organic: int) -> Callable[[Batch], tf.Tensor]:
    network, optimizer = model(shape, organic), keras.optimizers.Adagrad()
    optimizer.build(network.trainable_variables)

    def step(batch: Batch) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = network({name: batch[name] for name in network.input})
            loss = tf.reduce_mean(tf.nn.softplus(logits) - batch[LABEL][:, None] * logits)
        optimizer.apply(tape.gradient(loss, network.trainable_variables))
        return loss

    return step
