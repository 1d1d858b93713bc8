"""CSV as people save it."""

import bz2
import csv
import gzip
from math import nan

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import light
from light.data import Csv, Hashed, Label, Number
from light.errors import InputError
from tests.data.logs import column, stock_buckets

CLEAN = "clicked,user,price,city\n1,12,0.5,Oslo\n0,,-2.25,\n0,7,,San José\n"
SPECS = {"clicked": Label(), "user": Hashed(2**40), "price": Number(), "city": Hashed(2**40)}
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.strip(),
    "letter case": CLEAN.replace("clicked,user", "Clicked,USER"),
    "spaces": CLEAN.replace(",", ", "),
    "empty rows": "\n" + CLEAN.replace("Oslo\n", "Oslo\n\n,,,\n  \n") + "\n",
    "title": "Clicks, January\n\n" + CLEAN,
    "padded title": "Clicks,,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quotes": CLEAN.replace("Oslo", '"Oslo"').replace("12", '"12"'),
    "pandas": CLEAN.replace("12", "12.0").replace("7", "7.0").replace("\n1,", "\nTrue,"),
    "words for null": CLEAN.replace("0,,", "0,NULL,").replace("7,,", "7,NA,"),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["log.csv", "part-0"])
def test_every_way_to_save_it_reads_alike(tmp_path, name, variant):
    path = tmp_path / name
    path.write_bytes(VARIANTS[variant].encode())
    [batch] = light.data.read(path, SPECS, 9)
    user_12, user_7, oslo, san_jose = stock_buckets(["12", "7", "Oslo", "San José"], 2**40)
    np.testing.assert_array_equal(batch["clicked"], [1, 0, 0])
    np.testing.assert_array_equal(batch["user"], [user_12, -1, user_7])
    np.testing.assert_array_equal(batch["price"], [0.5, -2.25, nan])
    np.testing.assert_array_equal(batch["city"], [oslo, -1, san_jose])
    table = light.data.sample(path)
    assert list(map(str, table.schema.types)) == ["int64", "int64", "double", "string"]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_compressed_and_headerless(tmp_path, compress):
    (tmp_path / "day_0").write_bytes(compress(b"1\t\t68fd1e64\n0\t5\t00e45678\n"))
    format = Csv(names=["label", "count", "id"])
    assert column(tmp_path, "label", Label(), format=format) == [1, 0]
    ids = column(tmp_path, "id", Hashed(1009), format=format)
    assert ids == stock_buckets(["68fd1e64", "00e45678"], 1009)


def test_text_ids_stay_as_they_are(tmp_path):
    ids = ["007", "4.0", "4.1.2", "NA"]
    (tmp_path / "log.csv").write_text("\n".join(["id", *ids]))
    assert column(tmp_path, "id", Hashed(2**40)) == stock_buckets(ids, 2**40)


@pytest.mark.parametrize(
    "cell",
    ["1|22|3", "1^22^3", "1 22 3", "1,22,3", [1, 22, 3], ["1", "22", "3"], np.array([1, 22, 3])],
)
def test_lists(tmp_path, cell):
    pd.DataFrame({"i": [0, 1, 2], "x": [cell, None, "[]"]}).to_csv(tmp_path / "log.csv")
    assert column(tmp_path, "x", Hashed(99, ragged=True)) == [stock_buckets([1, 22, 3], 99), [], []]
    assert light.data.sample(tmp_path)["x"].to_pylist()[0] == [1, 22, 3]


@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize(
    ("gap", "ids"), [(nan, [1080.0, 12.0]), (None, [7, 8]), (None, ["a", "b"])]
)
def test_a_null_keeps_its_place_in_a_list_that_pandas_wrote(tmp_path, form, gap, ids):
    cells = [form([gap, *ids] * 20 + [gap]), form([gap])]
    pd.DataFrame({"i": 0, "x": cells}).to_csv(tmp_path / "log.csv")
    plain = [value if isinstance(value, str) else int(value) for value in ids]
    expected = [[-1, *stock_buckets(plain, 99)] * 20 + [-1], [-1]]
    assert column(tmp_path, "x", Hashed(99, ragged=True)) == expected
    assert light.data.sample(tmp_path)["x"].to_pylist()[0][1:3] == plain


def test_a_quoted_entry_is_one_id_whatever_it_holds(tmp_path):
    entries = ["hats, wool", "None", "a|b", "kids' shoes"]
    pd.DataFrame({"i": 0, "x": [entries]}).to_csv(tmp_path / "log.csv")
    assert column(tmp_path, "x", Hashed(2**40, ragged=True)) == [stock_buckets(entries, 2**40)]


def test_a_list_that_numpy_shortened_is_refused(tmp_path):
    pd.DataFrame({"i": 0, "x": [np.arange(9), np.arange(1024)]}).to_csv(tmp_path / "log.csv")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r'row 2: "x" has "\.\.\."'):
        column(tmp_path, "x", Hashed(99, ragged=True))


@pytest.mark.parametrize(
    ("value", "spec", "cause"),
    [
        ("cheap", Number(), "no number"),
        ('"1,234"', Number(), "no number"),
        ("2.5", Hashed(9), "a fraction"),
        ("1.2345678901234568e+18", Hashed(9), "too large"),
        ("x", tf.io.FixedLenFeature([], tf.int64), "no integer"),
    ],
)
def test_a_bad_value_is_named_with_its_place(tmp_path, value, spec, cause):
    (tmp_path / "log.csv").write_text("i,x\n" + "0,1\n" * 76 + f"0,{value}\n" + "0,1\n" * 9)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=f'log.csv, row 77: "x" holds .*{cause}'
    ):
        column(tmp_path, "x", spec)


def test_ambiguous_or_absent_columns(tmp_path):
    (tmp_path / "log.csv").write_text("a,b,a\n1,2,3\n")
    with pytest.raises(tf.errors.InvalidArgumentError, match='two columns called "a"'):
        column(tmp_path, "a", Number())
    with pytest.raises(InputError, match='no column "zz". Known: a, b.'):
        column(tmp_path, "zz", Number())


def test_files_without_rows(tmp_path):
    for name, text in {"0.csv": "", "1.csv": "a,b\n", "2.csv": "b,a\n1,2\n"}.items():
        (tmp_path / name).write_text(text)
    assert column(tmp_path, "a", Number()) == [2]


def test_movielens(shared_data):
    for name, key in ("movies", "title"), ("ratings", "timestamp"):
        path = shared_data / "movielens" / f"{name}.csv"
        with path.open(encoding="utf-8", newline="") as file:
            expected = [row[key].encode() for row in csv.DictReader(file)]
        batches = light.data.read(path, {key: tf.io.FixedLenFeature([], tf.string)}, 30_000)
        assert np.concatenate([batch[key] for batch in batches]).tolist() == expected


def test_one_column_beside_the_unnamed_index_of_pandas(tmp_path):
    pd.DataFrame({"x": [5, 6]}).to_csv(tmp_path / "log.csv")
    assert column(tmp_path, "x", Number()) == [5, 6]
