import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers

import light
from light.errors import InputError
from tests.acceleration import generated
from tests.acceleration.generated import IDS, assert_as_stock, data, small

LAZY = {
    "Adam": lambda: optimizers.Adam(0.01),
    "amsgrad": lambda: optimizers.Adam(0.01, amsgrad=True, weight_decay=0.5),
    "AdamW": lambda: optimizers.AdamW(0.01, weight_decay=0.5, clipnorm=0.1),
    "momentum": lambda: optimizers.SGD(0.1, momentum=0.9, nesterov=True),
    "decay": lambda: optimizers.Adagrad(0.1, weight_decay=0.5),
    "RMSprop": lambda: optimizers.RMSprop(0.01, momentum=0.5, centered=True),
    "Ftrl": lambda: optimizers.Ftrl(0.1, l1_regularization_strength=1e-3),
    "Nadam": lambda: optimizers.Nadam(0.01),
    "Adamax": lambda: optimizers.Adamax(0.01),
    "Adadelta": lambda: optimizers.Adadelta(1.0),
    "Lion": lambda: optimizers.Lion(0.01),
}


def pooled():
    keras.utils.set_random_seed(0)
    table = layers.Embedding(IDS, 3, mask_zero=True, name="items")
    return keras.Sequential([table, layers.GlobalAveragePooling1D(), layers.Dense(1, "sigmoid")])


@pytest.mark.parametrize(
    ("name", "form"), [*((name, "fused") for name in LAZY), ("AdamW", "stock")], indirect=["form"]
)
def test_used_rows_change_as_in_stock_and_the_others_not_at_all(name, form):
    ids, labels = data(rows=3 * IDS)[0]["list"], data(rows=3 * IDS)[1]
    ids[:, 0], ids[:, 1] = np.arange(3 * IDS) % IDS, 1  # so that each batch uses every row
    model = assert_as_stock(pooled, LAZY[name], batches=(ids, labels), batch_size=IDS, lazy=True)

    tables = [v for v in [*model.weights, *model.optimizer.variables] if v.shape == (IDS, 3)]
    before = [table.numpy() for table in tables]
    model.fit(ids % 4 + 1, labels, verbose=0)
    for table, old in zip(tables, before, strict=True):
        np.testing.assert_array_equal(table[5:], old[5:])
    assert (tables[0].numpy()[1:5] != before[0][1:5]).any()


@pytest.mark.parametrize(
    ("name", "reason"),
    [("Adam", "Adam changes every row"), ("momentum", "SGD's momentum"), ("decay", "weight_decay")],
)
def test_without_lazy_it_says_why_the_result_would_change(name, reason):
    for model in (small(), pooled()):  # the second is built by its first step
        model.compile(LAZY[name](), "mse")
        with pytest.raises(InputError, match=f"{reason}.*items/embeddings.*lazy=True"):
            light.accelerate(model)
            assert not model.built
            model.fit(data()[0]["list"], data()[1], verbose=0)


def test_what_changes_no_table_needs_no_lazy():
    def excluding():
        optimizer = optimizers.Adagrad(0.1, weight_decay=0.5)
        optimizer.exclude_from_weight_decay(var_names=["embeddings"])
        return optimizer

    def frozen():
        model = small()
        model.get_layer("items").trainable = model.get_layer("users").trainable = False
        return model

    def with_an_own_table():
        keras.utils.set_random_seed(0)
        x = generated.inputs()
        return keras.Model(x, layers.Dense(1, "sigmoid")(generated.OwnTable(3)(x["a"])))

    assert_as_stock(small, excluding)
    assert_as_stock(frozen, optimizers.Lamb)
    assert_as_stock(with_an_own_table, LAZY["AdamW"], batch_size=5)


def test_what_cannot_be_honoured_is_named():
    model = small()
    with pytest.raises(InputError, match="Compile the model"):
        light.accelerate(model)
    model.compile(optimizers.Adafactor(), "mse")
    with pytest.raises(InputError, match="Adafactor cannot train"):
        light.accelerate(model, lazy=True)
    with tf.distribute.OneDeviceStrategy("CPU").scope():
        (model := small()).compile("sgd", "mse")
    with pytest.raises(InputError, match="tf.distribute"):
        light.accelerate(model)
    with pytest.raises(InputError, match="not Dense"):
        light.accelerate(layers.Dense(1))
