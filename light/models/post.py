"""The stage that sets each ad beside the page's organic results."""

from typing import Any

import keras
import tensorflow as tf

from light.models import sketch
from light.models.architecture import Architecture
from light.models.behaviours import Behaviours
from light.models.inputs import Inputs
from light.models.interest import affinity, matches
from light.models.target_attention import TargetAttention
from light.models.tower import Tower
from light.ops import segments

_EXACT = 1 << 24  # float32 holds smaller integers exactly


class PostStage(keras.layers.Layer):
    """Lets each ad attend to the organic results, and to `state` again."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture = architecture
        self.organic = TargetAttention(architecture.heads, name="organic")
        self.long = TargetAttention(1, name="long")
        self.tower = Tower(architecture.hidden[-1:], name="tower")
        self.built = True

    def ad_context(self, inputs: Inputs, target: tf.Tensor) -> tf.Tensor:
        """What this stage needs of the ad, which it does not see: its target, then its ids."""
        ids = [_shortened(inputs.keys_of(own, inputs[own])) for _, own in self._pairs()]
        return tf.concat([target, *(tf.cast(each[:, None], tf.float32) for each in ids)], axis=1)

    def hidden(
        self, inputs: Inputs, splits: tf.Tensor, state: tf.Tensor | None, carried: tf.Tensor
    ) -> tf.Tensor:
        """From the mid stage's hidden units followed by the ad context, to this stage's units."""
        pairs, form = self._pairs(), inputs.form
        hidden, target, own = tf.split(carried, [-1, self.architecture.dim, len(pairs)], axis=1)
        results = Behaviours.ranked(self.architecture.group("organic"), inputs)
        tokens = inputs.tokens("organic", results)
        attended = self.organic([target], tokens, splits, results.splits, form=form)
        parts = [hidden, *affinity(attended, target)]
        if pairs:
            own = tf.unstack(tf.cast(own, tf.int64), axis=1)
            seen = [_shortened(inputs.keys_of(name, results.columns[name])) for name, _ in pairs]
            ids = list(zip(seen, own, strict=True))
            parts.append(matches(results, ids, segments.owners(splits), form))
        if state is not None:
            memory = sketch.memory(self.architecture, state, splits)
            parts += affinity(self.long([hidden], *memory, form=form), target)
        return self.tower(parts, form=form)

    def _pairs(self) -> list[tuple[str, str]]:
        pairs = self.architecture.shared_with_ad("organic")
        return [(seen.name, own.name) for seen, own in pairs if own.kind == "id"]


def _shortened(ids: tf.Tensor) -> tf.Tensor:
    return tf.minimum(ids, ids % _EXACT)  # -1 stays
