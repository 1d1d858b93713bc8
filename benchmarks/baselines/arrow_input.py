"""Parquet through pyarrow's batches, handed to the stock hash ops. Numbers are not copied."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from benchmarks.baselines.stock_input import AUTOTUNE, hash_ids
from benchmarks.workloads import MISSING, Column, Log

_TYPES = {tf.int64: pa.int64(), tf.float32: pa.float32(), tf.string: pa.binary()}


def _arrays(array: pa.Array, column: Column) -> Any:
    """A list crosses as its flat values and offsets."""
    if column.listed:
        return _arrays(array.values, column._replace(listed=False)), array.offsets.to_numpy()
    if array.type != _TYPES[column.dtype]:
        array = array.cast(_TYPES[column.dtype], safe=False)
    if array.null_count:
        array = array.fill_null(MISSING[column.dtype])
    return array.to_numpy(zero_copy_only=False)


def batches(log: Log, files: list[str], batch_size: int) -> tf.data.Dataset:
    columns = log.columns

    def generate() -> Iterator[dict[str, Any]]:
        for path in files:
            file = pq.ParquetFile(path)
            for batch in file.iter_batches(batch_size, columns=columns, use_threads=False):
                pairs = zip(batch.schema.names, batch.columns, strict=True)
                yield {name: _arrays(array, columns[name]) for name, array in pairs}

    def finish(batch: dict[str, Any]) -> dict[str, Any]:
        ragged = {
            name: tf.RaggedTensor.from_row_splits(*batch[name], validate=False)
            for name, column in columns.items()
            if column.listed
        }
        return hash_ids(log, batch | ragged)

    def flat_spec(array: Any) -> tf.TensorSpec:
        return tf.TensorSpec([None], tf.string if array.dtype == object else array.dtype)

    signature = tf.nest.map_structure(flat_spec, next(generate()))
    dataset = tf.data.Dataset.from_generator(generate, output_signature=signature)
    return dataset.map(finish, AUTOTUNE).prefetch(AUTOTUNE)
