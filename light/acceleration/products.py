"""Replaces broadcasts, products and sums along an axis by one kernel that does all three.

Feature interactions and attention consist of these, and TensorFlow's own are several times slower
than memory. The kernel has no gradient, so this comes after a step has been differentiated.
"""

import math
from itertools import groupby

import numpy as np
import tensorflow as tf

from light.acceleration.graph import Graph, constant
from light.ops.library import kernels

_LEAST_VALUES = 1 << 10  # below which there is nothing to gain
_BROADCASTS = ("Tile", "BroadcastTo")
_PRODUCTS = ("Mul", "Square")


def fuse_products(*results: tf.Tensor) -> Graph:
    """Among the ops that lead to `results`, where all shapes are known."""
    graph = Graph(*results)
    for op in graph.ops:
        if op.type not in ("Sum", *_PRODUCTS, *_BROADCASTS) or not _is_known(op):
            continue
        end, summed = op.outputs[0], []
        whole = op.inputs[0] if op.type == "Sum" else end
        if op.type == "Sum":
            if (axes := constant(op.inputs[1])) is None:
                continue
            summed = [axis % whole.shape.rank for axis in np.ravel(axes) if whole.shape.rank]
        is_product = whole.op.type in _PRODUCTS and _is_known(whole.op)
        if is_product and (whole is end or graph.only_user(whole, "Sum")):
            factors = [whole.op.inputs[0], whole.op.inputs[-1]]
        else:
            factors = [whole, tf.constant(1.0)]
        left, right = map(_before_broadcast, factors)
        if (product := _product(left, right, list(whole.shape), summed, end.shape)) is not None:
            graph.replace(end, product)
    graph.rewire()
    return graph


def _is_known(op: tf.Operation) -> bool:
    tensors = (*op.inputs, *op.outputs)
    return op.outputs[0].dtype == tf.float32 and all(each.shape.num_elements() for each in tensors)


def _before_broadcast(tensor: tf.Tensor) -> tf.Tensor:
    if tensor.op.type not in _BROADCASTS or not _is_known(tensor.op):
        return tensor
    source = tensor.op.inputs[0]
    sizes = zip(reversed(source.shape), reversed(tensor.shape), strict=False)
    return source if all(own in (1, other) for own, other in sizes) else tensor


def _product(
    left: tf.Tensor, right: tf.Tensor, whole: list[int], summed: list[int], shape: tf.TensorShape
) -> tf.Tensor | None:
    """None unless the axes fall into two or three runs that are treated alike."""

    def varies(axis: int) -> tuple[bool, ...]:
        aligned = ([1] * len(whole) + list(factor.shape) for factor in (left, right))
        return (*(sizes[axis - len(whole)] > 1 for sizes in aligned), axis not in summed)

    axes = [axis for axis, size in enumerate(whole) if size > 1]
    runs = [(kind, math.prod(whole[a] for a in run)) for kind, run in groupby(axes, varies)]
    if math.prod(whole) < _LEAST_VALUES or len(runs) not in (2, 3) or not runs[0][0][2]:
        return None
    if len(runs) == 2:
        runs.insert(1, ((False,) * 3, 1))
    names = ("left_shape", "right_shape", "result_shape")
    seen = {name: [size if kind[n] else 1 for kind, size in runs] for n, name in enumerate(names)}
    return kernels.light_product(left, right, **seen, whole=[size for _, size in runs], shape=shape)
