"""Every row of a text file is read once, however its writer treats quotes."""

import csv
import io
import random

import pytest
import tensorflow as tf

import light
from light.data import Csv, Number
from light.data.formats import lines
from light.errors import InputError
from tests.data.logs import column, indices

TEXT = tf.io.FixedLenFeature([], tf.string, "")


@pytest.fixture(params=[lines.BLOCK, 301])
def block(request, monkeypatch):
    """Also with so small a block that its end falls everywhere."""
    monkeypatch.setattr(lines, "BLOCK", request.param)


def cells(path):
    return [cell.decode() for cell in column(path, "x", TEXT)]


@pytest.mark.parametrize("delimiter", ["\t", "\x01", ",", ";"])
@pytest.mark.parametrize("order", ["ixj", "ijx", "xij"])
def test_stray_quotes_in_unquoted_text(tmp_path, block, delimiter, order):
    rng = random.Random(0)
    odd = ['"trail shoes', 'screen 12"', '"', 'a "b" c']
    texts = [rng.choice(odd) if rng.random() < 0.05 else f"query {i}" for i in range(999)] + odd[:1]
    rows = [{"i": str(i), "x": text, "j": "0"} for i, text in enumerate(texts)]
    table = [order, *([row[name] for name in order] for row in rows)]
    (tmp_path / "log.csv").write_text("".join(delimiter.join(row) + "\n" for row in table))
    assert indices(tmp_path) == list(range(1000))
    assert cells(tmp_path) == texts


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("order", ["ixj", "ijx"])
@pytest.mark.parametrize("escape", [None, "\\"])
def test_quoted_text_holds_anything(tmp_path, block, delimiter, order, escape):
    rng = random.Random(1)
    odd = ["two\nlines", "a\n\nb\nc", 'say "hi"', '["t1","t2"]', f"a{delimiter}b", "C:\\dir, x"]
    texts = [rng.choice(odd) if rng.random() < 0.3 else f"query {i}" for i in range(1000)]

    def written(text):
        if not set(text) & set(f'"\n,{delimiter}'):
            return text
        inner = text.replace("\\", "\\\\") if escape and '"' in text else text
        return '"' + inner.replace('"', '\\"' if escape else '""') + '"'

    rows = [{"i": str(i), "x": written(text), "j": "0"} for i, text in enumerate(texts)]
    table = [order, *([row[name] for name in order] for row in rows)]
    content = "".join(delimiter.join(row) + "\n" for row in table)
    if not escape:
        assert [
            row["x"] for row in csv.DictReader(io.StringIO(content), delimiter=delimiter)
        ] == texts
    (tmp_path / "log.csv").write_text(content)
    assert cells(tmp_path) == texts


def test_a_quote_that_never_closes_around_a_separator_names_its_line(tmp_path, block):
    rows = [f'{i},"a,b"' for i in range(500)]
    rows[300] = '300,"a,b'
    (tmp_path / "log.csv").write_text("\n".join(["i,x", *rows]))
    with pytest.raises(tf.errors.DataLossError, match="log.csv, line 302: .*quote"):
        indices(tmp_path)
    assert indices(tmp_path, on_corrupt="skip") == [i for i in range(500) if i != 300]


def test_merged_parts(tmp_path, caplog):
    (tmp_path / "log.csv").write_text("i,x\n0,a\n1,x\n\ufeffi,x\n2,b\n")
    assert indices(tmp_path) == [0, 1, 2]
    assert "log.csv, line 4 repeats the header" in caplog.text
    (tmp_path / "log.csv").write_text("i,x\n0,a\nx,i\nb,2\n")
    with pytest.raises(tf.errors.InvalidArgumentError, match="line 3: a second header"):
        indices(tmp_path)


@pytest.mark.parametrize("name", ["part-0.csv", "000000_0"])
def test_a_file_without_a_header_says_so(tmp_path, name):
    (tmp_path / name).write_text("0,0,a1,0.5\n1,0,b2,1.5\n")
    for look in light.data.sample, indices:
        with pytest.raises(InputError, match=f"{name} has no header.*data.names"):
            look(tmp_path)
    (tmp_path / "0").write_text("i,y,x,z\n7,0,c,2.5\n")
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{name} has no header"):
        indices(tmp_path)


@pytest.mark.parametrize(
    ("delimiter", "price", "counts"),
    [
        (";", "0,5", ["24.660", "137", "1.234.567"]),
        (";", "0,5", ["24.660", "137", "1.234.567,0"]),
        ("\t", "0.5", ["24,660", "137", "1,234,567"]),
        (",", "0.5", ['"24,660"', "137", '"1,234,567"']),
        (";", "1", ["24\xa0660,0", "137", "1\xa0234\xa0567"]),
        (";", "1", ["24 660", "137", "1 234 567"]),
    ],
)
@pytest.mark.parametrize("rows", [2, 3])
def test_marks_between_thousands(tmp_path, delimiter, price, counts, rows):
    table = [("price", "n"), *((price, count) for count in counts[:rows])]
    (tmp_path / "log.csv").write_text("".join(delimiter.join(row) + "\n" for row in table))
    assert column(tmp_path, "n", Number()) == [24660, 137, 1234567][:rows]
    assert light.data.sample(tmp_path)["n"].to_pylist() == [24660, 137, 1234567][:rows]


def test_a_point_that_could_be_either_is_asked_about(tmp_path):
    (tmp_path / "log.csv").write_text("i;n\n0;137\n1;24.660\n")
    with pytest.raises(InputError, match='row 2: "n" holds "24.660".*data.decimal'):
        light.data.sample(tmp_path)
    assert column(tmp_path, "n", Number(), format=Csv(decimal=",")) == [137, 24660]
    assert column(tmp_path, "n", Number(), format=Csv(decimal="."))[1] == pytest.approx(24.66)
