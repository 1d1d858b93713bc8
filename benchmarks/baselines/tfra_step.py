"""The coarse model on the dynamic embeddings of TensorFlow Recommenders Addons.

They need an older TensorFlow, so this runs in an environment of its own, and imports nothing of
Light. All columns share one table, whose values hold a row and its Adagrad state side by side: a
step then needs just one lookup and one insertion. It prints, as JSON, the losses of three steps and
the rows a second of each pass.

    python -m benchmarks.baselines.tfra_step INPUTS.npz
"""

import json
import os
import sys

import numpy as np

from benchmarks.harness import race


def main(inputs: str) -> None:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow as tf
    from tensorflow_recommenders_addons import dynamic_embedding

    given = np.load(inputs)
    dim, (dense_rate, table_rate, damping) = int(given["dim"]), given["rates"].tolist()
    layers = [[tf.Variable(given[f"{name}_{n}"]) for name in ("kernel", "bias")] for n in range(3)]
    dense, adam = tf.nest.flatten(layers), tf.keras.optimizers.legacy.Adam(dense_rate, epsilon=1e-8)
    zeros = tf.zeros([2 * dim])
    table = dynamic_embedding.CuckooHashTable(tf.int64, tf.float32, zeros, init_size=1 << 20)
    salts = np.random.default_rng(0).integers(2**62, size=given["keys"].shape[-1])

    @tf.function
    def step(keys: tf.Tensor, numbers: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        distinct, places = tf.unique(tf.reshape(tf.bitwise.bitwise_xor(keys, salts), [-1]))
        rows, squares = tf.split(tf.reshape(table.lookup(distinct), [-1, 2 * dim]), 2, axis=1)
        with tf.GradientTape() as tape:
            tape.watch(rows)
            picked = tf.reshape(tf.gather(rows, places), [len(labels), -1])
            units = tf.concat([picked, tf.math.log1p(numbers)], 1)
            for kernel, bias in layers[:-1]:
                units = tf.nn.relu(tf.nn.bias_add(units @ kernel, bias))
            logits = tf.nn.bias_add(units @ layers[-1][0], layers[-1][1])[:, 0]
            loss = tf.reduce_sum(tf.nn.softplus(logits) - labels * logits)
        of_rows, of_dense = tape.gradient(loss, (rows, dense))
        adam.apply_gradients(zip([each / len(labels) for each in of_dense], dense, strict=True))
        of_rows = tf.convert_to_tensor(of_rows)
        squares += tf.square(of_rows)
        rows -= table_rate * of_rows / (tf.sqrt(squares) + damping)
        table.insert(distinct, tf.concat([rows, squares], 1))
        return loss / len(labels)

    columns = (given[name] for name in ("keys", "numbers", "labels"))
    batches = [tuple(map(tf.constant, batch)) for batch in zip(*columns, strict=True)]
    losses = [float(step(*batches[0])) for _ in range(3)]
    rows = len(batches[0][0])
    timed = race("", "", {"": lambda: rows * len([step(*batch) for batch in batches])})
    print(json.dumps({"losses": losses, "rates": timed.rates[""]}))


if __name__ == "__main__":
    main(sys.argv[1])
