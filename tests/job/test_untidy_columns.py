"""What inference makes of columns as teams really store them."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import light
from light import job
from light.errors import InputError
from tests.data.logs import write_table
from tests.train.untidy import clicks, with_history

LOG = clicks()
ITEM, USER = LOG["item_id"], LOG["user_id"]


@pytest.fixture
def infer(tmp_path):
    def infer(columns, format="csv", log=LOG, **options):
        if columns is not None:
            write_table(tmp_path / "log", log | columns, format)
        data = job.Data(train="log", label="clicked")
        return job.infer(light.data.sample(tmp_path), data, **options)

    return infer


def kinds(inference, names):
    return [inference.job.features[name].kind for name in names]


@pytest.mark.parametrize("format", ["csv", "parquet", "tfrecord"])
def test_ids_of_ten_digits_are_no_times(infer, format):
    ids = {
        "userid": 10**9 + USER * 1_234_567,
        "itemid": 1_500_000_000 + ITEM * 7919,
        "adgroup": np.sort(1_200_000_000 + ITEM % 40 * 1_000_003),
        "c7": 10**12
        + np.random.default_rng(0).integers(10**12, size=3001) // 2 * 2 * (ITEM > 1001),
        "time": ITEM % 24,
    }
    assert kinds(infer(ids, format), ids) == ["id"] * 5


def test_dates_in_any_spelling_are_times(infer):
    days = pd.Timestamp("2027-01-01") + pd.to_timedelta(USER % 70, "D")
    spellings = [
        "%b %d, %Y",
        "%d-%b-%y",
        "%d %B %Y",
        "%a %b %d %H:%M:%S %Y",
        "%d.%m.%Y",
        "%m/%d/%y",
    ]
    times = {f"c{n}": days.strftime(spelling).tolist() for n, spelling in enumerate(spellings)}
    times |= {"date": 46_388 + USER % 70, "shown_at": 46_388.25 + USER % 70}
    assert infer(times).left_out == dict.fromkeys(times, "an absolute time") | {
        "request_id": "the id of a request or a row; --request groups rows by it"
    }


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_counts_are_numbers_and_versions_are_ids(infer, format):
    random = np.random.default_rng(4)
    views = random.integers(900, size=3001).astype(str)
    counts = {
        "ad_impressions": random.lognormal(6, 1.5, 3001).astype(int),
        "item_pv_7d": random.lognormal(6, 1.5, 3001).astype(int),
        "user_orders": (USER * 7919 % 400) ** 2 // 100,
        "view_count": np.where(random.random(3001) < 0.02, "?", views),
        "followers": [f"{n * 137:,}".replace(",", " ") for n in USER],
    }
    versions = {
        "os_version": np.array(["13.1", "14", "16.4"])[USER % 3],
        "build": np.array(["8.1", "8.10", "8.2"])[USER % 3],
    }
    inference = infer(counts | versions, format)
    assert kinds(inference, counts | versions) == ["number"] * 5 + ["id"] * 2
    assert all(inference.job.features[name].both for name in counts)
    assert all(inference.job.features[name].verbatim for name in versions)


def test_decimals_and_uuids_are_ids(infer):
    ids = {
        "ad_id": pa.array([Decimal(int(n)) for n in ITEM % 50], pa.decimal128(38, 9)),
        "shop_id": pa.array([Decimal(10**17 + int(n)) for n in ITEM % 50], pa.decimal128(38, 0)),
        "device": pa.array([uuid.UUID(int=int(n) * 7919).bytes for n in USER], pa.uuid()),
    }
    assert kinds(infer(ids, "parquet"), ids) == ["id"] * 3


@pytest.mark.parametrize("name", ["item_id", "c3"])
@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_ids_that_a_float_has_rounded_are_refused(infer, name, format):
    ids = np.where(USER % 50 > 0, 71 * 10**17 + ITEM * 7_919_000_123, np.nan)
    cells = ids if format == "parquet" else ["" if np.isnan(n) else f"{n:.5E}" for n in ids]
    with pytest.raises(InputError, match=f'"{name}" holds .* a float too large to be an exact id'):
        infer({name: cells}, format)


def test_a_spark_vector_is_left_out_whole(infer):
    cells = [{"type": 0, "size": 6, "indices": [0, 4], "values": [p, 1.0]} for p in LOG["price"]]
    inference = infer({"features": cells}, "parquet")
    assert not any(name.startswith("features") for name in inference.job.features)
    assert 'Spark vector "features"' in inference.left_out["features.indices"]
    assert infer(None, ignore=["features"]).left_out["features.size"] == "ignored"


@pytest.mark.parametrize("save", ["to_parquet", "to_csv"])
def test_the_index_of_pandas_is_no_feature(infer, tmp_path, save):
    frame = pd.DataFrame(LOG)
    parts = [frame[frame.clicked == value].reset_index(drop=True) for value in (1, 0)]
    mixed = pd.concat(parts).sample(frac=1, random_state=0)
    getattr(mixed.assign(index=mixed.index), save)(tmp_path / "log")
    assert set(infer(None).job.features) == {"user_id", "item_id", "price"}


def test_lists_in_csv(infer):
    log, random = with_history(), np.random.default_rng(3)
    history = log.pop("hist_item")
    tags = [[f"t{n * k % 23}" for k in (1, 3, 7)][: 1 + n % 3] for n in log["item_id"]]
    lists = {
        "tags_comma": list(map(",".join, tags)),
        "tags_semicolon": list(map(";".join, tags)),
        "hist_spaces": [" ".join(f"N{n}" for n in ids) for ids in history],
        "hist_braces": ["{" + ",".join(map(str, ids)) + "}" for ids in history],
        "hist_tuple": [str(tuple(ids)) for ids in history],
        "weighted": ["|".join(f"{tag}:{random.random():.3f}" for tag in own) for own in tags],
    }
    others = {
        "vector": [",".join(map(str, row)) for row in random.normal(size=(3001, 8)).round(4)],
        "title": [
            f"Shoes, boots {n % 40}" if n != 1007 else "Shoes | Shop" for n in log["item_id"]
        ],
    }
    inference = infer(lists | others, log=log)
    assert kinds(inference, [*lists, "title"]) == ["ids"] * 6 + ["id"]
    assert "".join(inference.job.features[name].separator for name in lists) == ",; ,,|"
    assert inference.job.features["weighted"].weighted
    assert inference.job.features["hist_braces"].like == "item_id"
    assert "a list of numbers" in inference.left_out["vector"]


@pytest.mark.parametrize("filler", [0, -1, None, 9999])
@pytest.mark.parametrize("side", ["before", "after"])
def test_padding(infer, filler, side):
    log = with_history()

    def padded(values, filler):
        rest = [filler] * (40 - len(values))
        return rest + values if side == "before" else values + rest

    columns = {
        "hist_item": [padded(ids, filler) for ids in log["hist_item"]],
        "hist_stars": [padded([n % 3 / 2 for n in ids], 0.0) for ids in log["hist_item"]],
        "hist_kind": [padded([n % 2 for n in ids], 0) for ids in log["hist_item"]],
    }
    features = infer(columns, "parquet", log).job.features
    assert [features[name].group for name in columns] == ["history"] * 3
    expected = ["" if filler is None else str(filler), None, None]
    assert [features[name].padding for name in columns] == expected
    assert features["hist_item"].like == "item_id"
