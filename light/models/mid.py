"""The stage that scores each ad against the user."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from light.models.architecture import Architecture
from light.models.behaviours import Behaviours
from light.models.inputs import Inputs
from light.models.interest import affinity, matches
from light.models.projection import Projection
from light.models.target_attention import TargetAttention
from light.models.tower import Tower
from light.models.vectors import FeatureVectors
from light.ops import segments


class LongHistory(NamedTuple):
    """What a kind of model lets each ad see of the long history."""

    memory: tuple[tf.Tensor, tf.Tensor, tf.Tensor]
    """The vectors to attend to, and the splits of the rows and of those vectors."""
    counts: list[tf.Tensor]
    """Further inputs of the perceptron, each [rows, width]."""


class _Attending(keras.layers.Layer):
    """Lets each ad attend to the short history and to the kind's view of the long one."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.short = TargetAttention(architecture.heads, name="latest")
        self.long = TargetAttention(architecture.heads, name="long")

    def _findings(
        self,
        inputs: Inputs,
        splits: tf.Tensor,
        requests: tf.Tensor,
        ad: list[tf.Tensor],
        long_history: Callable[[tf.Tensor], LongHistory | None],
    ) -> Iterator[tuple[str, tf.Tensor]]:
        """What the history says of each ad.

        "short" and "long" are [rows, heads, dim], "counts" [rows, width], and "size" [requests, 1].
        """
        architecture, form = inputs.architecture, inputs.form
        if not (history := architecture.group("history")):
            return
        short = Behaviours.latest(history, inputs, architecture.short)
        tokens = inputs.tokens("history", short)
        yield "short", self.short(ad, tokens, splits, short.splits, form=form)
        if pairs := architecture.shared_with_ad("history"):
            ids = [(short.columns[seen.name], inputs[own.name]) for seen, own in pairs]
            yield "counts", matches(short, ids, requests, form)
        sizes = tf.cast(segments.lengths(short.splits), tf.float32)
        yield "size", tf.math.log1p(sizes)[:, None] / 4
        if long := long_history(requests):
            yield "long", self.long(ad, *long.memory, form=form)
            yield from (("counts", each) for each in long.counts)


class MidStage(_Attending):
    """A perceptron over the features and what the history says."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(architecture, **kwargs)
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
        requests, ad = segments.owners(splits), inputs.parts("ad") or [target]
        parts, shared = list(ad), inputs.parts("user", "context")
        for name, found in self._findings(inputs, splits, requests, ad, long_history):
            if name == "size":
                shared.append(found)
            else:
                parts += [found] if name == "counts" else affinity(found, target)
        return self.tower(parts, shared or None, requests, form=inputs.form)


class MidVectors(_Attending):
    """The same as vectors, for the user's network."""

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(architecture, **kwargs)
        self.features = FeatureVectors(architecture, name="features")
        self.counts = Projection(architecture.dim, name="counts")
        self.built = True

    def hidden(
        self,
        inputs: Inputs,
        splits: tf.Tensor,
        target: tf.Tensor,
        long_history: Callable[[tf.Tensor], LongHistory | None],
    ) -> dict[str, tf.Tensor]:
        """By name, [rows, dim]: the features, and then what the history says."""
        vectors = self.features.hidden(inputs, splits)
        if not inputs.architecture.group("history"):
            return vectors
        requests, ad = segments.owners(splits), inputs.parts("ad") or [target]
        more: dict[str, tf.Tensor] = {}
        counts = []
        for name, found in self._findings(inputs, splits, requests, ad, long_history):
            if name in ("short", "long"):
                heads = enumerate(tf.unstack(found, axis=1))
                more |= {f"{name}_attention_{number}": head for number, head in heads}
            else:
                counts.append(tf.gather(found, requests) if name == "size" else found)
        more["history_counts"] = self.counts(counts, form=inputs.form)
        for name, vector in more.items():
            while name in vectors:
                name += "_"
            vectors[name] = vector
        return vectors
