"""A checkpoint's variables, in TensorFlow's format. Most rows of a large table are zero, since no
id has met them, so such a table is stored apart as its other rows."""

from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

LARGE_ROWS = 1 << 19
"""A table with fewer is written whole in a few hundredths of a second."""
_CHUNK = 1 << 16  # rows


def write(folder: Path, variables: Sequence[tf.Variable]) -> None:
    whole, shapes = {}, {}
    for index, variable in enumerate(variables):
        if _write_rows(str(folder / f"table-{index}"), variable):
            shapes[str(index)] = tf.Variable(variable.shape.as_list(), dtype=tf.int64)
        else:
            whole[str(index)] = variable
    tf.train.Checkpoint(variables=whole, tables=shapes).write(str(folder / "variables"))


def read(folder: Path, variables: Sequence[tf.Variable]) -> bool:
    """Returns False, and changes nothing, if those stored have other shapes."""
    prefix = str(folder / "variables")
    reader, shapes, apart = tf.train.load_checkpoint(prefix), {}, set()
    for name, shape in reader.get_variable_to_shape_map().items():
        if "/" in name:
            kind, number, *_ = name.split("/")
            shapes[number] = reader.get_tensor(name).tolist() if kind == "tables" else shape
            apart |= {number} if kind == "tables" else set()
    named = {str(index): variable for index, variable in enumerate(variables)}
    if shapes != {number: variable.shape.as_list() for number, variable in named.items()}:
        return False
    for number in apart:
        _read_rows(str(folder / f"table-{number}"), named.pop(number))
    tf.train.Checkpoint(variables=named).read(prefix).expect_partial()
    return True


def _write_rows(prefix: str, table: tf.Variable) -> bool:
    """Only for a large table. One that is over half full would need much room for the copy."""
    if table.shape.rank != 2 or table.shape[0] < LARGE_ROWS:
        return False
    tensors: dict[str, tf.Tensor] = {}
    used = 0
    for start in range(0, table.shape[0], _CHUNK):
        end = min(start + _CHUNK, table.shape[0])
        values = tf.gather(table, tf.range(start, end, dtype=tf.int64))
        rows = tf.where(tf.reduce_sum(tf.abs(values), axis=1) != 0)[:, 0]
        tensors |= {f"{start}/rows": rows, f"{start}/values": tf.gather(values, rows)}
        if (used := used + len(rows)) > table.shape[0] // 2:
            return False
    names = list(tensors)
    with tf.device("CPU"):
        tf.raw_ops.SaveV2(
            prefix=prefix,
            tensor_names=names,
            shape_and_slices=[""] * len(names),
            tensors=list(tensors.values()),
        )
    return True


def _read_rows(prefix: str, table: tf.Variable) -> None:
    """In place, so that no second table is needed."""
    reader = tf.train.load_checkpoint(prefix)
    starts = sorted({int(name.split("/")[0]) for name in reader.get_variable_to_shape_map()})
    for start, end in zip(starts, [*starts[1:], table.shape[0]], strict=True):
        rows, values = (reader.get_tensor(f"{start}/{part}") for part in ("rows", "values"))
        chunk = tf.scatter_nd(rows[:, None], values, [end - start, table.shape[1]])
        table.scatter_update(tf.IndexedSlices(chunk, tf.range(start, end, dtype=tf.int64)))
