"""Core decodes the usual Parquet and CSV itself. test_sanitized.py has it meet unusual ones."""

import random

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv as pacsv
import pyarrow.parquet as pq
import pytest

import light
from light.data import Hashed, Label, Number
from light.data.formats import cells, lines
from light.data.specs import KEYS
from light.errors import InputError
from tests.data.logs import stock_buckets

ROWS = 30_011
SPECS = {
    "row": Number(),
    "clicked": Label(),
    "request": Hashed(None),
    "user": Hashed(None),
    "item": Hashed(None, padding="i0"),
    "price": Number(),
}


@pytest.fixture(scope="module")
def log():
    rng, rows = np.random.default_rng(0), np.arange(ROWS)
    return pa.table(
        {
            "row": rows,
            "clicked": pa.array(rows % 2, pa.int32()),
            "request": [f"request-{row // 7}" for row in rows],
            "user": pa.array(rng.integers(10**9, size=ROWS), mask=rows % 11 == 3),
            "item": pa.array([f"i{i}" for i in rng.zipf(1.3, ROWS) - 1], mask=rows % 13 == 5),
            "price": pa.array(rng.lognormal(size=ROWS).round(4), mask=rows % 5 == 0),
            "seen": [[f"i{i}" for i in range(row % 4)] if row % 9 else None for row in rows],
        }
    )


def keys(ids, missing=(None,)):
    found = stock_buckets([str(id) for id in ids], KEYS)
    return [-1 if id in missing else key for id, key in zip(ids, found, strict=True)]


def check(path, log):
    """Shuffled and in shards, so that one batch has rows of several pieces."""
    options = {"shuffle_buffer": 9000, "group_by": "row", "shared": []}
    batches = [
        batch
        for index in range(2)
        for batch in light.data.arrays(path, SPECS, 997, shard=(index, 2), **options)
    ]
    found = {name: np.concatenate([batch[name] for batch in batches]) for name in SPECS}
    order = np.argsort(found["row"])
    for name in "row", "clicked", "price":
        np.testing.assert_array_equal(found[name][order], log[name].to_numpy().astype(np.float32))
    for name in "request", "user", "item":
        assert found[name][order].tolist() == keys(log[name].to_pylist(), (None, "i0"))


def refuse(*_, **__):
    raise AssertionError("This was left to pyarrow.")


PARQUET_WRITERS = {
    "pyarrow": pq.write_table,
    "polars": lambda log, path: pl.from_arrow(log).write_parquet(path),
    "version 2 with checksums": lambda log, path: pq.write_table(
        log, path, 7001, compression="gzip", data_page_version="2.0", write_page_checksum=True
    ),
    "full dictionaries": lambda log, path: pq.write_table(
        log, path, compression="none", dictionary_pagesize_limit=999, data_page_size=999
    ),
}


@pytest.mark.parametrize("writer", PARQUET_WRITERS)
def test_usual_parquet_pages(tmp_path, log, monkeypatch, writer):
    PARQUET_WRITERS[writer](log, tmp_path / "log")
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", refuse)
    check(tmp_path / "log", log)
    [batch] = light.data.arrays(tmp_path / "log", {"seen": Hashed(None, ragged=True)}, ROWS)
    assert batch["seen"].values.tolist() == keys(log["seen"].combine_chunks().values.to_pylist())
    assert np.diff(batch["seen"].splits).tolist() == [len(x or ()) for x in log["seen"].to_pylist()]


def test_unusual_parquet_columns_beside_usual_ones(tmp_path, log):
    encodings = {"user": "DELTA_BINARY_PACKED", "request": "DELTA_BYTE_ARRAY"}
    log = log.set_column(1, "clicked", log["clicked"].cast(pa.bool_()))
    codecs = dict.fromkeys(log.column_names, "snappy") | {"price": "lz4"}
    options = {"use_dictionary": ["item"], "column_encoding": encodings, "compression": codecs}
    pq.write_table(log, tmp_path / "log", 7001, **options)
    check(tmp_path / "log", log)


def test_a_shared_id_must_be_the_same_and_not_only_its_bucket(tmp_path, log):
    pq.write_table(log, tmp_path / "log")
    specs = {"request": Hashed(1), "item": Hashed(1)}
    batches = light.data.arrays(tmp_path, specs, 700, group_by="request", shared=["request"])
    assert sum(len(batch["request"]) for batch in batches) == -(-ROWS // 7)
    with pytest.raises(InputError, match=r'row \d: "item" differs'):
        list(light.data.arrays(tmp_path, specs, 700, group_by="request", shared=["item"]))


CSV_WRITERS = {
    "quoted": pacsv.write_csv,
    "pandas": lambda log, path: log.to_pandas().to_csv(path),
    "tabs and returns": lambda log, path: pl.from_arrow(log).write_csv(
        path, separator="\t", line_terminator="\r\n", null_value="\\N"
    ),
}


@pytest.mark.parametrize("writer", CSV_WRITERS)
def test_tidy_csv(tmp_path, log, monkeypatch, writer):
    CSV_WRITERS[writer](log.drop_columns("seen"), tmp_path / "log.csv")
    monkeypatch.setattr(lines, "BLOCK", 100_003)
    monkeypatch.setattr(pacsv, "read_csv", refuse)
    check(tmp_path / "log.csv", log)


def test_a_late_bad_value_is_named_with_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 1009)
    (tmp_path / "log.csv").write_text("a,b\n" + "1,2.5\n" * 2000 + "1,x\n" + "1.5,2\n")
    for specs, cause in ({"b": Number()}, "2001.*no number"), ({"a": Hashed(9)}, "2002.*fraction"):
        with pytest.raises(InputError, match=f"log.csv, row {cause}"):
            list(light.data.arrays(tmp_path, specs, 77))


def test_decimals_are_rounded_correctly():
    rng, texts = random.Random(0), ["-0", "-0.0", "5."]
    for _ in range(20_000):
        digits = "".join(rng.choices("0123456789", k=rng.randint(1, 19)))
        point = rng.randint(0, len(digits))
        texts.append(f"{rng.choice(['', '-'])}{digits[:point]}.{digits[point:]}".removesuffix("."))
    numbers, bad = cells.to_numbers(pa.array(texts))
    assert not bad.any()
    assert numbers.tobytes() == np.array(list(map(float, texts))).tobytes()
