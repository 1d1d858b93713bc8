"""The five kinds of model. Four of them differ only in what an ad sees of the long history."""

from functools import partial
from typing import Any

import tensorflow as tf

from light.errors import InputError
from light.models import search, sketch
from light.models.behaviours import Behaviours
from light.models.coarse import CoarseStage
from light.models.encoder import Batch
from light.models.inputs import Inputs
from light.models.mid import LongHistory, MidStage, MidVectors
from light.models.post import PostStage
from light.models.pre import PreStage
from light.models.staged import StagedModel
from light.models.vectors import FeatureVectors
from light.ops import segments


class Coarse(StagedModel, kind="coarse"):
    """The pre-ranking model: a perceptron over pooled embeddings."""

    def _stages(self) -> tuple[Any, Any, Any]:
        stage = CoarseStage if self.network is None else FeatureVectors
        return None, stage(self.architecture, name="mid"), None

    def _mid_units(
        self, inputs: Inputs, splits: tf.Tensor, state: tf.Tensor | None
    ) -> tuple[Any, list[tf.Tensor]]:
        return self.mid_stage.hidden(inputs, splits), []

    def _used(self, batch: Batch) -> Batch:
        organic = {feature.name for feature in self.architecture.group("organic")}
        return {name: column for name, column in batch.items() if name not in organic}


class Din(StagedModel, kind="din"):
    """Each ad attends to the short history and to the organic results."""

    def _stages(self) -> tuple[Any, Any, Any]:
        architecture = self.architecture
        post = PostStage(architecture, name="post") if architecture.group("organic") else None
        stage = MidStage if self.network is None else MidVectors
        return None, stage(architecture, name="mid"), post

    def _mid_units(
        self, inputs: Inputs, splits: tf.Tensor, state: tf.Tensor | None
    ) -> tuple[Any, list[tf.Tensor]]:
        target = self._target(inputs, splits)
        long_history = partial(self._long_history, inputs, splits, state)
        units = self.mid_stage.hidden(inputs, splits, target, long_history)
        return units, [self.post_stage.ad_context(inputs, target)] if self.post_stage else []

    def _long_history(
        self, inputs: Inputs, splits: tf.Tensor, state: tf.Tensor | None, requests: tf.Tensor
    ) -> LongHistory | None:
        return None

    def _target(self, inputs: Inputs, splits: tf.Tensor) -> tf.Tensor:
        """Each ad as a vector that can be compared with behaviours and organic results."""
        architecture = self.architecture
        own = list(dict.fromkeys(ad for _, ad in architecture.shared_with_ad("history", "organic")))
        own = own or [feature for feature in architecture.group("ad") if feature.kind != "number"]
        return inputs.summed(own, inputs) if own else tf.zeros([splits[-1], architecture.dim])

    def _whole_history(self, inputs: Inputs) -> Behaviours:
        return Behaviours.latest(self.architecture.group("history"), inputs, self.architecture.long)


class Pcdf(Din, kind="pcdf"):
    """Each ad also attends to `state`, into which the pre stage has encoded the long history."""

    def pre(self, batch: Batch, training: bool = False) -> tf.Tensor | None:
        if self.pre_stage is None:
            return None
        inputs = self.pull(batch)
        history = self._whole_history(inputs)
        vectors = self._through("pre", self.pre_stage.vectors(inputs, history), training)
        return sketch.append(inputs, vectors, history)

    def _stages(self) -> tuple[Any, Any, Any]:
        has_history = self.architecture.group("history")
        pre = PreStage(self.architecture, name="pre") if has_history else None
        return pre, *super()._stages()[1:]

    def _long_history(
        self, inputs: Inputs, splits: tf.Tensor, state: tf.Tensor | None, requests: tf.Tensor
    ) -> LongHistory:
        memory = sketch.memory(self.architecture, state, splits)
        return LongHistory(memory, sketch.read(inputs, state, requests))


class _Searching(Din):
    """Each ad also attends to a few behaviours that are picked for it from the long history."""

    def _stages(self) -> tuple[Any, Any, Any]:
        architecture = self.architecture
        if architecture.group("history") and not architecture.shared_with_ad("history"):
            kind = architecture.kind
            raise InputError(f'The "{kind}" model needs a history column `like` an ad column.')
        return super()._stages()

    def _long_history(
        self, inputs: Inputs, splits: tf.Tensor, state: tf.Tensor | None, requests: tf.Tensor
    ) -> LongHistory:
        found = self._search(inputs, self._whole_history(inputs), requests)
        rows = segments.each_alone(tf.size(requests))
        sizes = tf.cast(segments.lengths(found.splits), tf.float32)
        memory = inputs.tokens("history", found), rows, found.splits
        return LongHistory(memory, [tf.math.log1p(sizes)[:, None]])

    def _search(self, inputs: Inputs, history: Behaviours, requests: tf.Tensor) -> Behaviours:
        raise NotImplementedError


class Sim(_Searching, kind="sim"):
    """Picks the last behaviours of the ad's own category."""

    def _search(self, inputs: Inputs, history: Behaviours, requests: tf.Tensor) -> Behaviours:
        category, short = self.architecture.category, self.architecture.short
        seen = {ad.name: own.name for own, ad in self.architecture.shared_with_ad("history")[::-1]}
        if category not in seen:
            choices = ", ".join(reversed(seen))
            raise InputError(f'The "sim" model needs model.category, one of: {choices}.')
        ads = inputs[category]
        return search.same_category(history, seen[category], ads, requests, short, inputs.form)


class Eta(_Searching, kind="eta"):
    """Picks the behaviours whose embeddings are nearest to the ad's, by SimHash."""

    def _search(self, inputs: Inputs, history: Behaviours, requests: tf.Tensor) -> Behaviours:
        pairs, short = self.architecture.shared_with_ad("history"), self.architecture.short
        vectors = inputs.summed([seen for seen, _ in pairs], history.columns)
        targets = inputs.summed([own for _, own in pairs], inputs)
        return search.nearest_by_simhash(history, vectors, targets, requests, short, inputs.form)
