"""Runs the native reader without TensorFlow, so that it can run under a sanitizer.

Takes a pickled list of (files, columns, batch size, options, batches to take) on standard input,
and answers with each job's batches. An error stands in its batch's place, as its message.
"""

import pickle
import sys
from itertools import pairwise

from light._native import core
from light.data import Options, list_files
from light.data.plan import make_plan
from light.data.recipe import new_column


def plain(output):
    """Strings come as offsets and bytes."""
    if not isinstance(output, tuple):
        return output
    offsets, data = output
    return [data[start:end].tobytes() for start, end in pairwise(offsets)]


def run(files, columns, batch_size, options, most):
    columns = columns and [
        new_column(name, getattr(core.Value, value), getattr(core.Layout, layout), **fields)
        for name, value, layout, fields in columns
    ]
    reader = core.Reader(make_plan(list_files(files), columns, batch_size, Options(**options)))
    for _ in range(most):
        try:
            yield list(map(plain, next(reader)))
        except StopIteration:
            return
        except core.Error as error:
            yield str(error)


if __name__ == "__main__":
    pickle.dump([list(run(*job)) for job in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
