"""The interface of all click models."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from light.errors import InputError
from light.models.architecture import Architecture, Feature
from light.models.embedding import Embedding
from light.models.encoder import LISTS, Batch, Encoder
from light.models.inputs import Inputs
from light.models.own_layers import OwnCall
from light.models.vectors import FeatureVectors
from light.ops import segments
from light.ops.forms import Form, default_form
from light.tables import LayerTable, Source, Table, Training

Layer: TypeAlias = keras.layers.Layer


@keras.saving.register_keras_serializable("light")
class ClickModel(keras.Model):
    """Gives each row's click logit. The constructor returns the class of the architecture's kind.

    `Feature` says what a batch holds. `splits`, int64 [requests + 1], marks each request's rows.
    All weights exist once the constructor returns; `keras.utils.set_random_seed` seeds them.
    """

    _kinds: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind:
            ClickModel._kinds[kind] = keras.saving.register_keras_serializable("light")(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> "ClickModel":
        if cls is ClickModel:
            cls = cls._kinds[(args[0] if args else kwargs["architecture"]).kind]
        return super().__new__(cls, *args, **kwargs)

    def __init__(self, architecture: Architecture, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.architecture = architecture
        self.own_calls: dict[str, OwnCall] = {}
        self.encoder = Encoder(architecture, name="encoder")
        self.prior = self.add_weight(shape=(), initializer="zeros", trainable=False, name="prior")

    def adapt(self, batches: Sequence[Batch], click_rate: float) -> None:
        """Fits the scaling of numbers to some batches, and starts the scores at `click_rate`."""
        self.encoder.adapt(batches)
        click_rate = np.clip(click_rate, 1e-4, 1 - 1e-4)
        self.prior.assign(np.log(click_rate / (1 - click_rate)))

    def pull(
        self,
        batch: Batch,
        form: Form | None = None,
        training: Training | None = None,
        sources: Mapping[str, Source] | None = None,
    ) -> Inputs:
        """The batch with its rows, and with the choices of a call. Every method takes either."""
        if isinstance(batch, Inputs):
            return batch
        return Inputs(self.encoder, self._used(batch), form or default_form(), training, sources)

    def call(
        self, batch: Batch, splits: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        """[rows] logits, with bias features held constant. Without `splits`, a row is a request."""
        if training:
            self.encoder.refuse_keyed()
        return self._score(self.pull(batch), self._splits(batch, splits), training)

    def training_logits(
        self, batch: Batch, splits: tf.Tensor | None = None, training: bool = True
    ) -> list[tf.Tensor]:
        """All logits that have a loss, the final score's first. These see the bias features."""
        return self._with_losses(self.pull(batch), self._splits(batch, splits), training)

    def vectors_of(self, feature: str, ids: tf.Tensor) -> tf.Tensor:
        """[ids, dim], for some buckets or keys of an id feature."""
        inputs = Inputs(self.encoder, {feature: ids}, default_form())
        [(_, rows)] = inputs.embeddings(inputs)
        origins = [each for each in self._flatten_layers() if isinstance(each, FeatureVectors)]
        return rows + origins[0].origin(feature) if origins else rows

    def own_layers(self) -> dict[str, Layer]:
        """The user's, by stage."""
        return {}

    def layer_tables(self) -> dict[str, Table]:
        """New tables over the variables of the user's own `Embedding` layers, by their names."""
        layers = [each for own in self.own_layers().values() for each in own._flatten_layers()]
        embeddings = [layer for layer in layers if isinstance(layer, Embedding)]
        if keyed := [layer.name for layer in embeddings if layer.input_dim is None]:
            raise InputError(
                f'The layer "{keyed[0]}" is a keyed table, which a job cannot hold among your own '
                "layers. Make its ids a feature of the job, or give it a number of buckets."
            )
        tables = {id(layer.embeddings) for layer in embeddings}
        return {
            name: LayerTable(weight.value)
            for name, weight in self.named_variables().items()
            if id(weight) in tables and weight.trainable
        }

    def named_variables(self) -> dict[str, keras.Variable]:
        """Checkpoints store them by these names, which are those of the layers that lead to each.

        So a layer's name must never change. TensorFlow also adds gradients in the order of them.
        Keras names a user's layers by how many came before, so their variables are numbered.
        """
        stages = {id(layer): stage for stage, layer in reversed(self.own_layers().items())}

        def walk(layer: Layer, path: str) -> Iterator[tuple[str, keras.Variable]]:
            if stage := stages.get(id(layer)):
                yield from ((f"own/{stage}/{n}", each) for n, each in enumerate(layer.variables))
                return
            inner = {id(each) for child in layer._layers for each in child.variables}
            yield from ((path + v.name, v) for v in layer.variables if id(v) not in inner)
            for child in layer._layers:
                yield from walk(child, f"{path}{child.name}/")

        names = {id(variable): name for name, variable in reversed(list(walk(self, "")))}
        return {names[id(variable)]: variable for variable in self.variables}

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "architecture": dataclasses.asdict(self.architecture),
            "layers": keras.saving.serialize_keras_object(self.own_layers()),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ClickModel":
        architecture = keras.saving.deserialize_keras_object(config["architecture"])
        layers = keras.saving.deserialize_keras_object(config["layers"])
        return cls(Architecture.from_dict(architecture), **layers, name=config["name"])

    def _score(self, inputs: Inputs, splits: tf.Tensor, training: bool) -> tf.Tensor:
        raise NotImplementedError

    def _with_losses(self, inputs: Inputs, splits: tf.Tensor, training: bool) -> list[tf.Tensor]:
        return [self._score(inputs, splits, training)]

    def _used(self, batch: Batch) -> Batch:
        """The columns to pull rows for."""
        return batch

    def _make_weights(self) -> None:
        self.training_logits({f.name: _blank(f) for f in self.architecture.features}, None, False)
        self.built = True

    def _splits(self, batch: Batch, splits: tf.Tensor | None) -> tf.Tensor:
        if splits is not None:
            return splits
        first = batch[self.architecture.features[0].name]
        count = first.nrows() if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]
        return segments.each_alone(count)


def _blank(feature: Feature) -> tf.Tensor | tf.RaggedTensor:
    """The column for one request of one row."""
    value = tf.zeros([1], tf.float32 if feature.kind == "number" else tf.int64)
    if feature.kind == "ids" or feature.group in LISTS:
        return tf.RaggedTensor.from_row_splits(value, tf.constant([0, 1], tf.int64), validate=False)
    return value
