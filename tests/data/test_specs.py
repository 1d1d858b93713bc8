"""Hashed, Number and Label."""

import os
import subprocess
import sys
from math import nan

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from light.data import Hashed, Label, Number
from light.errors import InputError
from tests.data.logs import column, stock_buckets, write_rows

KINDS = ["gzip", "parquet"]
SMALLEST = -(2**63)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("digits", [3, 8, 16, 19])
def test_integers_of_every_length_hash_like_stock(tmp_path, kind, digits):
    rng = np.random.default_rng(digits)
    top = min(10**digits, 2**63) - 1
    ids = (rng.integers(0, top, 3000) >> rng.integers(0, top.bit_length(), 3000)).tolist()
    ids += [10**power + step for power in range(digits) for step in (-1, 0, 1)] + [top]
    ids += [-id for id in ids]
    path = write_rows(tmp_path / "log", [{"one": id} for id in ids], kind)
    listed = write_rows(tmp_path / "lists", [{"all": ids}], kind)
    for buckets in 1, 1_000_003, 2**63 - 1:
        assert column(path, "one", Hashed(buckets)) == stock_buckets(ids, buckets)
        assert column(listed, "all", Hashed(buckets, ragged=True)) == [stock_buckets(ids, buckets)]


@pytest.mark.parametrize("kind", KINDS)
def test_strings_of_every_length_hash_like_stock(tmp_path, kind):
    ids = [np.random.default_rng(size).bytes(size) for size in range(1, 300)]
    path = write_rows(tmp_path / "log", [{"id": id} for id in ids], kind)
    assert column(path, "id", Hashed(2**62)) == stock_buckets(ids, 2**62)


@pytest.mark.parametrize("kind", [*KINDS, "csv"])
def test_no_buckets_give_keys(tmp_path, kind):
    path = write_rows(tmp_path / "log", [{"n": 1, "id": id} for id in ("a17", None, "7")], kind)
    first, last = stock_buckets(["a17", "7"], 2**63 - 1)
    assert column(path, "id", Hashed(None)) == [first, -1, last]


@given(
    rows=st.lists(st.lists(st.integers(0, 2**50), max_size=40), min_size=1),
    length=st.integers(1, 30),
)
def test_lists_keep_their_last_values(tmp_path_factory, rows, length):
    path = write_rows(tmp_path_factory.getbasetemp() / "lists", [{"x": row} for row in rows])
    kept = [stock_buckets(row[-length:], 1009) if row else [] for row in rows]
    assert column(path, "x", Hashed(1009, length, ragged=True)) == kept
    assert column(path, "x", Hashed(1009, length)) == [k + [-1] * (length - len(k)) for k in kept]


def test_an_id_is_the_same_whatever_carried_it(tmp_path):
    values = [123, "123", 123.0, None, nan, "", SMALLEST, []]
    path = write_rows(tmp_path / "log", [*({"id": value} for value in values), {}])
    assert column(path, "id", Hashed(1009)) == stock_buckets([123], 1009) * 3 + [-1] * 6


@pytest.mark.parametrize("kind", KINDS)
def test_numbers_come_from_any_numeric_type(tmp_path, kind):
    rows = [{"n": 3, "x": [0.5, -1.0, 2.0]}, {"n": None, "x": None}, {"n": -2, "x": [4.0]}]
    path = write_rows(tmp_path / "log", rows, kind)
    np.testing.assert_array_equal(column(path, "n", Number()), [3, nan, -2])
    np.testing.assert_array_equal(column(path, "x", Number(2)), [[-1, 2], [nan, nan], [4, nan]])


@pytest.mark.parametrize("kind", [*KINDS, "csv"])
def test_labels_may_be_integers_floats_or_booleans(tmp_path, kind):
    path = write_rows(
        tmp_path / "log", [{"a": i, "b": float(i), "c": bool(i)} for i in (1, 0)], kind
    )
    assert [column(path, name, Label()) for name in "abc"] == [[1.0, 0.0]] * 3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("good", "bad", "spec", "cause"),
    [
        (1.0, 1.5, Hashed(9), "holds 1.5, which is no whole number"),
        ([1.0], [2.0, 1e17], Hashed(9, 5), "too large to be an exact"),
        ([1], [1, 2], Hashed(9), "holds 2 values, but is read as one"),
        (None, "a", Number(), 'holds "a", which is no number'),
        (1, 2, Label(), "holds 2, but a label is 0 or 1"),
        (1, None, Label(), "is missing, but every row needs a label"),
    ],
)
def test_a_bad_value_is_named_with_its_place(tmp_path, kind, good, bad, spec, cause):
    path = write_rows(tmp_path / "log", [{"x": good}] * 200 + [{"x": bad}, {"x": good}], kind)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f'{path}, r\\w+ 201.*"x" .*{cause}'):
        column(path, "x", spec)


@pytest.mark.parametrize("arguments", [(0,), (2**63,), (1.5,), (9, 0), (9, True)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        Hashed(*arguments)


@pytest.mark.parametrize("isa", ["portable", "avx2"])
def test_other_instruction_sets(isa):
    """The portable set also inflates with zlib-ng, not ISA-L."""
    chosen = "every_length or told_from_content or a_cut or a_flipped_bit"
    command = [sys.executable, "-m", "pytest", "-q", os.path.dirname(__file__), "-k", chosen]
    done = subprocess.run(
        command, env=os.environ | {"LIGHT_ISA": isa}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
