"""The stage that scores each ad against the user."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from light.models.architecture import Architecture
from light.models.behaviours import Behaviours
from light.models.inputs import Inputs
from light.models.interest import affinity, matches
from light.models.target_attention import TargetAttention
from light.models.tower import Tower
from light.ops import segments


class LongHistory(NamedTuple):
    """What a kind of model lets each ad see of the long history."""

    memory: tuple[tf.Tensor, tf.Tensor, tf.Tensor]
    """The vectors to attend to, and the splits of the rows and of those vectors."""
    counts: list[tf.Tensor]
    """Further inputs of the perceptron, each [rows, width]."""


class MidStage(keras.layers.Layer):
    """Lets each ad attend to the short history and to the kind's view of the long one."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.short = TargetAttention(architecture.heads, name="latest")
        self.long = TargetAttention(architecture.heads, name="long")
        self.tower = Tower(architecture.hidden, name="tower")
        self.built = True

    def hidden(
        self,
        inputs: Inputs,
        splits: tf.Tensor,
        target: tf.Tensor,
        long_history: Callable[[tf.Tensor], LongHistory | None],
    ) -> tf.Tensor:
        """[rows, the last hidden width]. `long_history` is given each row's request."""
        architecture, form, requests = inputs.architecture, inputs.form, segments.owners(splits)
        ad = inputs.parts("ad") or [target]
        parts, shared = list(ad), inputs.parts("user", "context")
        if history := architecture.group("history"):
            short = Behaviours.latest(history, inputs, architecture.short)
            tokens = inputs.tokens("history", short)
            parts += affinity(self.short(ad, tokens, splits, short.splits, form=form), target)
            if pairs := architecture.shared_with_ad("history"):
                ids = [(short.columns[seen.name], inputs[own.name]) for seen, own in pairs]
                parts.append(matches(short, ids, requests, form))
            sizes = tf.cast(segments.lengths(short.splits), tf.float32)
            shared.append(tf.math.log1p(sizes)[:, None] / 4)
            if long := long_history(requests):
                parts += [*affinity(self.long(ad, *long.memory, form=form), target), *long.counts]
        return self.tower(parts, shared or None, requests, form=form)
