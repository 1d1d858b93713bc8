"""Tensors as the server holds them, and as gRPC carries them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from tensorflow.core.framework import types_pb2
from tensorflow.core.framework.tensor_pb2 import TensorProto

from light.serve.refusals import invalid

Tensors = dict[str, np.ndarray]
"""By name. Strings are arrays of `bytes` objects."""

INT64, FLOAT, STRING = types_pb2.DT_INT64, types_pb2.DT_FLOAT, types_pb2.DT_STRING
NUMPY: dict[int, np.dtype] = {INT64: np.dtype("i8"), FLOAT: np.dtype("f4"), STRING: np.dtype("O")}
_DTYPES = {numpy: dtype for dtype, numpy in NUMPY.items()}
_FIELDS = {INT64: "int64_val", FLOAT: "float_val", STRING: "string_val"}


class Spec(NamedTuple):
    """A tensor's type and shape. The first size may be -1, for any."""

    dtype: int
    shape: tuple[int, ...]

    def check_shape(self, name: str, shape: tuple[int, ...]) -> None:
        if shape == self.shape or (shape and (-1, *shape[1:]) == self.shape):
            return
        wanted = ", ".join("any" if size < 0 else str(size) for size in self.shape)
        raise invalid(f'"{name}" must have shape [{wanted}], but has shape {list(shape)}.')


def specs_of(infos: Mapping[str, Any]) -> dict[str, Spec]:
    """From the inputs or outputs of a SignatureDef."""
    return {
        name: Spec(info.dtype, tuple(dim.size for dim in info.tensor_shape.dim))
        for name, info in sorted(infos.items())
    }


def from_proto(name: str, proto: TensorProto, spec: Spec) -> np.ndarray:
    """Unlike TensorFlow, this never repeats a last value to fill the shape."""
    if proto.dtype != spec.dtype:
        found = _type_name(proto.dtype)
        raise invalid(f'"{name}" must be {_type_name(spec.dtype)}, but is {found}.')
    shape = tuple([dim.size for dim in proto.tensor_shape.dim])
    spec.check_shape(name, shape)
    dtype, size = NUMPY[spec.dtype], math.prod(shape)
    if spec.dtype != STRING and (content := proto.tensor_content):
        if len(content) == size * dtype.itemsize:
            return np.ndarray(shape, dtype, content)
    elif len(values := getattr(proto, _FIELDS[spec.dtype])) == size:
        flat = np.fromiter(values[:], dtype, size) if dtype.hasobject else np.array(values, dtype)
        return flat.reshape(shape)
    raise invalid(f'"{name}" does not hold as many values as its shape, {list(shape)}, says.')


def fill_protos(protos: Mapping[str, TensorProto], tensors: Tensors, raw: bool = True) -> None:
    """Adds the tensors to a message's map: numbers as `raw` bytes, or else value by value."""
    for name, values in tensors.items():
        proto = protos[name]
        proto.dtype = dtype = _DTYPES[values.dtype]
        for size in values.shape:
            proto.tensor_shape.dim.add(size=size)
        if raw and dtype != STRING:
            proto.tensor_content = values.tobytes()
        else:
            getattr(proto, _FIELDS[dtype]).extend(values.ravel().tolist())


def _type_name(dtype: int) -> str:
    known = dtype in types_pb2.DataType.values()
    return types_pb2.DataType.Name(dtype) if known else f"of type {dtype}"
