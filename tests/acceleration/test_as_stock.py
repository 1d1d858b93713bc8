import keras
import keras_rs
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from keras.optimizers import SGD, Adagrad

import light
from tests.acceleration import generated
from tests.acceleration.generated import IDS, ROWS, assert_as_stock, assert_close, data, small

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*mask"),
    pytest.mark.filterwarnings("error:Every step updates all rows"),
]


def schedule():
    return keras.optimizers.schedules.ExponentialDecay(0.3, 2, 0.7)


OPTIMIZERS = [
    lambda: Adagrad(0.1),
    lambda: SGD(0.3),
    lambda: Adagrad(schedule(), initial_accumulator_value=1e-3, epsilon=1e-3),
    lambda: Adagrad(0.1, 1e-3, clipnorm=0.01),
    lambda: Adagrad(0.1, 1e-3, global_clipnorm=0.05),
    lambda: Adagrad(0.1, 1e-3, clipvalue=0.002),
    lambda: SGD(schedule(), global_clipnorm=0.1),
]


@pytest.mark.parametrize("seed", range(21))
def test_generated_models_learn_what_they_do_in_stock(seed):
    outputs = 2 if seed % 5 == 4 else 1
    (x, y), (held_x, held_y) = data(seed), data(100, 21)
    weighing = [{}, {"sample_weight": np.arange(ROWS) % 3 / 2}, {"class_weight": {0: 0.5, 1: 2}}]
    compiling = {"steps_per_execution": 1 + 3 * (seed % 4 == 3), "metrics": ["mse"] * outputs}
    if outputs == 2:
        y, held_y, weighing = [y, 1 - y], [held_y, held_y], [{}] * 3
        compiling["steps_per_execution"] = 1  # with more, stock misreports each output's loss
        compiling |= {"loss": ["binary_crossentropy", "mse"], "loss_weights": [1, 0.3]}
    assert_as_stock(
        lambda: generated.model(seed, outputs),
        OPTIMIZERS[seed % len(OPTIMIZERS)],
        compiling,
        (x, y),
        validation_data=(held_x, held_y),
        **weighing[seed % 3],
    )


def test_a_step_makes_no_tensor_of_a_tables_size_or_with_a_row_for_each_id():
    types = generated.op_types(generated.fitted(small, OPTIMIZERS[0], light.accelerate, epochs=0))
    assert (types.count("LightGather"), types.count("LightApplyGradients")) == (2, 1)
    assert not {"GatherV2", "LightSpread", "ResourceScatterAdd", "Sqrt", "MatMul"} & set(types)


def test_callbacks_evaluate_and_predict():
    def fit(accelerate):
        seen = []
        callbacks = [
            keras.callbacks.LearningRateScheduler(lambda epoch: 0.5 / (1 + epoch)),
            keras.callbacks.LambdaCallback(
                on_batch_end=lambda at, logs: seen.append([at, *logs.values()])
            ),
            keras.callbacks.EarlyStopping(min_delta=1, patience=2, restore_best_weights=True),
        ]
        compiling = {"metrics": ["auc"], "steps_per_execution": 2}
        model = generated.fitted(
            small,
            Adagrad,
            accelerate,
            compiling,
            epochs=9,
            validation_split=0.2,
            callbacks=callbacks,
        )
        assert model.history.epoch == [0, 1, 2]
        x, y = data(1)
        on_batch = [model.train_on_batch(x, y), model.test_on_batch(x, y)]
        return [seen, on_batch, model.evaluate(x, y, verbose=0), model.predict(x, verbose=0)]

    assert_close(fit(light.accelerate), fit(lambda model: model))


@pytest.mark.parametrize("kind", ["ragged", "sparse", "padded"])
def test_datasets_of_unknown_length_with_lists_of_any_length(kind):
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            keras.utils.set_random_seed(0)
            self.table, self.dense = keras_rs.layers.EmbedReduce(IDS, 3), layers.Dense(1, "sigmoid")

        def call(self, ids):
            return self.dense(ops.convert_to_tensor(self.table(ids), ragged=False))

    x, y = data()
    lists = tf.RaggedTensor.from_tensor(x["list"], padding=0)
    form = {
        "ragged": lambda r: r,
        "sparse": lambda r: r.to_sparse(),
        "padded": lambda r: r.to_tensor(),
    }
    dataset = tf.data.Dataset.from_tensor_slices((lists, y)).filter(lambda *_: True).batch(3)
    dataset = dataset.map(lambda ids, y: (form[kind](ids), y))
    assert_as_stock(Model, OPTIMIZERS[0], batches=[dataset], batch_size=None)


@pytest.mark.parametrize("compiling", [{"run_eagerly": True}, {"jit_compile": True}])
def test_other_ways_to_run_a_step(compiling):
    assert_as_stock(small, OPTIMIZERS[0], compiling, batches=data(rows=32))


def test_the_stock_forms_that_a_gpu_gets():
    with light.ops.stock_forms():
        model = assert_as_stock(small, OPTIMIZERS[0])
        assert not [name for name in generated.op_types(model) if name.startswith("Light")]


def test_settings_that_touch_whole_tables_and_wrapped_optimizers():
    def constrained():
        model = small()
        model.get_layer("items").embeddings.constraint = keras.constraints.MaxNorm(0.03, axis=1)
        return model

    def two():
        by_name = keras.optimizers.OptimizerMap(
            keras.optimizers.Adam(0.01), {".*embeddings": Adagrad(0.1)}
        )
        return keras.optimizers.MultiOptimizer(by_name)

    assert_as_stock(constrained, lambda: Adagrad(0.1, use_ema=True, ema_momentum=0.5))
    assert_as_stock(small, lambda: keras.optimizers.LossScaleOptimizer(Adagrad(0.1)))
    assert_as_stock(small, two)
    with pytest.warns(UserWarning, match="embeddings.*gradient_accumulation_steps"):
        assert_as_stock(small, lambda: keras.optimizers.Adam(0.01, gradient_accumulation_steps=2))


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "float64"])
def test_other_types(policy):
    def make():
        keras.utils.set_random_seed(0)
        table = layers.Embedding(IDS, 3, dtype=policy)
        return keras.Sequential([table, layers.Flatten(), layers.Dense(1, "sigmoid")])

    x, y = data()
    assert_as_stock(make, OPTIMIZERS[0], batches=(x["list"], y))


@pytest.mark.parametrize("use", ["tied", "penalty"])
def test_a_table_that_is_used_outside_its_lookup_gets_its_whole_gradient(use):
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            keras.utils.set_random_seed(0)
            penalty = keras.regularizers.L2(0.1) if use == "penalty" else None
            self.table = layers.Embedding(IDS, 3, embeddings_regularizer=penalty, name="shared")

        def call(self, x):
            vectors = ops.sum(self.table(x["list"]), 1)
            if use == "tied":
                vectors = vectors @ ops.transpose(self.table.embeddings)
            return ops.sigmoid(vectors[:, :1] * 10)

    with pytest.warns(UserWarning, match='"[^ ]*shared/embeddings".* outside its lookups'):
        assert_as_stock(Model, OPTIMIZERS[0])


def test_loops_branches_and_functions_in_the_model():
    class Branching(layers.Layer):
        def call(self, vectors):
            doubled = tf.function(lambda x: 2 * x, autograph=False)(vectors)
            return ops.cond(ops.sum(vectors) > 0, lambda: doubled, lambda: -vectors)

    def make():
        keras.utils.set_random_seed(0)
        ids = keras.Input((None,), dtype="int64")
        vectors = layers.Embedding(IDS, 16, mask_zero=True)(ids)
        attended = layers.MultiHeadAttention(2, 4)(vectors, vectors)
        last = Branching()(layers.GRU(3)(layers.Dense(16, "relu")(attended)))
        return keras.Model(ids, layers.Dense(1, "sigmoid")(last))

    x, y = data()
    assert_as_stock(make, OPTIMIZERS[0], batches=(x["list"], y))


def test_tables_that_are_joined_before_the_lookup():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            keras.utils.set_random_seed(0)
            self.halves = [self.add_weight((IDS, 2), "uniform") for _ in range(2)]

        def call(self, x):
            return ops.sigmoid(ops.sum(tf.gather(tf.concat(list(self.halves), 1), x["a"]), 1))[
                :, None
            ]

    assert_as_stock(Model, OPTIMIZERS[2])


def test_an_own_train_step_is_run_as_it_is():
    class Doubling(keras.Model):
        def train_step(self, batch):
            super().train_step(batch)
            return super().train_step(batch)

    def make():
        model = small()
        return Doubling(model.input, model.output)

    with pytest.warns(UserWarning, match="Doubling has its own train_step"):
        assert "LightApplyGradients" in generated.op_types(assert_as_stock(make, OPTIMIZERS[0]))


def test_compiling_again_and_going_on_from_stock_training():
    def fit(accelerate):
        model = generated.fitted(small, OPTIMIZERS[0], lambda model: model)
        accelerate(model).fit(*data(1), shuffle=False, verbose=0)
        model.get_layer("users").trainable = False
        model.compile(SGD(0.1), "mse")
        model.fit(*data(2), shuffle=False, verbose=0)
        return generated.state(model)

    assert_close(fit(light.accelerate), fit(lambda model: model))


def test_an_id_out_of_range_names_its_table():
    x, y = data()
    x["list"][40, 0] = IDS
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"id 13 is not in \[0, 13\).* items/"):
        generated.fitted(small, OPTIMIZERS[0], light.accelerate, batches=(x, y))
