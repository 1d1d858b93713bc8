"""Four models as teams write them. Each dense part is written once, for Keras and PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import keras_rs
import numpy as np

RATE, FIRST_SQUARES = 0.01, 0.1  # of Adagrad
SMALL = 100_000  # the most rows of any table but the two large ones
NUMBERS, HISTORY = 13, 50


class Feature(NamedTuple):
    name: str
    table: str
    dim: int
    length: int = 0
    """Of a list, which is padded with 0."""
    pooled: bool = True


class Design(NamedTuple):
    blocks: dict[str, list[Feature]]
    """The vectors of each block are concatenated, and go to `network` under its name."""
    network: Callable[..., Any]
    """Takes `keras.ops` or `torch`, a function that applies a named dense layer, and the blocks."""
    mostly_dense: bool = False

    @property
    def features(self) -> list[Feature]:
        return [feature for block in self.blocks.values() for feature in block]


def rows_of(table: str, large: int) -> int:
    return large if table.split("_")[0] in ("user", "item") else min(large, SMALL)


def width(block: list[Feature]) -> int:
    return sum(each.dim * (1 if each.pooled else each.length) for each in block)


def _ids(names: list[str], dim: int, suffix: str = "") -> list[Feature]:
    return [Feature(name, name + suffix, dim) for name in names]


def _fields(count: int, first: int = 0) -> list[str]:
    return [f"field{number}" for number in range(first, first + count)]


def _perceptron(dense: Any, name: str, units: Any, *widths: int) -> Any:
    for number, each in enumerate(widths):
        units = dense(f"{name}{number}", units, each, relu=number < len(widths) - 1)
    return units


def _dcn(xp: Any, dense: Any, vectors: Any, numbers: Any) -> Any:
    crossed = first = xp.concatenate([vectors, numbers], 1)
    for layer in range(2):
        low_rank = dense(f"down{layer}", crossed, 64)
        crossed = first * dense(f"up{layer}", low_rank, first.shape[1]) + crossed
    return _perceptron(dense, "deep", crossed, 256, 128, 1)


def _deepfm(xp: Any, dense: Any, vectors: Any, linear: Any, numbers: Any) -> Any:
    fields = xp.reshape(vectors, (-1, 26, 16))
    pairs = xp.sum(xp.square(xp.sum(fields, 1)), 1) - xp.sum(xp.square(vectors), 1)
    deep = _perceptron(dense, "deep", xp.concatenate([vectors, numbers], 1), 128, 64, 1)
    return deep + (xp.sum(linear, 1) + pairs / 2)[:, None]


def _two_towers(xp: Any, dense: Any, item: Any, user: Any, numbers: Any) -> Any:
    user = _perceptron(dense, "user", xp.concatenate([user, numbers], 1), 128, 64)
    return xp.sum(user * _perceptron(dense, "item", item, 128, 64), 1)[:, None]


def _attention(xp: Any, dense: Any, fields: Any, item: Any, history: Any, numbers: Any) -> Any:
    history = xp.reshape(history, (-1, HISTORY, item.shape[1]))
    pairs = xp.concatenate([history, history * item[:, None]], 2)
    interest = xp.sum(history * xp.softmax(_perceptron(dense, "score", pairs, 32, 1), 1), 1)
    return _perceptron(
        dense, "deep", xp.concatenate([fields, item, interest, numbers], 1), 128, 64, 1
    )


_CRITEO = ["user", "item", *_fields(24)]
DESIGNS = {
    "DCN-V2": Design(
        {
            "vectors": _ids([*_CRITEO, *_fields(4, 24)], 16)
            + [Feature(f"list{n}", f"list{n}", 16, 20) for n in range(3)]
        },
        _dcn,
        mostly_dense=True,
    ),
    "DeepFM": Design(
        {"vectors": _ids(_CRITEO, 16), "linear": _ids(_CRITEO, 1, "_linear")}, _deepfm
    ),
    "two towers": Design(
        {
            "item": _ids([*_fields(3), "item"], 32),
            "user": [Feature("seen", "item", 32, HISTORY), *_ids(["user", *_fields(3, 3)], 32)],
        },
        _two_towers,
    ),
    "sequence": Design(
        {
            "fields": _ids(["user", *_fields(4)], 32),
            "item": _ids(["item"], 32),
            "history": [Feature("seen", "item", 32, HISTORY, pooled=False)],
        },
        _attention,
        mostly_dense=True,
    ),
}


def batches(design: Design, large: int, size: int, count: int) -> tuple[dict, np.ndarray]:
    """Inputs and labels, [count, size, ...]. An id's frequency falls as 1 / rank."""
    random, x = np.random.default_rng(0), {}
    for name, table, _, length, pooled in design.features:
        rows, shape = rows_of(table, large) - 1, (count, size, length or 1)
        ids = (rows ** random.random(shape)).astype("int64") * 2654435761 % rows + 1
        if length and pooled:
            ids[np.arange(length) > random.integers(length, size=(count, size, 1))] = 0
        x[name] = ids if length else ids[..., 0]
    x["numbers"] = random.normal(size=(count, size, NUMBERS)).astype("float32")
    return x, (random.random((count, size, 1)) < 0.25).astype("float32")


def dense_part(design: Design) -> keras.Model:
    def dense(name: str, units: Any, width: int, relu: bool = False) -> Any:
        return keras.layers.Dense(width, "relu" if relu else None, name=name)(units)

    widths = {name: width(block) for name, block in design.blocks.items()} | {"numbers": NUMBERS}
    inputs = {name: keras.Input((each,), name=name) for name, each in widths.items()}
    return keras.Model(inputs, design.network(keras.ops, dense, **inputs), name="network")


def whole(design: Design, large: int) -> keras.Model:
    keras.utils.set_random_seed(0)
    inputs, tables = {"numbers": keras.Input((NUMBERS,), name="numbers")}, {}

    def vectors(feature: Feature) -> Any:
        name, table, dim, length, pooled = feature
        if name not in inputs:
            inputs[name] = keras.Input((length,) if length else (), dtype="int64", name=name)
        reduces = any(f.table == table and f.length and f.pooled for f in design.features)
        if table not in tables:
            kind = keras_rs.layers.EmbedReduce if reduces else keras.layers.Embedding
            tables[table] = kind(rows_of(table, large), dim, name=f"table_{table}")
        ids = inputs[name]
        if length and pooled:
            return tables[table](ids, keras.ops.cast(ids > 0, "float32"))
        return keras.layers.Flatten()(tables[table](ids)) if length else tables[table](ids)

    blocks = {
        name: keras.layers.concatenate(list(map(vectors, block)))
        for name, block in design.blocks.items()
    }
    return keras.Model(inputs, dense_part(design)(blocks | {"numbers": inputs["numbers"]}))


def compiled(model: keras.Model, optimizer: Any = None) -> keras.Model:
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(optimizer or keras.optimizers.Adagrad(RATE, FIRST_SQUARES), loss)
    return model
