"""Tuned tf.data: parallel interleave, batch before parse, hash in a parallel map, prefetch."""

from typing import Any

import tensorflow as tf

from benchmarks.workloads import BUCKETS, LABEL, Workload

AUTOTUNE = tf.data.AUTOTUNE


def records(files: list[str], compression: str) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(files).interleave(
        lambda path: tf.data.TFRecordDataset(path, compression, buffer_size=1 << 20),
        cycle_length=4,
        block_length=64,
        num_parallel_calls=AUTOTUNE,
    )


def hashed(ids: Any) -> Any:
    if isinstance(ids, tf.RaggedTensor):
        return ids.with_flat_values(hashed(ids.flat_values))
    text = ids if ids.dtype == tf.string else tf.strings.as_string(ids)
    return tf.strings.to_hash_bucket_fast(text, BUCKETS)


def hash_ids(workload: Workload, batch: dict[str, Any]) -> dict[str, Any]:
    return batch | {name: hashed(batch[name]) for name in workload.ids + workload.lists}


def batches(
    workload: Workload, files: list[str], compression: str, batch_size: int, shuffle_buffer: int = 0
) -> tf.data.Dataset:
    """Lists come ragged, which spares this baseline all padding."""
    id_type = tf.string if workload.strings else tf.int64
    specs = {LABEL: tf.io.FixedLenFeature([], tf.int64)}
    specs |= {name: tf.io.FixedLenFeature([], id_type) for name in workload.ids}
    specs |= {name: tf.io.FixedLenFeature([], tf.float32) for name in workload.numbers}
    specs |= {name: tf.io.RaggedFeature(id_type) for name in workload.lists}

    dataset = records(files, compression)
    if shuffle_buffer:
        dataset = dataset.shuffle(shuffle_buffer, seed=0)
    return (
        dataset.batch(batch_size)
        .map(lambda batch: hash_ids(workload, tf.io.parse_example(batch, specs)), AUTOTUNE)
        .prefetch(AUTOTUNE)
    )
