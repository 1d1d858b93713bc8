"""Reads random Parquet or CSV files with core's decoders and without, and compares all they give.

Takes a format, a folder, a seed and a number of files, and prints what it met. It needs no
TensorFlow, so that it can run under a sanitizer.
"""

import json
import logging
import os
import random
import sys
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import zip_longest
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from light.data import fetch_threads
from light.data.formats import chunks, delimited, lines, parquet, parquet_pages
from light.errors import InputError
from tests.data.fuzzing import mutate
from tests.data.sanitized_reader import run

met = Counter()


def random_array(rng, rows):
    """Its field too, and how core is asked for it."""
    dtype = rng.choice(
        [pa.string(), pa.string(), pa.large_binary(), pa.int64(), pa.int32(), pa.float32(),
         pa.float64(), pa.dictionary(pa.int32(), pa.string()), pa.int8()]
    )  # fmt: skip
    is_text = not pa.types.is_primitive(dtype)
    pool = [
        rng.choice(["", "0", "x" * rng.randrange(70), str(rng.random())])
        if is_text
        else rng.randrange(-100, 100) * (1 if dtype == pa.int8() else 1001)
        for _ in range(rng.choice([1, 2, 9, 300]))
    ]
    gaps, list_gaps = (rng.choice([0, 0, 0.2, 0.9, 1]) for _ in range(2))
    field = pa.field("item", dtype, nullable=bool(gaps) or rng.random() < 0.5)

    def values(count):
        return [None if rng.random() < gaps else rng.choice(pool) for _ in range(count)]

    value = rng.choice(["ID", "ID", "ID", "BYTES" if is_text else "NUMBER"])
    fields = {"buckets": 2**63 - 1, "padding": rng.choice(["", "0"])}
    if rng.random() < 0.6:
        return field, values(rows), (value, "PADDED", fields)
    longest = rng.choice([2, 5, 40])
    cells = [
        None if rng.random() < list_gaps else values(rng.randrange(longest)) for _ in range(rows)
    ]
    lists = rng.choice([pa.list_, pa.large_list])(field)
    field = pa.field("", lists, nullable=bool(list_gaps) or rng.random() < 0.5)
    return field, cells, (value, "RAGGED", fields | {"keep": rng.choice([0, 3])})


def aborts_pyarrow(path):
    """Some damaged footers make pyarrow end the process when it is asked about a column."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    with suppress(Exception):
        os.close(2)
        metadata = pq.read_metadata(path)
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            list(map(group.column, range(group.num_columns)))
    os._exit(0)


def random_parquet(rng, path):
    rows = rng.choice([1, 7, 133, 401])
    made = {name: random_array(rng, rows) for name in "abc"[: rng.randint(1, 3)]}
    schema = pa.schema(field.with_name(name) for name, (field, _, _) in made.items())
    pq.write_table(
        pa.table([cells for _, cells, _ in made.values()], schema=schema),
        path,
        compression=rng.choice(["none", "none", "none", "snappy", "zstd", "gzip", "lz4"]),
        use_dictionary=rng.random() < 0.7,
        dictionary_pagesize_limit=rng.choice([100, 10**6]),
        data_page_size=rng.choice([50, 10**6]),
        write_batch_size=rng.choice([11, 1024]),
        data_page_version=rng.choice(["1.0", "2.0"]),
        row_group_size=rng.choice([97, 10**6]),
        write_page_checksum=rng.random() < 0.2,
        write_statistics=rng.random() < 0.3,
    )
    data = path.read_bytes()
    end = len(data) - 8 - int.from_bytes(data[-8:-4], "little")  # of the pages
    if rng.random() < 0.75:  # in place, or all that follows would be lost too
        start, stop = (4, end) if rng.random() < 0.8 else (end, len(data))
        at = rng.randrange(start, stop)
        size = min(rng.choice([1, 20]), stop - at)
        changed = (mutate(rng, data[at : at + size]) + data[at:])[:size]
        path.write_bytes(data[:at] + changed + data[at + size :])
        if start == end and aborts_pyarrow(path):
            path.write_bytes(data)
    return [(name, *column) for name, (_, _, column) in made.items()], {"format": "parquet"}


CELLS = {
    "digits": lambda rng: str(rng.randrange(10 ** rng.randint(1, 18))),
    "whole": lambda rng: str(rng.randrange(-9, 999)) + rng.choice(["", ".0"]),
    "number": lambda rng: str(round(rng.lognormvariate(0, 6) - 1, rng.randrange(18))),
    "text": lambda rng: rng.randbytes(rng.randint(1, 20)).hex(),
    "version": lambda rng: f"{rng.randrange(20)}.{rng.randrange(3)}",
    "list": lambda rng: "|".join(str(rng.randrange(99)) for _ in range(rng.randrange(5))),
}
ODD_CELLS = [
    *[
        "NA",
        "nan",
        "true",
        "\\N",
        "-",
        "-0",
        "+5",
        "007",
        "7.",
        "7.00",
        ".5",
        "1e3",
        "1e999",
        "inf",
    ],
    *[" 5", "5 ", "1,5", "1.234,5", "24 660", "9" * 19, "9" * 20, "0x1F", "a", "b", "\0", "é"],
    *[
        '"',
        '""',
        '"""',
        '"a,b"',
        '"a""b"',
        '"a\\"',
        '"a\nb"',
        'a"b',
        '"a"b',
        '"\\N"',
        "\r",
        "\ufeff",
    ],
]


def random_csv(rng, path):
    kinds = {name: rng.choice(list(CELLS)) for name in "abcd"[: rng.randint(1, 4)]}
    mark, end = rng.choice([",", ",", "\t", ";", ", "]), rng.choice(["\n", "\n", "\r\n"])
    odd, gaps, quotes = (rng.choice([0, 0, share]) for share in (0.01, 0.2, 0.5))

    def cell(kind):
        if rng.random() < odd:
            return rng.choice(ODD_CELLS)
        text = "" if rng.random() < gaps else CELLS[kind](rng)
        return f'"{text}"' if rng.random() < quotes else text

    header = mark.join(kinds)
    rows = [mark.join(map(cell, kinds.values())) for _ in range(rng.choice([3, 150, 150, 900]))]
    for extra in header, "\ufeff" + header, "", mark * (len(kinds) - 1), header[::-1]:
        if rng.random() < 0.07:
            rows.insert(rng.randrange(len(rows)), extra)
    body = end.join(rows).encode() + rng.choice([b"", end.encode()])
    path.write_bytes((header + end).encode() + (mutate(rng, body) if rng.random() < 0.3 else body))

    def column(name):
        fitting = {"digits": ["INT64", "FLOAT"], "whole": ["INT64"], "text": ["BYTES"]}
        values = ["ID", "ID", *fitting.get(kinds[name], ["NUMBER"])]
        value = rng.choice(["NUMBER", "FLOAT"] if kinds[name] == "number" else values)
        fields = {"buckets": 2**63 - 1, "padding": rng.choice(["", "7"])}
        if value == "ID":
            fields[rng.choice(["verbatim", "lenient"])] = rng.random() < 0.2
        return name, value, "RAGGED" if kinds[name] == "list" else "PADDED", fields

    return list(map(column, rng.choices(list(kinds), k=rng.randint(1, 4)))), {"format": "csv"}


def outcome(path, columns, options):
    """Each batch or error in its place, and the warnings."""
    delimited._note.cache_clear()
    with mock.patch.object(logging.getLogger("light.data"), "handle") as log:
        try:
            batches = list(run(path, columns, 13, options, 999))
        except (InputError, OSError) as error:
            batches = [str(error)]
        for thread in list(fetch_threads._running):  # after an error, it may have read on a little
            thread.join()
    exact = [
        batch
        if isinstance(batch, str)
        else [repr(np.array(values, object).tolist()) for values in batch]
        for batch in batches
    ]
    return exact, sorted({call.args[0].getMessage() for call in log.call_args_list})


def counted(owner, name, key):
    function = getattr(owner, name)

    def count(*arguments, **keywords):
        result = function(*arguments, **keywords)
        met[key] += result is not None
        return result

    return mock.patch.object(owner, name, count)


def compare(format, folder, seed, count):
    for number in range(int(count)):
        rng, path = random.Random(f"{seed} {number}"), Path(folder, f"{number}.{format}")
        columns, options = (random_parquet if format == "parquet" else random_csv)(rng, path)
        options |= {"on_corrupt": rng.choice(["raise", "skip"]), "threads": 1}
        options |= rng.choice([{}, {}, {"shard": (1, 3)}, {"shuffle_buffer": 50, "passes": 2}])
        with ExitStack() as patches:  # small pieces, so that small files have several
            block = rng.choice([700, 40_000])
            patches.enter_context(mock.patch.object(lines, "BLOCK", block))
            patches.enter_context(mock.patch.object(parquet, "PIECE_VALUES", block // 2))
            patches.enter_context(mock.patch.object(parquet, "_LEAST_GROUP_ROWS", 0))
            patches.enter_context(mock.patch.object(chunks, "_LOCAL_BUFFER", block // 7))
            with (
                counted(parquet_pages.core.RowGroup, "take", "by core"),
                counted(delimited.CsvFile, "_split", "by core"),
                counted(pq.ParquetFile, "iter_batches", "by pyarrow"),
                counted(delimited.pacsv, "read_csv", "by pyarrow"),
            ):
                ours = outcome(path, columns, options)
            patches.enter_context(mock.patch.object(parquet_pages, "shape_of", return_value=None))
            patches.enter_context(mock.patch.object(delimited.CsvFile, "_split", return_value=None))
            theirs = outcome(path, columns, options)
        assert ours == theirs, (path, columns, options, difference(ours, theirs))
        met["errors" if any(isinstance(batch, str) for batch in ours[0]) else "whole"] += 1
        path.unlink()


def difference(ours, theirs):
    pairs = zip_longest([*ours[0], *ours[1]], [*theirs[0], *theirs[1]])
    return next((index, *pair) for index, pair in enumerate(pairs) if pair[0] != pair[1])


if __name__ == "__main__":
    compare(*sys.argv[1:])
    print(json.dumps(met))
