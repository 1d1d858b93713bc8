"""Parquet through pyarrow's batches, handed to the stock hash ops without a copy."""

from collections.abc import Iterator
from typing import Any

import pyarrow.parquet as pq
import tensorflow as tf

from benchmarks.baselines.stock_input import AUTOTUNE, hash_ids
from benchmarks.workloads import Workload


def batches(workload: Workload, files: list[str], batch_size: int) -> tf.data.Dataset:
    """For integer ids. A list crosses as its flat values and offsets."""

    def arrays() -> Iterator[dict[str, Any]]:
        for path in files:
            for batch in pq.ParquetFile(path).iter_batches(batch_size, use_threads=False):
                yield {
                    name: (column.values.to_numpy(), column.offsets.to_numpy())
                    if name in workload.lists
                    else column.to_numpy()
                    for name, column in zip(batch.schema.names, batch.columns, strict=True)
                }

    def finish(batch: dict[str, Any]) -> dict[str, Any]:
        ragged = {
            n: tf.RaggedTensor.from_row_splits(*batch[n], validate=False) for n in workload.lists
        }
        return hash_ids(workload, batch | ragged)

    signature = tf.nest.map_structure(lambda a: tf.TensorSpec([None], a.dtype), next(arrays()))
    dataset = tf.data.Dataset.from_generator(arrays, output_signature=signature)
    return dataset.map(finish, AUTOTUNE).prefetch(AUTOTUNE)
