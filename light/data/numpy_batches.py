"""The reader without TensorFlow: batches of NumPy arrays, for PyTorch and JAX."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import pyarrow as pa

from light._native import core
from light.data import fetch_threads, pytorch
from light.data.faults import python_error
from light.data.plan import take_shard
from light.data.reading import POSITION_SOURCE, Output, Reading, prepare
from light.data.specs import POSITION
from light.data.stores import Files
from light.errors import InputError


class Ragged(NamedTuple):
    """Lists of any length: list `i` is `values[splits[i]:splits[i + 1]]`.

    In lists of lists, `values` is a `Ragged` too. PyTorch and JAX convert both fields of a tuple.
    """

    values: Any
    splits: Any


def arrays(
    files: Files, features: Mapping[str, object], batch_size: int, **options: Any
) -> "Arrays":
    """The batches of `read`, with all its options, as an iterable of dicts of NumPy arrays.

    It can be pickled, and given to `torch.utils.data.DataLoader(..., batch_size=None)`, whose
    workers then share its rows.
    """
    return Arrays(prepare(files, features, batch_size, **options))


class Arrays(pytorch.IterableDataset):
    """Each iterator reads the log anew, on threads of its own."""

    def __init__(self, reading: Reading) -> None:
        super().__init__()
        for name, recipe in reading.recipes.items():
            if recipe.finish and not recipe.is_list:
                raise InputError(
                    f'Only TensorFlow can build "{name}" from its spec. Use light.data.read, or '
                    "give it as Hashed, Number, FixedLenFeature or a RaggedFeature of one list."
                )
        self._plan, self._options = reading.plan, reading.options
        self._layout = {name: output for name, [output] in reading.layout.items()}

    def __iter__(self) -> "Batches":
        plan, (worker, workers) = self._plan, self.worker_shard()
        if workers > 1:
            if plan.start or POSITION in self._layout:
                raise InputError(
                    f"A position belongs to one reader, but the DataLoader has {workers} workers. "
                    "With positions or start, give it num_workers=0: Light reads on threads."
                )
            plan = copy.copy(plan)
            take_shard(plan, worker, workers, self._options)
        fetch_threads.start()
        return Batches(core.Reader(plan), self._layout)


class Batches:
    """One pass. Its threads end when it is spent, closed or dropped."""

    def __init__(self, reader: core.Reader, layout: dict[str, Output]) -> None:
        self._reader = reader
        # Most outputs are as core gives them, and a small batch has no time for a call for each.
        self._sources = {name: output.source for name, output in layout.items()}
        self._shaped = {
            name: output
            for name, output in layout.items()
            if output.ragged_rank or len(output.shape) != 1 or output.value == core.Value.BYTES
        }

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[str, Any]:
        try:
            flat = next(self._reader)
        except core.Error as error:
            raise python_error(error) from None
        batch = {name: flat[source] for name, source in self._sources.items()}
        for name, output in self._shaped.items():
            is_position = output.source == POSITION_SOURCE
            batch[name] = self._reader.position() if is_position else _shaped(flat, output)
        return batch

    def close(self) -> None:
        self._reader.close()


def _shaped(flat: list[Any], output: Output) -> Any:
    values = flat[output.source]
    if output.value == core.Value.BYTES:
        offsets, data = values
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        strings = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
        values = strings.to_numpy(zero_copy_only=False, writable=True)
    if not output.ragged_rank:
        return values.reshape(-1, *output.shape[1:])
    for level in range(1, output.ragged_rank + 1):
        values = Ragged(values, flat[output.source + level])
    return values
