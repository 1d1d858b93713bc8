"""The click model, in all its kinds."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from light.errors import InputError
from light.models import sketch
from light.models.architecture import Architecture, Feature
from light.models.behaviours import Behaviours
from light.models.bias import BiasTower
from light.models.coarse import CoarseStage
from light.models.encoder import Batch, Encoder
from light.models.mid import MidStage
from light.models.post import PostStage
from light.models.pre import PreStage
from light.models.projection import Projection
from light.ops import segments

Layer: TypeAlias = keras.layers.Layer


@keras.saving.register_keras_serializable("light")
class ClickModel(keras.Model):
    """Gives each row's click logit, whole or in the three stages `pre`, `mid` and `post`.

    `Feature` says what a batch holds. `splits`, int64 [requests + 1], marks each request's rows.
    All weights exist once the constructor returns; `keras.utils.set_random_seed` seeds them.

    Args:
        architecture: features, kind and sizes.
        pre: a layer to apply to the learnt part of `state`, [requests, slots, dim], keeping `dim`.
        mid: a layer to apply to the mid stage's hidden units, [rows, units].
        post: a layer to apply to the post stage's hidden units, [rows, units].
    """

    def __init__(
        self,
        architecture: Architecture,
        pre: Layer | None = None,
        mid: Layer | None = None,
        post: Layer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        _check(architecture)
        shape = self.architecture = architecture
        coarse = shape.kind == "coarse"
        has_state = shape.kind == "pcdf" and shape.group("history")
        if pre is not None and not has_state:
            raise InputError('A layer in the pre stage needs the "pcdf" model and a history.')
        self.encoder = Encoder(shape)
        self.pre_stage = PreStage(shape) if has_state else None
        self.mid_stage = CoarseStage(shape) if coarse else MidStage(shape)
        self.post_stage = PostStage(shape) if shape.group("organic") and not coarse else None
        self.pre_layer, self.mid_layer, self.post_layer = pre, mid, post
        self.mid_head = Projection(1)
        self.post_head = Projection(1) if self.post_stage or post is not None else None
        self.bias_tower = BiasTower() if shape.group("bias") else None
        self.prior = self.add_weight(shape=(), initializer="zeros", trainable=False, name="prior")
        self.training_logits({f.name: _blank(f) for f in shape.features}, training=False)
        self.built = True

    def adapt(self, batches: Sequence[Batch], click_rate: float) -> None:
        """Fits the scaling of numbers to some batches, and starts the scores at `click_rate`."""
        self.encoder.adapt(batches)
        click_rate = np.clip(click_rate, 1e-4, 1 - 1e-4)
        self.prior.assign(np.log(click_rate / (1 - click_rate)))

    def call(
        self, batch: Batch, splits: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        """[rows] logits, with bias features held constant. Without `splits`, a row is a request."""
        return self._held_constant(self._logits(batch, splits, training)[0])

    def training_logits(
        self, batch: Batch, splits: tf.Tensor | None = None, training: bool = True
    ) -> list[tf.Tensor]:
        """All logits that have a loss, the final score's first. These see the bias features."""
        logits = self._logits(batch, splits, training)
        if self.bias_tower is None:
            return logits
        return self.bias_tower.as_shown(self.encoder.parts(batch, "bias"), logits)

    def pre(self, batch: Batch, training: bool = False) -> tf.Tensor | None:
        """From user and history columns, `state`; None if the model has no pre stage."""
        if self.pre_stage is None:
            return None
        shape = self.architecture
        history = Behaviours.latest(shape.group("history"), batch, shape.long)
        vectors = self.pre_stage.vectors(self.encoder, batch, history)
        return sketch.append(shape, _apply(self.pre_layer, vectors, training), history)

    def mid(
        self, batch: Batch, splits: tf.Tensor, state: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """From user, context, ad and history columns, `hidden` and the logits of `mid_score`."""
        hidden, logits = self._mid(batch, splits, state, training=False)
        return hidden, self._held_constant(logits)

    def post(
        self, batch: Batch, splits: tf.Tensor, state: tf.Tensor | None, hidden: tf.Tensor
    ) -> tf.Tensor:
        """From organic columns, the logits of `score`."""
        return self._held_constant(self._post(batch, splits, state, hidden, training=False))

    def _logits(self, batch: Batch, splits: tf.Tensor | None, training: bool) -> list[tf.Tensor]:
        if splits is None:
            first = batch[self.architecture.features[0].name]
            count = first.nrows() if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]
            splits = segments.each_alone(count)
        state = self.pre(batch, training)
        hidden, mid = self._mid(batch, splits, state, training)
        if self.post_head is None:
            return [mid]
        return [self._post(batch, splits, state, hidden, training), mid]

    def _mid(
        self, batch: Batch, splits: tf.Tensor, state: tf.Tensor | None, training: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        if isinstance(self.mid_stage, CoarseStage):
            units = self.mid_stage.hidden(self.encoder, batch, splits)
        else:
            target = self._target(batch, splits)
            units = self.mid_stage.hidden(self.encoder, batch, splits, state, target)
        units = _apply(self.mid_layer, units, training)
        logits = self.mid_head([units]) + self.prior.value  # [rows, 1]
        ad_context = [self.post_stage.ad_context(batch, target)] if self.post_stage else []
        return tf.concat([logits, units, *ad_context], axis=1), tf.reshape(logits, [-1])

    def _post(
        self,
        batch: Batch,
        splits: tf.Tensor,
        state: tf.Tensor | None,
        hidden: tf.Tensor,
        training: bool,
    ) -> tf.Tensor:
        logits, units = tf.split(hidden, [1, -1], axis=1)
        if self.post_stage:
            units = self.post_stage.hidden(self.encoder, batch, splits, state, units)
        if self.post_head:
            logits += self.post_head([_apply(self.post_layer, units, training)])
        return tf.reshape(logits, [-1])

    def _target(self, batch: Batch, splits: tf.Tensor) -> tf.Tensor:
        """Each ad as a vector that can be compared with behaviours and organic results."""
        shape = self.architecture
        own = list(dict.fromkeys(ad for _, ad in shape.shared_with_ad("history", "organic")))
        own = own or [feature for feature in shape.group("ad") if feature.kind != "number"]
        return self.encoder.summed(own, batch) if own else tf.zeros([splits[-1], shape.dim])

    def _held_constant(self, logits: tf.Tensor) -> tf.Tensor:
        return self.bias_tower.held_constant(logits) if self.bias_tower else logits

    def get_config(self) -> dict[str, Any]:
        layers = {"pre": self.pre_layer, "mid": self.mid_layer, "post": self.post_layer}
        return {
            "name": self.name,
            "architecture": dataclasses.asdict(self.architecture),
            "layers": keras.saving.serialize_keras_object(layers),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ClickModel":
        architecture = keras.saving.deserialize_keras_object(config["architecture"])
        layers = keras.saving.deserialize_keras_object(config["layers"])
        return cls(Architecture.from_dict(architecture), **layers, name=config["name"])


def _apply(layer: Layer | None, inputs: tf.Tensor, training: bool) -> tf.Tensor:
    return inputs if layer is None else layer(inputs, training=training)


def _blank(feature: Feature) -> tf.Tensor | tf.RaggedTensor:
    """The column for one request of one row."""
    value = tf.zeros([1], tf.float32 if feature.kind == "number" else tf.int64)
    if feature.kind == "ids" or feature.group in ("history", "organic"):
        return tf.RaggedTensor.from_row_splits(value, tf.constant([0, 1], tf.int64), validate=False)
    return value


def _check(shape: Architecture) -> None:
    if not shape.group("history"):
        return
    shared = [ad.name for _, ad in shape.shared_with_ad("history")]
    if shape.kind in ("sim", "eta") and not shared:
        raise InputError(f'The "{shape.kind}" model needs a history column `like` an ad column.')
    if shape.kind == "sim" and shape.category not in shared:
        raise InputError(f'The "sim" model needs model.category, one of: {", ".join(shared)}.')
