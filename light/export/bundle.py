"""TensorFlow's format for variables, with arrays that are written in pieces and read by mapping.

TensorFlow itself writes and reads only tensors that are whole in memory. A bundle is an index and
some data files. Each entry of the index gives a tensor's type, shape, place and checksum.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.tensor_bundle_pb2 import BundleEntryProto, BundleHeaderProto

from light._native import core
from light.ops.library import kernels
from light.tables.table import StreamedArray

Entries = dict[str, BundleEntryProto]

_ALIGNMENT = 64  # bytes, which TensorFlow asks of a tensor's memory
_READ_BYTES = 1 << 20


def write_arrays(file: Path, arrays: Mapping[str, StreamedArray]) -> Entries:
    """Writes a data file."""
    entries = {}
    with file.open("wb") as stream:
        for name, (dtype, row_shape, pieces) in arrays.items():
            stream.write(bytes(-stream.tell() % _ALIGNMENT))
            start, checksum = stream.tell(), 0
            for piece in pieces:
                stream.write(piece.data)
                checksum = core.crc32c(piece.view(np.uint8), checksum)
            size = stream.tell() - start
            rows = size // dtype.size // int(np.prod(row_shape))
            entries[name] = BundleEntryProto(
                dtype=dtype.as_datatype_enum,
                shape=tf.TensorShape([rows, *row_shape]).as_proto(),
                offset=start,
                size=size,
                crc32c=_masked(checksum),
            )
    return entries


def add_file(prefix: Path, file: Path, entries: Entries) -> None:
    """Moves a data file into the bundle. Its entries replace those of the same names."""
    index = _read_index(prefix)
    header = BundleHeaderProto.FromString(index[""])
    last = header.num_shards
    for shard in range(last):
        _data_file(prefix, shard, last).rename(_data_file(prefix, shard, last + 1))
    file.rename(_data_file(prefix, last, last + 1))
    header.num_shards += 1
    index[""] = header.SerializeToString()
    for name, entry in entries.items():
        entry.shard_id = last
        index[name] = entry.SerializeToString()
    kernels.light_write_index(f"{prefix}.index", sorted(index.items()))


def mapped(prefix: Path, name: str) -> tf.Tensor:
    """A tensor of `write_arrays`, once its checksum holds. Only the pages that are used are read
    into memory."""
    index = _read_index(prefix)
    entry = BundleEntryProto.FromString(index[name])
    file = _data_file(prefix, entry.shard_id, BundleHeaderProto.FromString(index[""]).num_shards)
    checksum = 0
    with file.open("rb") as stream:
        stream.seek(entry.offset)
        for left in range(entry.size, 0, -_READ_BYTES):
            piece = np.frombuffer(stream.read(min(left, _READ_BYTES)), np.uint8)
            checksum = core.crc32c(piece, checksum)
    if _masked(checksum) != entry.crc32c:
        raise tf.errors.DataLossError(None, None, f"{file} does not match its checksum.")
    dtype, shape = tf.as_dtype(entry.dtype).as_numpy_dtype, tuple(tf.TensorShape(entry.shape))
    array = np.memmap(file, dtype, "c", entry.offset, shape)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def restore_variables(prefix: Path | str, variables: Mapping[str, tf.Variable]) -> None:
    """One at a time, so that only one of them is ever in memory twice."""
    for name, variable in variables.items():
        with tf.device("CPU"):
            (value,) = tf.raw_ops.RestoreV2(
                prefix=str(prefix),
                tensor_names=[name],
                shape_and_slices=[""],
                dtypes=[variable.dtype],
            )
        variable.assign(value)


def names(prefix: Path) -> set[str]:
    return set(_read_index(prefix))


def _read_index(prefix: Path) -> dict[str, bytes]:
    entries = kernels.light_read_index(f"{prefix}.index").numpy()
    return {name.decode(): value for name, value in entries}


def _data_file(prefix: Path, shard: int, shards: int) -> Path:
    return Path(f"{prefix}.data-{shard:05}-of-{shards:05}")


def _masked(checksum: int) -> int:
    """As TensorFlow stores a CRC-32C."""
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF
