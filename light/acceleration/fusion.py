"""Finds work in a traced forward pass that one of Light's kernels does in a single pass.

It looks at ops, not at layers, so it holds for subclasses and for a user's own `call`. Whatever it
does not recognise stays as it is. A tensor disappears into a kernel only if nothing else uses it,
so every gradient is the stock one, entry for entry.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from light.acceleration.graph import Graph, constant, has_one_unknown, inputs_of, is_constant
from light.ops.dense import dense
from light.ops.forms import FUSED
from light.ops.gather import Column, Mode, gather

_RESHAPES = ("Reshape", "Squeeze", "ExpandDims", "Identity")
_MOST_WEIGHTS = 1 << 16  # of a dense layer. Beyond the cache, TensorFlow's packed products win.


class _Lookup(NamedTuple):
    """A gather with the masks, sum and reshapes that follow it, and the tensor that they end in."""

    column: Column
    end: tf.Tensor
    shape: tf.Tensor | None = None
    """Of `end`, where that is not clear from its size."""


def fuse(result: tf.Tensor, variables: Sequence[keras.Variable]) -> Graph:
    """Rewires the ops that lead to `result`. Call `rewire` again for ops that are traced later."""
    graph = Graph(result)
    paths = {id(variable.handle): variable.path for variable in variables}
    names = {inner.name: paths.get(id(outer), "a table") for outer, inner in result.graph.captures}
    found = [_lookup(graph, op, names) for op in graph.ops if op.type == "GatherV2"]
    lookups = {lookup.end.name: lookup for lookup in found if lookup}
    joins: dict[str, list[Column]] = {}
    for op in graph.ops:
        if op.type in ("ConcatV2", "Pack"):
            _fuse_join(graph, op, lookups, joins)
        elif op.type in ("MatMul", "BatchMatMulV2"):
            _fuse_dense(graph, op)
    for column, end, shape in lookups.values():
        graph.replace(end, gather([column]), shape)
    graph.rewire()
    return graph


def _lookup(graph: Graph, op: tf.Operation, names: dict[str, str]) -> _Lookup | None:
    (table, ids, axis), end = op.inputs, op.outputs[0]
    handle = inputs_of(table, "ReadVariableOp")
    if not (
        handle
        and _is_matrix(table)
        and table.shape[0] < 2**32
        and ids.dtype in (tf.int32, tf.int64)
        and ids.shape.rank
        and not op.get_attr("batch_dims")
        and is_constant(axis, 0)
    ):
        return None
    rows, dim = table.shape
    given = _before_wrapping(ids, rows)
    wraps, ids, weights = given is not None, ids if given is None else given, None
    while (user := graph.only_user(end, "Mul", "SelectV2")) and (
        (factor := _factor(graph, user, end)) is not None
    ):
        weights, end = factor if weights is None else weights * factor, user.outputs[0]

    mode, rank, length = Mode.EACH, ids.shape.rank, ids.shape[-1]
    user = graph.only_user(end, "Sum", "Mean" if length else "Sum")
    if (
        user
        and is_constant(user.inputs[1], rank - 1, -2)
        and has_one_unknown(user.outputs[0].shape)
    ):
        mode, end = Mode.SUMMED, user.outputs[0]
        if user.type == "Mean":
            weights = (tf.constant([1.0]) if weights is None else weights) / length
    if weights is not None:
        weights = tf.broadcast_to(tf.squeeze(weights, -1), tf.shape(ids))
    column = Column(
        table, dim, mode, ids, weights, wraps, name=names.get(handle[0].name, "a table")
    )
    if not has_one_unknown(end.shape):
        return _Lookup(column, end, tf.concat([tf.shape(ids), [dim]], 0))
    while (user := graph.only_user(end, *_RESHAPES)) and has_one_unknown(user.outputs[0].shape):
        end = user.outputs[0]
    return _Lookup(column, end)


def _before_wrapping(ids: tf.Tensor, rows: int) -> tf.Tensor | None:
    """`given`, if the ids are Keras's `where(given < 0, given + rows, given)`."""
    match inputs_of(ids, "SelectV2"):
        case [negative, wrapped, given]:
            tested, added = inputs_of(negative, "Less"), inputs_of(wrapped, "AddV2")
            same = tested and added and tested[0] is given is added[0]
            if same and is_constant(tested[1], 0) and is_constant(added[1], rows):
                return given
    return None


def _factor(graph: Graph, op: tf.Operation, vectors: tf.Tensor) -> tf.Tensor | None:
    """[..., 1], if the op only multiplies each vector by a number that is not learnt."""
    if op.type == "Mul":
        (factor,) = (each for each in op.inputs if each is not vectors)
    elif op.inputs[1] is vectors and is_constant(op.inputs[2], 0):
        factor = op.inputs[0]
    else:
        return None
    if graph.is_learnt(factor) or factor.shape.rank != vectors.shape.rank or factor.shape[-1] != 1:
        return None
    widens = any(own == 1 != other for own, other in zip(vectors.shape, factor.shape, strict=True))
    return None if widens else tf.cast(factor, tf.float32)


def _fuse_join(
    graph: Graph, op: tf.Operation, lookups: dict[str, _Lookup], joins: dict[str, list[Column]]
) -> None:
    """Makes a concatenation or a stack in one pass, in which its lookups write straight into it.

    `joins` has the columns of those that were fused before.
    """
    joined, stacks = op.outputs[0], op.type == "Pack"
    parts = op.inputs if stacks else op.inputs[:-1]
    if joined.dtype != tf.float32 or not has_one_unknown(joined.shape):
        return
    if any(part.op.type == "ReadVariableOp" for part in parts):
        return  # tables that are joined and then gathered from keep a gradient by row
    axis = op.get_attr("axis") if stacks else constant(op.inputs[-1])
    if (
        axis is None
        or int(axis) % (joined.shape.rank or 1) == 0
        or any(part.shape.rank is None for part in parts)
    ):
        return
    sizes = [list(part.shape[int(axis) % joined.shape.rank :]) for part in parts]
    if any(None in each or 0 in each for each in sizes):
        return
    columns = []
    for part, width in zip(parts, map(math.prod, sizes), strict=True):
        lookup, inner = lookups.get(part.name), joins.get(part.name, [])
        is_own = graph.only_user(part, op.type)
        if is_own and lookup and width % lookup.column.width == 0:
            columns.append(lookups.pop(part.name).column._replace(width=width))
        elif is_own and width == sum(column.width for column in inner):
            columns += inner
        else:
            columns.append(Column(tf.reshape(part, [-1, width]), width))
    joins[joined.name] = columns
    graph.replace(joined, gather(columns))


def _fuse_dense(graph: Graph, op: tf.Operation) -> None:
    (inputs, kernel), end = op.inputs, op.outputs[0]
    flags = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
    if (back := graph.only_user(end, "Reshape")) and back.outputs[0].shape[-1:] == end.shape[-1:]:
        end = back.outputs[0]  # Keras multiplies a batch of sequences as one matrix
    adding = graph.only_user(end, "BiasAdd", "AddV2")
    if not (
        adding
        and _is_matrix(kernel)
        and kernel.shape.num_elements() <= _MOST_WEIGHTS
        and not any(map(op.get_attr, flags))
        and graph.is_learnt(inputs)  # or the kernel would compute a gradient that nobody needs
        and has_one_unknown(end.shape)
        and adding.inputs[0] is end
        and adding.inputs[1].shape == kernel.shape[1:]
        and (adding.type == "AddV2" or adding.get_attr("data_format") == b"NHWC")
    ):
        return
    relu = graph.only_user(adding.outputs[0], "Relu")
    rows = inputs if inputs.shape.rank == 2 else tf.reshape(inputs, [-1, kernel.shape[0]])
    outputs = dense(rows, kernel, adding.inputs[1], bool(relu), FUSED)
    graph.replace((relu or adding).outputs[0], outputs)


def _is_matrix(tensor: tf.Tensor) -> bool:
    return tensor.dtype == tf.float32 and tensor.shape.rank == 2 and all(tensor.shape)
