"""Reading and rewiring the graph that is being traced."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.tensor_util import try_evaluate_constant

_NO_GRADIENT = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")


class Graph:
    """The ops that lead to some tensors. A replaced op stays valid, and runs only if needed."""

    def __init__(self, *results: tf.Tensor) -> None:
        self._users: dict[str, list[tf.Operation]] = defaultdict(list)
        self._replaced: list[tuple[tf.Tensor, tf.Tensor]] = []
        waiting = list(found := {result.op for result in results})
        while waiting:
            op = waiting.pop()
            for tensor in op.inputs if op.type not in _NO_GRADIENT else ():
                self._users[tensor.name].append(op)
                if tensor.op not in found:
                    found.add(tensor.op)
                    waiting.append(tensor.op)
        in_order = [op for op in results[0].graph.get_operations() if op in found]
        self._learnt: set[str] = set()
        for op in in_order:
            if any(each.dtype == tf.resource or self.is_learnt(each) for each in op.inputs):
                outputs = [t for t in op.outputs if not (t.dtype.is_integer or t.dtype.is_bool)]
                self._learnt.update(t.name for t in outputs if op.type not in _NO_GRADIENT)
        self.ops = [op for op in in_order if _is_plain(op)]

    def is_learnt(self, tensor: tf.Tensor) -> bool:
        """Whether a gradient could flow through it to a variable."""
        return tensor.name in self._learnt

    def only_user(self, tensor: tf.Tensor, *types: str) -> tf.Operation | None:
        """The one op that takes the tensor's values, if it does so once and has such a type."""
        users = self._users[tensor.name]
        fits = len(users) == 1 and users[0].type in types and _is_plain(users[0])
        return users[0] if fits else None

    def replace(self, old: tf.Tensor, new: tf.Tensor, shape: Any = None) -> None:
        """By `new` in the shape of `old`, which must be given unless `has_one_unknown`."""
        if shape is not None or list(new.shape) not in (list(old.shape), [None, *old.shape[1:]]):
            known = [-1 if size is None else size for size in old.shape]
            new = tf.reshape(new, known if shape is None else shape)
        new.set_shape(old.shape)
        self._replaced.append((old, new))

    def rewire(self) -> None:
        """Gives the replacements to all ops that have been traced so far."""
        for old, new in self._replaced:
            for user in old.consumers():
                for index in [i for i, each in enumerate(user.inputs) if each is old]:
                    user._update_input(index, new)


def has_one_unknown(shape: tf.TensorShape) -> bool:
    """At most, and no size is zero: so the number of values tells the shape."""
    return shape.rank is not None and list(shape).count(None) <= 1 and 0 not in list(shape)


def is_constant(tensor: tf.Tensor, *choices: Any) -> bool:
    """Whether it is known while tracing, and is one of these single numbers."""
    value = constant(tensor)
    return value is not None and np.size(value) == 1 and np.ravel(value)[0] in choices


def constant(tensor: tf.Tensor) -> Any:
    value = tf.get_static_value(tensor)
    return try_evaluate_constant(tensor) if value is None else value


def inputs_of(tensor: tf.Tensor, op_type: str) -> Sequence[tf.Tensor]:
    """Of the op that made it, or none if that is of another type."""
    return tensor.op.inputs if tensor.op.type == op_type else ()


def _is_plain(op: tf.Operation) -> bool:
    return not op.control_inputs and not op.device
