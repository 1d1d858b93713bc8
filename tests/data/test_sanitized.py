"""The parsers fuzzed under ASan and UBSan against stock TensorFlow; the threads under TSan.

LIGHT_FUZZ_SEED and LIGHT_FUZZ_SCALE make other and longer runs.
"""

import json
import os
import pickle
import random
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError

from tests.data.fuzzing import mutate
from tests.data.logs import (
    example,
    frame_starts,
    sequence_example,
    write_records,
    write_rows,
    write_table,
)

ROOT = Path(__file__).parents[2]
SEED, SCALE = int(os.environ.get("LIGHT_FUZZ_SEED", 0)), int(os.environ.get("LIGHT_FUZZ_SCALE", 1))
CHECKS = {"asan": "address,undefined", "tsan": "thread"}


@cache
def sanitized_core(sanitizer):
    """What to preload, so that a sanitized core takes the place of the ordinary one."""
    folder = ROOT / "build" / sanitizer
    flags = f"-O1 -g1 -fsanitize={CHECKS[sanitizer]} -fno-sanitize-recover=all"
    build = [sys.executable, "setup.py", "-q", "build_ext", "--core-only", f"--build-lib={folder}"]
    subprocess.run(build, cwd=ROOT, env=os.environ | {"CXXFLAGS": flags}, check=True)
    runtime = [
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in (f"lib{sanitizer}.so", "libstdc++.so")
    ]
    return " ".join([*runtime, str(folder / "light/_native/liblight.so")])


def sanitized(sanitizer, module, *arguments, given=b"", isa=""):
    """Runs a module, and returns its output."""
    settings = {
        "LD_PRELOAD": sanitized_core(sanitizer),
        "LIGHT_ISA": isa,
        "ASAN_OPTIONS": "detect_leaks=0",  # Python itself leaks
        "ARROW_DEFAULT_MEMORY_POOL": "system",  # whose bounds ASan knows
        "TSAN_OPTIONS": "halt_on_error=1",
    }
    # These sanitizers need addresses that are not randomised.
    command = ["setarch", "-R", "env", *map("=".join, settings.items()), sys.executable]
    done = subprocess.run(
        [*command, "-m", module, *arguments],
        cwd=ROOT,
        input=given,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()[-6000:]
    return done.stdout


def run(sanitizer, jobs, isa=""):
    given = pickle.dumps(jobs)
    return pickle.loads(sanitized(sanitizer, "tests.data.sanitized_reader", given=given, isa=isa))


def random_record(rng):
    def some(make):
        return [make() for _ in range(rng.choice([1, 1, 1, 2, 9, 70]))]

    def integers():
        bits = rng.choice([7, 34, 56, 64])
        return some(lambda: rng.getrandbits(bits) - (2**63 if bits == 64 else 0))

    row = {
        "i": integers(),
        "f": some(rng.random),
        "s": some(lambda: rng.randbytes(rng.randrange(20))),
    }
    row = {name: value for name, value in row.items() if rng.random() < 0.8}
    record = sequence_example(row, {"sequence": [integers()[:3], integers()[:1]]})
    return mutate(rng, record + example({"i": 1}) * (rng.random() < 0.1))


@cache
def stock_parse(record):
    types = {"i": tf.int64, "f": tf.float32, "s": tf.string}
    specs = {name: tf.io.RaggedFeature(dtype) for name, dtype in types.items()}
    try:
        parsed = tf.io.parse_example([record], specs)
    except (tf.errors.InvalidArgumentError, UnicodeDecodeError):
        return None
    return [parsed[name].values.numpy() for name in types]


def is_well_formed(record):
    try:
        return tf.train.Example.FromString(record).IsInitialized()
    except DecodeError:
        return False


@pytest.mark.parametrize("isa", ["", "avx2", "portable"])
def test_fuzzed_examples_parse_as_in_stock(tmp_path, isa):
    rng = random.Random(SEED)
    records = [random_record(rng) for _ in range(3000 * SCALE)]
    path = write_records(tmp_path / "log", records)
    alone = [write_records(tmp_path / str(i), [record]) for i, record in enumerate(records[:300])]
    strict = [
        (n, value, "RAGGED", {}) for n, value in {"i": "INT64", "f": "FLOAT", "s": "BYTES"}.items()
    ]
    # Stock has no equal of these, so only the sanitizers judge them.
    others = [("i", "ID", "PADDED", {}), ("s", "ID", "PADDED", {}), ("f", "NUMBER", "PADDED", {})]
    others += [(n, "ID", "PADDED", {"width": 5, "keep": 5, "shared": True}) for n in "ifs"]
    others += [("sequence", "ID", "RAGGED", {"sequence": True})]
    others += [("sequence", value, "RAGGED", {"or_sequence": True}) for value in ("ID", "NUMBER")]
    others += [(n, value, "PADDED", {"lenient": True}) for n in "fs" for value in ("ID", "NUMBER")]
    jobs = [(files, strict, 1, {"cycle_length": 1}, len(records)) for files in (path, alone)]
    grouped = {"group_by": "i", "on_corrupt": "skip"}
    jobs += [([path, *alone], [column], 2, grouped, len(records)) for column in others]

    batches = run("asan", jobs, isa)[0]
    accepted = 0
    for record, ours in zip(records, batches, strict=True):
        if isinstance(ours, str):  # some malformed records crash stock, so it does not get those
            assert not is_well_formed(record) or stock_parse(record) is None, record.hex()
            continue
        stock = stock_parse(record)
        if stock is None:  # it also checks the kind of an entry that a later one replaces
            assert record.count(b"\n\x01i") > 1, record.hex()
            continue
        for values, stock_values in zip(ours[::2], stock, strict=True):
            np.testing.assert_array_equal(np.array(values, stock_values.dtype), stock_values)
        accepted += 1
    assert len(records) / 4 < accepted < len(records)


def test_fuzzed_text_and_shrunken_tables_stay_in_bounds(tmp_path):
    rng = random.Random(SEED)
    words = ["np.int64(", "List(", "None", "nan", "...", "1.0", "24", "660", "\xa0", "b'"]
    tokens = [*"[](){}'\"\\,| :.-0", *words]
    cells = ["".join(rng.choices(tokens, k=rng.randrange(9))) for _ in range(3000 * SCALE)]
    cells = [rng.choice(["{}", "[{}]", "({})"]).format(cell) for cell in cells]
    path = write_records(tmp_path / "log", [example({"s": cell}) for cell in cells])
    columns = [("s", "ID", "RAGGED", {"separators": mark, "weighted": True}) for mark in ",| "]
    columns += [("s", value, "PADDED", {"lenient": True}) for value in ("NUMBER", "LABEL")]
    jobs = [(path, [column], 1, {}, len(cells)) for column in columns]
    rows = [{"s": cell or None, "l": [None, i][: i % 3]} for i, cell in enumerate(cells)]
    table = write_rows(tmp_path / "table", rows, "parquet")
    both = [("s", "BYTES", "RAGGED", {}), ("l", "INT64", "RAGGED", {})]
    jobs.append((table, both, len(rows), {"passes": 5, "shuffle_buffer": 999}, 1))

    *texts, [[strings, *_]] = run("asan", jobs)
    assert [len(batches) for batches in texts] == [len(cells)] * 5
    assert sorted(strings) == sorted(cell.encode() for cell in cells if cell)


@pytest.mark.parametrize(("format", "isa"), [("parquet", ""), ("csv", ""), ("csv", "portable")])
def test_core_reads_fuzzed_tables_as_pyarrow_does(tmp_path, format, isa):
    arguments = map(str, (format, tmp_path, SEED, 150 * SCALE))
    counts = json.loads(sanitized("asan", "tests.data.fuzzed_tables", *arguments, isa=isa))
    assert min(counts[key] for key in ("by core", "by pyarrow", "errors", "whole")) > 10, counts


def stock_records(path, kind):
    found = []
    try:
        found.extend(tf.data.TFRecordDataset(str(path), kind.upper()).as_numpy_iterator())
    except tf.errors.OpError:
        return found, False
    return found, True


@pytest.mark.parametrize("isa", ["", "portable"])
def test_fuzzed_files_never_yield_a_wrong_or_short_epoch(tmp_path, isa):
    rng, cases, jobs = random.Random(SEED), [], []
    for index in range(200 * SCALE):
        records = [
            rng.randbytes(rng.randrange(9)) * rng.randrange(40) for _ in range(rng.randrange(1, 9))
        ]
        kind = rng.choice(["", "gzip", "zlib"])
        path = write_records(tmp_path / str(index), records, kind)
        whole = path.read_bytes()
        path.write_bytes(mutate(rng, whole))
        cases.append((path, kind, records, path.read_bytes() == whole))
        for on_corrupt in "raise", "skip":
            options = {"on_corrupt": on_corrupt, "buffer_size": rng.choice([3, 50, 9999])}
            jobs.append((path, None, 1, options, 99))

    results = iter(run("asan", jobs, isa))
    for (path, kind, records, intact), strict, lenient in zip(cases, results, results, strict=True):
        found = [batch[0][0] for batch in strict if not isinstance(batch, str)]
        assert {batch[0][0] for batch in lenient} <= set(records)
        if len(found) == len(strict):
            stock, accepted = stock_records(path, kind)
            assert stock == found or (kind and not accepted)  # zlib is stricter about headers
            # Whole frames may have been cut out of a plain file, or doubled.
            assert found == records or (not kind and frame_starts(path.read_bytes()))
        else:
            assert not intact
            assert str(path) in strict[-1]
            assert set(found) <= set(records)


def test_threads_do_not_race(tmp_path):
    rng = np.random.default_rng(SEED)
    rows = [{"i": i, "k": i // 3, "x": rng.bytes(500)} for i in range(3000)]
    files = [write_rows(tmp_path / kind, rows, kind) for kind in ("plain", "gzip", "zlib")]
    cut = tmp_path / "cut"
    cut.write_bytes(files[1].read_bytes()[:-999])
    columns = [("i", "INT64", "FIXED", {}), ("x", "BYTES", "FIXED", {}), ("k", "ID", "PADDED", {})]
    jobs = [
        (files, columns, 50, {"threads": 4, "buffer_size": 9999} | options, most)
        for options in ({}, {"shuffle_buffer": 500, "group_by": "k"}, {"deterministic": False})
        for most in (999, 1, 30)  # the last two drop a reader that is running
    ]
    jobs += [([cut, *files], columns, 50, {"on_corrupt": mode}, 999) for mode in ("raise", "skip")]
    tables = {"i": range(3000), "k": [f"k{i % 99}" for i in range(3000)]}
    for format in "parquet", "csv":
        path = write_table(tmp_path / format, tables, format)
        jobs += [([path] * 3, columns[::2], 50, {"threads": 4}, most) for most in (999, 30)]

    results = run("tsan", jobs * SCALE)
    for batches in results[:9:3]:
        assert sorted(np.concatenate([batch[0] for batch in batches])) == sorted([*range(3000)] * 3)
    assert "the file is cut" in results[9][-1]
