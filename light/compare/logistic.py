"""Logistic regression on a job's columns: the baseline that a deep model has to beat."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from light.models import Architecture, Feature
from light.models.architecture import Group
from light.models.encoder import Batch, Encoder
from light.ops import segments

_REQUEST_SIDE = ("user", "context", "history", "organic")


class Logistic(keras.Model):
    """A weight for each id of each column and for each scaled number. A list gives its ids' mean.

    It has as much of `ClickModel`'s interface as training and evaluation use.
    """

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        buckets = {feature.name: feature.buckets for feature in architecture.features}
        features = []
        for feature in architecture.features:
            in_sequence = feature.group in ("history", "organic")
            if feature.group == "bias" or (in_sequence and feature.kind == "number"):
                continue
            group: Group = "user" if feature.group in _REQUEST_SIDE else "ad"
            kind = "ids" if in_sequence else feature.kind
            features.append(
                Feature(feature.name, group, kind, buckets[feature.like or feature.name])
            )
        self.encoder = Encoder(Architecture(tuple(features), dim=1, id_dropout=0))
        self.slopes = {
            group: self.add_weight(shape=(2 * scaler.columns, 1), initializer="zeros")
            for group, scaler in self.encoder.scalers.items()
        }
        self.intercept = self.add_weight(shape=(), initializer="zeros")
        self.built = True

    def adapt(self, batches: Sequence[Batch], click_rate: float) -> None:
        self.encoder.adapt(batches)
        click_rate = np.clip(click_rate, 1e-4, 1 - 1e-4)
        self.intercept.assign(np.log(click_rate / (1 - click_rate)))

    def call(self, batch: Batch, splits: tf.Tensor) -> tf.Tensor:
        logits = tf.fill([splits[-1]], self.intercept.value)
        for group in ("user", "ad"):
            parts = self.encoder.parts(batch, group)
            if group in self.slopes:
                parts[-1] = parts[-1] @ self.slopes[group].value
            if parts:
                term = tf.reduce_sum(tf.concat(parts, axis=1), axis=1)
                logits += term if group == "ad" else tf.gather(term, segments.owners(splits))
        return logits

    def training_logits(self, batch: Batch, splits: tf.Tensor) -> list[tf.Tensor]:
        return [self.call(batch, splits)]
