"""The stage that scores each ad against the user."""

from typing import Any

import keras
import tensorflow as tf

from light.models import search, sketch
from light.models.architecture import Architecture
from light.models.behaviours import Behaviours
from light.models.encoder import Batch, Encoder
from light.models.interest import affinity, matches
from light.models.target_attention import TargetAttention
from light.models.tower import Tower
from light.ops import segments


class MidStage(keras.layers.Layer):
    """Lets each ad attend to the short history and to the kind's view of the long one."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture = architecture
        self.short = TargetAttention(architecture.heads)
        self.long = TargetAttention(architecture.heads)
        self.tower = Tower(architecture.hidden)
        self.built = True

    def hidden(
        self,
        encoder: Encoder,
        batch: Batch,
        splits: tf.Tensor,
        state: tf.Tensor | None,
        target: tf.Tensor,
    ) -> tf.Tensor:
        """[rows, the last hidden width]"""
        shape, requests = self.architecture, segments.owners(splits)
        ad = encoder.parts(batch, "ad") or [target]
        parts, shared = list(ad), encoder.parts(batch, "user", "context")
        if history := shape.group("history"):
            short = Behaviours.latest(history, batch, shape.short)
            tokens = encoder.tokens("history", short)
            parts += affinity(self.short(ad, tokens, splits, short.splits), target)
            if pairs := shape.shared_with_ad("history"):
                ids = [(short.columns[seen.name], batch[own.name]) for seen, own in pairs]
                parts.append(matches(short, ids, requests))
            sizes = tf.cast(segments.lengths(short.splits), tf.float32)
            shared.append(tf.math.log1p(sizes)[:, None] / 4)
        if state is not None:
            parts += affinity(self.long(ad, *state_memory(shape, state, splits)), target)
            parts += sketch.read(shape, state, batch, requests)
        elif history and shape.kind in ("sim", "eta"):
            found = self._search(encoder, batch, requests)
            rows = segments.each_alone(tf.size(requests))
            attended = self.long(ad, encoder.tokens("history", found), rows, found.splits)
            sizes = tf.cast(segments.lengths(found.splits), tf.float32)
            parts += [*affinity(attended, target), tf.math.log1p(sizes)[:, None]]
        return self.tower(parts, shared or None, requests)

    def _search(self, encoder: Encoder, batch: Batch, requests: tf.Tensor) -> Behaviours:
        shape = self.architecture
        history = Behaviours.latest(shape.group("history"), batch, shape.long)
        pairs = shape.shared_with_ad("history")
        if shape.kind == "sim":
            seen, own = next(pair for pair in pairs if pair[1].name == shape.category)
            return search.same_category(history, seen.name, batch[own.name], requests, shape.short)
        vectors = encoder.summed([seen for seen, _ in pairs], history.columns)
        targets = encoder.summed([own for _, own in pairs], batch)
        return search.nearest_by_simhash(history, vectors, targets, requests, shape.short)


def state_memory(
    shape: Architecture, state: tf.Tensor, splits: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The learnt part of `state` as the last three arguments of `TargetAttention`."""
    state = sketch.learnt(shape, state)
    _, slots, dim = state.shape
    return tf.reshape(state, [-1, dim]), splits, segments.each_alone(tf.shape(state)[0]) * slots
