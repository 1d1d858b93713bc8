"""Keyed tables as an export holds them: four variables, and stock ops that find a key's row.

The hash is described in csrc/tables/perfect_hash.h. TensorFlow's own hash tables would have to be
built each time that an export is loaded, and would take up to half as much memory again.
"""

from collections.abc import Mapping

import tensorflow as tf

from light.ops import segments
from light.ops.bags import Ids, flat, like
from light.ops.forms import Form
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
        """All columns go together, so that their number does not add to that of the ops."""
        # Read as tensors, since a variable's own gather would copy memory that it does not own.
        arrays = {name: variable.read_value() for name, variable in self._variables.items()}
        columns = list(map(flat, ids.values()))
        keys, sizes = tf.concat(columns, 0), tf.concat(tf.shape_n(columns, tf.int64), 0)
        layout = tf.gather(arrays[LAYOUT], [self.columns[name] for name in ids])
        if len(columns) > 1:
            layout = tf.gather(layout, segments.owners(segments.from_lengths(sizes)))
        pilots, slots, first_pilot, first_slot = tf.unstack(layout, axis=1)

        pilot = tf.cast(tf.gather(arrays[PILOTS], first_pilot + keys % pilots), tf.int64)
        slot = first_slot + tf.bitwise.bitwise_xor(keys, pilot) % slots
        found = tf.where(tf.gather(arrays[KEYS], slot) == keys, slot, -1)
        places = tf.split(found, sizes, num=len(columns)) if len(columns) > 1 else [found]
        own = {name: like(ids[name], each) for name, each in zip(ids, places, strict=True)}
        return PulledBlock(own, self.columns, form, arrays[WEIGHTS], arrays[KEYS])
