"""Keyed tables as an export holds them: four variables, and stock ops that find a key's row.

The hash is described in csrc/tables/perfect_hash.h. TensorFlow's own hash tables would have to be
built each time that an export is loaded, and would take up to half as much memory again.
"""

from collections.abc import Mapping

import tensorflow as tf

from light.ops.bags import Ids, flat, like
from light.ops.forms import Form
from light.ops.library import kernels
from light.tables.pulled import PulledBlock
from light.tables.table import Block, Source, Training

WEIGHTS, KEYS = "row_weights", "row_keys"
"""[slots, dim] and [slots], of all tables in turn."""
PILOTS = "pilots"
LAYOUT = "layout"
"""[tables, 4]: each table's number of pilots and of slots, and where those start."""


class ExportedTables(Source):
    def __init__(self, variables: Mapping[str, tf.Variable], columns: Mapping[str, int]) -> None:
        self._variables, self.columns = variables, columns

    def pull(self, ids: Mapping[str, Ids], form: Form, training: Training | None = None) -> Block:
        # Read as tensors, since a variable's own gather would copy memory that it does not own.
        arrays = {name: variable.read_value() for name, variable in self._variables.items()}
        layout = tf.gather(arrays[LAYOUT], [self.columns[name] for name in ids])
        find = kernels.light_find_slots if form.fused else _find_slots
        slots = find(list(map(flat, ids.values())), layout, arrays[PILOTS], arrays[KEYS])
        own = {name: like(ids[name], each) for name, each in zip(ids, slots, strict=True)}
        return PulledBlock(own, self.columns, form, arrays[WEIGHTS], arrays[KEYS])


def _find_slots(
    columns: list[tf.Tensor], layout: tf.Tensor, pilots: tf.Tensor, slot_keys: tf.Tensor
) -> list[tf.Tensor]:
    """All columns go together, so that their number does not add to that of the ops."""
    keys, sizes = tf.concat(columns, 0), tf.concat(tf.shape_n(columns), 0)
    if len(columns) > 1:
        ends, places = (tf.expand_dims(x, 0) for x in (tf.cumsum(sizes), tf.range(tf.size(keys))))
        layout = tf.gather(layout, tf.raw_ops.UpperBound(sorted_inputs=ends, values=places))
        layout = tf.reshape(layout, [-1, 4])
    pilot_count, slot_count, first_pilot, first_slot = tf.unstack(layout, axis=1)
    pilot = tf.cast(tf.gather(pilots, first_pilot + keys % pilot_count), tf.int64)
    slot = first_slot + tf.bitwise.bitwise_xor(keys, pilot) % slot_count
    found = tf.where(tf.gather(slot_keys, slot) == keys, slot, -1)
    return tf.split(found, sizes, num=len(columns)) if len(columns) > 1 else [found]
