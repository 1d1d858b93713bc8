"""Random Keras models with their data, and stock `fit` as the oracle."""

import random

import keras
import keras_rs
import numpy as np
import tensorflow as tf
from keras import layers, ops
from tensorflow.python.eager import context

import light

ROWS, IDS, LENGTH = 83, 13, 5  # so few ids that each batch repeats some, and misses others


def data(seed=0, rows=ROWS):
    generator = np.random.default_rng(seed)
    lists = generator.integers(1, IDS, (rows, LENGTH))
    lists[np.arange(LENGTH) > generator.integers(LENGTH, size=(rows, 1))] = 0
    x = {
        "a": generator.integers(IDS, size=rows),
        "b": generator.integers(-IDS, IDS, (rows, 1)).astype("int32"),
        "c": generator.integers(40 * IDS, size=rows).astype("float32"),
        "list": lists,
        "shares": generator.random((rows, LENGTH), "float32") * (lists > 0),
        "numbers": generator.normal(size=(rows, 3)).astype("float32"),
    }
    return x, (x["a"] % 2 == (x["numbers"][:, 0] > 0)).astype("float32")[:, None]


def inputs():
    return {n: keras.Input(v.shape[1:], dtype=v.dtype.name, name=n) for n, v in data()[0].items()}


class Attention(layers.Layer):
    """Its weights for the sum are learnt, so they cannot be folded into the lookup."""

    def call(self, query, keys, mask):
        scores = ops.sum(keys * query[:, None], -1) - 1e9 * ops.cast(~mask, "float32")
        return ops.sum(keys * ops.softmax(scores)[..., None], 1)


class OwnTable(layers.Layer):
    def __init__(self, dim):
        super().__init__()
        self.table = self.add_weight((IDS, dim), "uniform")

    def call(self, ids):
        return tf.gather(self.table, ids)


def parts(dim):
    """Each makes some layers, and returns a function from the inputs to a [batch, dim] vector."""

    def table(rows=IDS, **options):
        return layers.Embedding(rows, dim, **options)

    def single():
        own = table()
        return [own], lambda x: own(x["a"])

    def negative():
        own, flatten = table(), layers.Flatten()
        return [own, flatten], lambda x: flatten(own(x["b"]))

    def from_floats():
        own = table(40 * IDS)
        return [own], lambda x: own(x["c"])

    def frozen():
        own = table(weights=np.linspace(-1, 1, IDS * dim).reshape(IDS, dim), trainable=False)
        return [own], lambda x: own(x["a"])

    def masked_mean():
        own, pool = table(mask_zero=True), layers.GlobalAveragePooling1D()
        return [own, pool], lambda x: pool(own(x["list"]))

    def plain_mean():
        own = table()
        return [own], lambda x: ops.mean(own(x["list"]), 1)

    def twice():
        own = table()
        return [own], lambda x: own(x["a"]) * ops.sum(own(x["list"]), -2) * 20

    def two_users():
        own = table()

        def vector(x):
            vectors = own(x["list"])
            return ops.sum(vectors, 1) + ops.max(vectors, 1)

        return [own], vector

    def reduced():
        own = keras_rs.layers.EmbedReduce(
            IDS, dim, combiner=random.choice(["mean", "sum", "sqrtn"])
        )
        return [own], lambda x: own(x["list"], x["shares"])

    def reduced_single():
        own = keras_rs.layers.EmbedReduce(IDS, dim)
        return [own], lambda x: own(x["a"])

    def attended():
        own, attention = table(), Attention()
        return [own, attention], lambda x: attention(
            own(x["a"]), own(x["list"]), ops.greater(x["list"], 0)
        )

    def sequence():
        first, second, dense = table(), table(), layers.Dense(dim, "relu")
        return [first, second, dense], lambda x: ops.sum(
            dense(ops.concatenate([first(x["list"]), second(x["list"])], -1)), 1
        )

    def nested():
        own = keras.Sequential([table(), layers.Flatten(), layers.Dense(dim, "tanh")])
        return [own], lambda x: own(x["list"])

    def lights():
        own = light.models.Embedding(IDS, dim, pool=True)
        return [own], lambda x: own(x["list"] - 1)

    def own_table():
        own = OwnTable(dim)
        return [own], lambda x: own(x["a"])

    return [value for name, value in locals().items() if name not in ("dim", "table")]


class Subclassed(keras.Model):
    def __init__(self, own_layers, forward):
        super().__init__()
        self.own_layers, self.forward = own_layers, forward

    def call(self, x):
        return self.forward(x)


def model(seed, outputs=1):
    """Every part comes within 15 seeds."""
    keras.utils.set_random_seed(seed)
    dim = random.choice([1, 3, 8, 19])
    kinds = parts(dim)
    chosen = [kind() for kind in [kinds[seed % len(kinds)], *random.choices(kinds, k=3)]]
    join = random.choice(["concatenate", "stack", "add", "both"])
    extra = [layers.BatchNormalization(), layers.Dropout(0.3), keras_rs.layers.FeatureCross()]
    tower = [layers.Dense(11, "relu"), *random.sample(extra, seed % 3)]
    heads = [layers.Dense(1, "sigmoid", name=f"head{n}") for n in range(outputs)]

    def forward(x):
        vectors = [vector(x) for _, vector in chosen]
        stacked = ops.stack(vectors, 1)
        pieces = {
            "concatenate": vectors,
            "stack": [ops.reshape(stacked, (-1, 4 * dim)), ops.square(ops.sum(stacked, 1))],
            "add": [vectors[0] + vectors[1], *vectors[2:]],
            "both": [*vectors, ops.sum(stacked, 1), vectors[0]],
        }[join]
        units = ops.concatenate([pieces[0], x["numbers"], *pieces[1:]], -1)
        for layer in tower:
            units = layer(units)
        return heads[0](units) if outputs == 1 else [head(units) for head in heads]

    if seed % 2:
        return Subclassed([[own for own, _ in chosen], tower, heads], forward)
    return keras.Model(x := inputs(), forward(x))


def small():
    """Two tables, of which one is used twice, in layers that Keras can load by itself."""
    keras.utils.set_random_seed(0)
    x, items = inputs(), layers.Embedding(IDS, 4, mask_zero=True, name="items")
    seen = layers.GlobalAveragePooling1D()(items(x["list"]))
    users = layers.Embedding(40 * IDS, 3, name="users")(x["c"])
    joined = layers.Concatenate()([layers.Flatten()(items(x["b"])), seen, users, x["numbers"]])
    return keras.Model(x, layers.Dense(1, "sigmoid")(layers.Dense(5, "relu")(joined)))


def state(model):
    variables = [*model.weights, *model.optimizer.variables]
    return [np.asarray(variable.numpy(), "float64") for variable in variables]


def assert_close(ours, theirs, tolerance=2e-4):
    for own, stock in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own, stock, rtol=tolerance, atol=tolerance / 20)


def fitted(make, optimizer, accelerate, compiling=None, batches=None, **fitting):
    model = make()
    model.compile(optimizer(), **{"loss": "binary_crossentropy"} | (compiling or {}))
    fitting = {"epochs": 2, "batch_size": 16, "shuffle": False, "verbose": 0} | fitting
    accelerate(model).fit(*batches or data(), **fitting)
    return model


def assert_as_stock(make, optimizer, compiling=None, batches=None, lazy=False, **fitting):
    """Returns the accelerated model."""
    stock, ours = (
        fitted(make, optimizer, accelerate, compiling, batches, **fitting)
        for accelerate in (lambda model: model, lambda model: light.accelerate(model, lazy=lazy))
    )
    assert_close(state(ours), state(stock))
    assert list(ours.history.history) == list(stock.history.history)
    assert_close(ours.history.history.values(), stock.history.history.values())
    return ours


def op_types(model):
    """Of the ops that one training step runs."""
    with context.collect_graphs(optimized=True) as graphs:
        model.train_on_batch(*data(rows=7))
    return [node.op for graph in graphs for node in graph.node]
