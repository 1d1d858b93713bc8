"""DeepCTR's DIN scores one request in process, from ids that are already indices.

    pip install deepctr tf-keras

It has the simulated log's columns and table sizes, a history of 50, and Light's layer widths.
It prints requests a second, as JSON, for each way to call it.
"""

import json
import os
import sys
from functools import partial
from unittest.mock import Mock

import numpy as np

from benchmarks.harness import race

DIM, HISTORY, ORGANIC = 16, 50, 6
TABLES = {"user": 100_003, "query": 10_007, "item": 100_003, "category": 1009, "brand": 1009}
LISTS = {f"hist_{table}": (table, HISTORY) for table in ("item", "category")}
LISTS |= {f"organic_{table}": (table, ORGANIC) for table in ("item", "category")}


def main(candidates: int) -> None:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    sys.modules["deepctr.utils"] = Mock()  # on import it would ask PyPI for a newer release
    import tensorflow as tf
    from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat
    from deepctr.models import DIN

    random = np.random.default_rng(0)
    columns = [DenseFeat("price", 1), *(SparseFeat(*table, DIM) for table in TABLES.items())]
    inputs = {"price": random.random((candidates, 1), np.float32)}
    inputs |= {name: random.integers(1, 1000, (candidates, 1), np.int32) for name in TABLES}
    for name, (table, length) in LISTS.items():
        ids = SparseFeat(name, TABLES[table], DIM, embedding_name=table)
        columns.append(VarLenSparseFeat(ids, length))
        inputs[name] = np.tile(random.integers(1, 1000, length, np.int32), (candidates, 1))
    model = DIN(columns, ["item", "category"], dnn_hidden_units=(128, 64))

    traced = tf.function(partial(model, training=False))
    calls = {
        "DeepCTR DIN, predict": lambda: model.predict(inputs, candidates, verbose=0),
        "DeepCTR DIN, tf.function": lambda: traced(inputs).numpy(),
    }
    runs = {
        name: lambda call=call: len([call() for _ in range(10)]) for name, call in calls.items()
    }
    print(json.dumps(race("", "", runs).rates))


if __name__ == "__main__":
    main(int(sys.argv[1]))
