"""DeepCTR's DIN on the Parquet log of pipelines/movielens.py, with every column that Light gets.

    pip install deepctr tf-keras
    python -m benchmarks.baselines.deepctr_din LOG_FOLDER

It prints eval AUC after each epoch, so DIN can be credited with its best one.
"""

import argparse
import os
import resource
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

DIM = 16
HISTORY = 50
NUMBERS = ["user_ratings_count", "user_like_rate", "year"]


def encode(log: pd.DataFrame, train: pd.DataFrame) -> dict[str, np.ndarray]:
    """Ids by their place in the training vocabulary, from 2; 1 is unseen and 0 is padding."""
    vocabularies = {
        "user_id": pd.Index(train.user_id.unique()),
        "item_id": pd.Index(train.item_id.unique()),
        "genre": pd.Index(train.genres.explode().unique()),
    }

    def padded(lists: pd.Series, kind: str, length: int) -> np.ndarray:
        rows = np.zeros((len(lists), length), np.int32)
        for row, ids in zip(rows, lists, strict=True):
            row[: len(ids)] = vocabularies[kind].get_indexer(ids[-length:]) + 2
        return rows

    inputs = {name: known.get_indexer(log[name]) + 2 for name, known in vocabularies.items()}
    inputs["genres"] = padded(log.genres, "genre", 10)
    inputs["hist_item_id"] = padded(log.liked_item, "item_id", HISTORY)
    inputs["hist_genre"] = padded(log.liked_genre, "genre", HISTORY)
    for name in NUMBERS:
        seen = np.log1p(train[name])
        inputs[name] = ((np.log1p(log[name]) - seen.mean()) / seen.std()).fillna(0).to_numpy()
    return inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()

    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    sys.modules["deepctr.utils"] = Mock()  # on import it would ask PyPI for a newer release
    import tensorflow as tf
    from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat
    from deepctr.models import DIN

    train, test = (
        pd.concat(map(pd.read_parquet, sorted(flags.log.glob(f"{split}-*"))))
        for split in ("train", "eval")
    )
    inputs, test_inputs = encode(train, train), encode(test, train)
    sizes = {name: int(inputs[name].max()) + 1 for name in ("user_id", "item_id")}
    sizes["genre"] = int(inputs["genres"].max()) + 1
    lists = {"genres": ("genre", 10), "hist_item_id": ("item_id", 50), "hist_genre": ("genre", 50)}
    columns = [SparseFeat(name, size, DIM) for name, size in sizes.items()]
    columns += [DenseFeat(name, 1) for name in NUMBERS]
    columns += [
        VarLenSparseFeat(SparseFeat(name, sizes[table], DIM, embedding_name=table), length)
        for name, (table, length) in lists.items()
    ]
    tf.keras.utils.set_random_seed(flags.seed)
    model = DIN(columns, ["item_id", "genre"], seed=flags.seed)
    model.compile("adam", "binary_crossentropy")
    for epoch in range(1, flags.epochs + 1):
        start = time.process_time()
        model.fit(inputs, train.clicked.to_numpy(), batch_size=256, verbose=0)
        seconds = time.process_time() - start
        scores = model.predict(test_inputs, batch_size=4096, verbose=0)[:, 0]
        print(
            f"epoch {epoch}: AUC {roc_auc_score(test.clicked, scores):.4f}, "
            f"log loss {log_loss(test.clicked, scores):.4f}, {seconds:.0f} CPU-seconds, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
