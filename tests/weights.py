"""All that a step has learnt, as arrays that can be compared."""

import numpy as np

from light.tables import HashedTable
from tests.tables.snapshots import parse


def keyed_rows(step, feature):
    """The records of one feature's keyed table, by key."""
    with step.tables["keyed"].snapshot() as chunks:
        names = next(chunks).decode().split("\0")[1:]
        return parse(chunks)[2 * names.index(feature)]


def all_weights(step):
    arrays = {name: variable.numpy() for name, variable in step.variables.items()}
    for name, table in step.tables.items():
        if isinstance(table, HashedTable):
            arrays |= {f"{name}/{key}": each.numpy() for key, each in table.variables.items()}
            continue
        with table.snapshot() as chunks:
            next(chunks)
            for part, records in parse(chunks).items():
                arrays |= {f"{name}/{part}/{key}": records[key] for key in records.dtype.names}
    return arrays


def assert_same(step, other):
    np.testing.assert_equal(all_weights(step), all_weights(other))


def assert_close(ours, theirs, **tolerances):
    """Of two results of `all_weights`. Keys must be equal."""
    assert ours.keys() == theirs.keys()
    for name, array in ours.items():
        if array.dtype.kind == "f":
            np.testing.assert_allclose(array, theirs[name], **tolerances, err_msg=name)
        else:
            np.testing.assert_array_equal(array, theirs[name], err_msg=name)
