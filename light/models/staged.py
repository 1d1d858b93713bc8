"""What the five kinds of model share: three stages, their heads, and the bias tower."""

from typing import Any

import tensorflow as tf

from light.errors import InputError
from light.models.architecture import Architecture
from light.models.bias import BiasTower
from light.models.click_model import ClickModel, Layer
from light.models.encoder import Batch
from light.models.inputs import Inputs
from light.models.own_layers import call_of
from light.models.projection import Projection


class StagedModel(ClickModel):
    """Runs whole, or in the three stages `pre`, `mid` and `post`.

    Args:
        architecture: features, kind and sizes.
        pre: a layer to apply to the learnt part of `state`, [requests, slots, dim], keeping `dim`.
        mid: a layer to apply to the mid stage's hidden units, [rows, units].
        post: a layer to apply to the post stage's hidden units, [rows, units].
        network: a layer to take the place of the mid stage's perceptron. It gets a dict of
            [rows, dim] vectors by feature, and gives hidden units or one logit for each row.
    """

    def __init__(
        self,
        architecture: Architecture,
        pre: Layer | None = None,
        mid: Layer | None = None,
        post: Layer | None = None,
        network: Layer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(architecture, **kwargs)
        self.network = network
        self.pre_stage, self.mid_stage, self.post_stage = self._stages()
        if pre is not None and not self.pre_stage:
            raise InputError('A layer in the pre stage needs the "pcdf" model and a history.')
        self.pre_layer, self.mid_layer, self.post_layer = pre, mid, post
        self.own_calls = {stage: call_of(stage, own) for stage, own in self.own_layers().items()}
        self.mid_head = Projection(1, name="mid_head")
        has_post = self.post_stage or post is not None
        self.post_head = Projection(1, name="post_head") if has_post else None
        self.bias_tower = BiasTower(name="bias") if architecture.group("bias") else None
        self._make_weights()
        if not self.mid_head.built:  # the network gives the logit itself
            del self.mid_head

    def pre(self, batch: Batch, training: bool = False) -> tf.Tensor | None:
        """From user and history columns, `state`; None if the model has no pre stage."""
        return None

    def mid(
        self, batch: Batch, splits: tf.Tensor, state: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """From user, context, ad and history columns, `hidden` and the logits of `mid_score`."""
        hidden, logits = self._mid(self.pull(batch), splits, state, training=False)
        return hidden, self._held_constant(logits)

    def post(
        self, batch: Batch, splits: tf.Tensor, state: tf.Tensor | None, hidden: tf.Tensor
    ) -> tf.Tensor:
        """From organic columns, the logits of `score`."""
        return self._held_constant(self._post(self.pull(batch), splits, state, hidden, False))

    def own_layers(self) -> dict[str, Layer]:
        layers = {"pre": self.pre_layer, "mid": self.mid_layer, "post": self.post_layer}
        layers["network"] = self.network
        return {stage: layer for stage, layer in layers.items() if layer is not None}

    def _stages(self) -> tuple[Any, Any, Any]:
        """New layers for the pre, mid and post stage. The first and the last may be None."""
        raise NotImplementedError

    def _mid_units(
        self, inputs: Inputs, splits: tf.Tensor, state: tf.Tensor | None
    ) -> tuple[Any, list[tf.Tensor]]:
        """The mid stage's hidden units or the network's vectors, and what the post stage needs."""
        raise NotImplementedError

    def _through(self, stage: str, inputs: Any, training: bool) -> tf.Tensor:
        """Applies the user's layer, if there is one."""
        return self.own_calls[stage](inputs, training) if stage in self.own_calls else inputs

    def _score(self, inputs: Inputs, splits: tf.Tensor, training: bool) -> tf.Tensor:
        return self._held_constant(self._logits(inputs, splits, training)[0])

    def _with_losses(self, inputs: Inputs, splits: tf.Tensor, training: bool) -> list[tf.Tensor]:
        logits = self._logits(inputs, splits, training)
        return self.bias_tower.as_shown(inputs, logits) if self.bias_tower else logits

    def _logits(self, inputs: Inputs, splits: tf.Tensor, training: bool) -> list[tf.Tensor]:
        state = self.pre(inputs, training)
        hidden, mid = self._mid(inputs, splits, state, training)
        if self.post_head is None:
            return [mid]
        return [self._post(inputs, splits, state, hidden, training), mid]

    def _mid(
        self, inputs: Inputs, splits: tf.Tensor, state: tf.Tensor | None, training: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        units, carried = self._mid_units(inputs, splits, state)
        units = self._through("mid", self._through("network", units, training), training)
        is_logit = self.network is not None and units.shape[1] == 1
        logits = units if is_logit else self.mid_head([units], form=inputs.form)
        logits += self.prior.value  # [rows, 1]
        return tf.concat([logits, units, *carried], axis=1), tf.reshape(logits, [-1])

    def _post(
        self,
        inputs: Inputs,
        splits: tf.Tensor,
        state: tf.Tensor | None,
        hidden: tf.Tensor,
        training: bool,
    ) -> tf.Tensor:
        logits, units = tf.split(hidden, [1, -1], axis=1)
        if self.post_stage:
            units = self.post_stage.hidden(inputs, splits, state, units)
        if self.post_head:
            logits += self.post_head([self._through("post", units, training)], form=inputs.form)
        return tf.reshape(logits, [-1])

    def _held_constant(self, logits: tf.Tensor) -> tf.Tensor:
        return self.bias_tower.held_constant(logits) if self.bias_tower else logits
