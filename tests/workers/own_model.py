"""What each worker in test_own_model.py runs."""

import pickle
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import light
from tests.acceleration import generated, test_keyed

BATCH, SHARDS = 8, (19, 45, 0)


def shard(arrays, rank):
    return tf.nest.map_structure(lambda a: a[sum(SHARDS[:rank]) :][: SHARDS[rank]], arrays)


def dataset(arrays):
    return tf.data.Dataset.from_tensor_slices(arrays).batch(BATCH)


class Slowing(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        self.model.optimizer.learning_rate = self.model.optimizer.learning_rate * 0.9


def compiled(model, clipnorm=0.3, **options):
    optimizer = keras.optimizers.Adagrad(0.5, 1e-3, clipnorm=clipnorm)
    model.compile(optimizer, "binary_crossentropy", metrics=["auc"], **options)
    return model


def stopping():
    return keras.callbacks.EarlyStopping(min_delta=1, patience=1)


def main(folder, rank):
    results = {}
    model = compiled(generated.small())
    model.set_weights([each + rank for each in model.get_weights()])
    callbacks = [
        Slowing(),
        stopping(),
        keras.callbacks.ModelCheckpoint(folder / f"checkpoint-{rank}.keras"),
    ]
    held_out = dataset(shard(generated.data(1), (rank + 1) % len(SHARDS)))
    light.accelerate(model).fit(
        dataset(shard(generated.data(), rank)),
        epochs=5,
        validation_data=held_out,
        callbacks=callbacks,
        shuffle=False,
    )
    results["stock"] = generated.state(model), model.history.history, model.evaluate(held_out)
    model.save(folder / "shared.keras")

    # With statistics, of unknown length, and stopped by one worker in the middle of an epoch.
    model = light.accelerate(compiled(generated.model(5), steps_per_execution=2))
    stop = keras.callbacks.LambdaCallback(
        on_batch_end=lambda batch, logs: setattr(model, "stop_training", rank == 0)
    )
    batches = dataset(shard(generated.data(), rank)).filter(lambda *_: True)
    for given in ([], [stop]):
        model.fit(batches, epochs=2, callbacks=given, shuffle=False, verbose=0)
    results["stopped"] = (
        generated.state(model),
        model.history.epoch,
        int(model.optimizer.iterations),
    )

    start = keras.initializers.RandomUniform(seed=rank)
    model = light.accelerate(compiled(test_keyed.new_model(embeddings_initializer=start), None))
    model.fit(dataset(shard(test_keyed.keys(), rank)), epochs=2, shuffle=False, verbose=0)
    results["keyed"] = np.asarray(test_keyed.scores(model))
    (folder / f"results-{rank}").write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]), light.workers.placement().rank)
