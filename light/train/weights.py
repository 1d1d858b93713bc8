"""Stores a step's variables and tables by name, and copies them between workers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import tensorflow as tf

from light.export.bundle import restore_variables
from light.export.layer_records import MisfitError
from light.train.step import Step
from light.workers import Group


def begin_writing(folder: Path, step: Step, held: ExitStack) -> list[Callable[[], None]]:
    """Takes all as it is now. Returns the writes that are left, during which steps may go on."""
    with tf.device("CPU"):
        values = {name: variable.read_value() for name, variable in step.variables.items()}
    left: list[Callable[[], None]] = [partial(_write_variables, folder, values)]
    for name, table in step.tables.items():
        write = partial(_write_chunks, _file(folder, name), held.enter_context(table.snapshot()))
        if table.trains_while_saved:
            left.append(write)
        else:
            write()
    return left


def read(folder: Path, step: Step) -> None:
    """TensorFlow checks all that it reads against a checksum."""
    read_variables(folder / "variables", step.variables)
    for name, table in step.tables.items():
        try:
            table.load(_read_chunks(_file(folder, name)))
        except ValueError as error:
            raise MisfitError from error


def read_variables(prefix: Path, variables: Mapping[str, tf.Variable], under: str = "") -> None:
    """They must be all that the bundle has with names that start with `under`."""
    stored = tf.train.load_checkpoint(str(prefix)).get_variable_to_shape_map()
    shapes = {name: shape for name, shape in stored.items() if name.startswith(under)}
    shapes.pop("_CHECKPOINTABLE_OBJECT_GRAPH", None)
    if shapes != {name: variable.shape.as_list() for name, variable in variables.items()}:
        raise MisfitError
    restore_variables(prefix, variables)


def copy_from_chief(step: Step, group: Group) -> None:
    """Tables travel a chunk at a time, so no worker needs room for a second one, or a disk."""
    if group.size == 1:
        return
    group.copy_from(0, list(step.variables.values()))
    for table in step.tables.values():
        group.stream_from_chief(table.snapshot, table.load)


def _file(folder: Path, table: str) -> str:
    return str(folder / f"table-{table.replace('/', '-')}")


def _write_variables(folder: Path, values: Mapping[str, tf.Tensor]) -> None:
    with tf.device("CPU"):
        tf.raw_ops.SaveV2(
            prefix=str(folder / "variables"),
            tensor_names=list(values),
            shape_and_slices=[""] * len(values),
            tensors=list(values.values()),
        )


def _write_chunks(file: str, chunks: Iterable[bytes]) -> None:
    """As TFRecord. An empty record ends it, so that a file that was cut between two is noticed."""
    with tf.io.TFRecordWriter(file) as writer:
        for chunk in chunks:
            writer.write(chunk)
        writer.write(b"")


def _read_chunks(file: str) -> Iterator[bytes]:
    for chunk in tf.data.TFRecordDataset([file], buffer_size=0).prefetch(2).as_numpy_iterator():
        if not chunk:
            return
        yield chunk
    raise tf.errors.DataLossError(None, None, f"{file} is cut short.")
