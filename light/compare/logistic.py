"""Logistic regression on a job's columns: the baseline that a deep model has to beat."""

from dataclasses import replace
from typing import Any

import tensorflow as tf

from light.models import Architecture, ClickModel
from light.models.architecture import Group
from light.models.inputs import Inputs
from light.ops import segments

_REQUEST_SIDE = ("user", "context", "history", "organic")


class Logistic(ClickModel):
    """A weight for each id of each column and each scaled number. A list gives its ids' mean."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        owners, features = architecture.owners(), []
        for feature in architecture.features:
            in_sequence = feature.group in ("history", "organic")
            if feature.group == "bias" or (in_sequence and feature.kind == "number"):
                continue
            group: Group = "user" if feature.group in _REQUEST_SIDE else "ad"
            kind = "ids" if in_sequence else feature.kind
            owner = owners.get(feature.name, feature)
            features.append(replace(owner, name=feature.name, group=group, kind=kind))
        super().__init__(Architecture(tuple(features), dim=1, id_dropout=0), **kwargs)
        self.slopes = {
            group: self.add_weight((2 * scaler.columns, 1), "zeros", name=f"{group}_slopes")
            for group, scaler in self.encoder.scalers.items()
        }
        self.intercept = self.add_weight((), "zeros", name="intercept")
        self.built = True

    def _score(self, inputs: Inputs, splits: tf.Tensor, training: bool) -> tf.Tensor:
        logits = tf.fill([splits[-1]], self.prior.value + self.intercept.value)
        for group in ("user", "ad"):
            parts = inputs.parts(group)
            if group in self.slopes:
                parts[-1] = parts[-1] @ self.slopes[group].value
            if parts:
                term = tf.reduce_sum(tf.concat(parts, axis=1), axis=1)
                logits += term if group == "ad" else tf.gather(term, segments.owners(splits))
        return logits
