"""Reads the chunks of a keyed table's snapshot. Imports no TensorFlow."""

import numpy as np

HEADER_BYTES = 24
FIELDS = [("key", "<i8"), ("uses", "<f4"), ("halvings", "<u2"), ("decays", "u1"), ("caps", "u1")]


def parse(chunks):
    """Records sorted by key. Part 2t has table t's rows, and part 2t + 1 its waiting keys."""
    parts = {}
    for chunk in chunks:
        part, width = np.frombuffer(chunk, "<u4", 2).tolist()
        record = np.dtype([*FIELDS, ("floats", "<f4", (width,))])
        parts.setdefault(part, []).append(np.frombuffer(chunk, record, offset=HEADER_BYTES))
    joined = {part: np.concatenate(pieces) for part, pieces in sorted(parts.items())}
    return {part: records[np.argsort(records["key"])] for part, records in joined.items()}


def scaled(chunk, factor):
    """The chunk of a table under Adagrad, with its weights times `factor`."""
    (records,) = parse([chunk]).values()
    records["floats"][:, : records["floats"].shape[1] // 2] *= factor
    return chunk[:HEADER_BYTES] + records.tobytes()
