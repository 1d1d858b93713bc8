"""Has any elementwise Keras optimizer take its own step on some of a table's rows."""

from typing import Any

import keras
import tensorflow as tf

from light.acceleration import rules
from light.ops.forms import Form
from light.ops.gather import assign_rows


class _Rows(keras.Variable):
    """Some rows of a variable, as a tensor that an optimizer can assign to."""

    def __init__(self, whole: keras.Variable, rows: tf.Tensor, form: Form) -> None:
        self.__dict__.update(vars(whole))
        self.whole = whole.value
        self._value = tf.gather(self.whole.read_value() if form.fused else self.whole, rows)

    def put(self, value: Any) -> None:
        self._value = tf.convert_to_tensor(value)

    def add(self, value: Any) -> None:
        self._value += tf.convert_to_tensor(value)

    def subtract(self, value: Any) -> None:
        self._value -= tf.convert_to_tensor(value)


def update_rows(
    optimizer: Any, gradient: tf.IndexedSlices, table: keras.Variable, rate: Any, form: Form
) -> None:
    rows, places = tf.unique(gradient.indices)
    if not form.fused:  # XLA needs a number of rows that the batch's shape tells
        rows = tf.math.unsorted_segment_max(gradient.indices, places, tf.size(places))
        rows = tf.maximum(rows, 0)
    index, weights = optimizer._get_variable_index(table), _Rows(table, rows, form)
    state = {
        name: _Rows(lists[index], rows, form)
        for name, lists in vars(optimizer).items()
        if name not in ("_variables", "_trainable_variables", "_model_variables_moving_average")
        and isinstance(lists, list)
        and len(lists) > index
        and isinstance(lists[index], keras.Variable)
    }
    on_rows = object.__new__(type(optimizer))
    vars(on_rows).update(
        vars(optimizer) | {name: [each] for name, each in state.items()},
        _get_variable_index=lambda _: 0,
        assign=_Rows.put,
        assign_add=_Rows.add,
        assign_sub=_Rows.subtract,
    )
    if rules.decays(optimizer, table):
        weights.subtract(weights.value * optimizer.weight_decay * tf.cast(rate, table.dtype))
    own = tf.IndexedSlices(gradient.values, places, tf.shape(weights.value))
    type(optimizer).update_step(on_rows, own, weights, rate)

    changed = [weights, *state.values()]
    if form.fused:
        assign_rows([each.whole for each in changed], rows, [each.value for each in changed])
        return
    for each in changed:
        each.whole.scatter_update(tf.IndexedSlices(tf.gather(each.value, places), gradient.indices))
