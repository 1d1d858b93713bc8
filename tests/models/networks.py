"""Networks as users write them. This is also a file for `--layers`."""

import keras
import keras_rs
from keras import ops


class Dcn(keras.layers.Layer):
    """Gives hidden units, and has all that keeps state or adds to the loss."""

    def __init__(self, units=6, activation="relu", dropout=0.1, **kwargs):
        super().__init__(**kwargs)
        self.cross = keras_rs.layers.FeatureCross(3, kernel_regularizer=keras.regularizers.L2(1e-4))
        self.norm, self.dropout = keras.layers.BatchNormalization(), keras.layers.Dropout(dropout)
        self.dense = keras.layers.Dense(units, activation)

    def call(self, vectors, training=False):
        joined = ops.concatenate(list(vectors.values()), axis=1)
        return self.dense(self.dropout(self.norm(self.cross(joined))))


class DeepFm(keras.Model):
    """Gives a logit of shape [rows]."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.deep = keras.Sequential([keras.layers.Dense(5, "relu"), keras.layers.Dense(1)])

    def call(self, vectors):
        fields = ops.stack(list(vectors.values()), axis=1)
        pairs = ops.square(ops.sum(fields, axis=1)) - ops.sum(ops.square(fields), axis=1)
        deep = self.deep(ops.concatenate(list(vectors.values()), axis=1))
        return 0.5 * ops.sum(pairs, axis=1) + deep[:, 0]


def layers():
    return {"network": Dcn()}
