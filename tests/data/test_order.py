"""Interleaving, shuffling, sharding, grouping and resuming."""

from itertools import chain, groupby, islice

import numpy as np
import pytest
import tensorflow as tf

import light
from light.data import POSITION, REQUEST_SPLITS, Hashed
from light.errors import InputError
from tests.data.logs import INDEX, indices, stock_buckets, write_rows

SIZES = [700, 30, 1, 250, 419]
EVERY = list(range(sum(SIZES)))
REQUEST = np.repeat(EVERY, np.random.default_rng(0).integers(1, 7, len(EVERY)))[: len(EVERY)]
for start in np.cumsum(SIZES):
    REQUEST[start:] += 1  # no request spans two files


@pytest.fixture(scope="module", params=["plain", "gzip", "parquet", "csv"])
def log(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    rows = iter({"i": i, "request": int(REQUEST[i]) * 7919} for i in EVERY)
    for index, size in enumerate(SIZES):
        write_rows(folder / f"part-{index}", list(islice(rows, size)), request.param)
    return folder


def test_one_lane_reads_in_file_order(log):
    assert indices(log, cycle_length=1, epochs=2) == EVERY * 2


def test_lanes_take_turns(log):
    found = indices(log, cycle_length=2)
    assert found[:4] == [0, 700, 1, 701]
    assert sorted(found) == EVERY


@pytest.mark.parametrize("shuffle", [0, 200])
def test_threads_buffers_and_batches_do_not_change_the_order(log, shuffle):
    first = indices(log, shuffle_buffer=shuffle)
    assert indices(log, 7, shuffle_buffer=shuffle, threads=5, buffer_size=100, buffers=1) == first


def test_each_seed_and_epoch_has_its_own_order(log):
    found = indices(log, shuffle_buffer=100, epochs=6, cycle_length=1)
    epochs = [found[at : at + len(EVERY)] for at in range(0, len(found), len(EVERY))]
    assert [sorted(epoch) for epoch in epochs] == [EVERY] * 6
    assert len({np.searchsorted(np.cumsum(SIZES), e[0], "right") for e in epochs}) > 1  # files too
    assert np.mean(np.diff(found) == 1) < 0.05
    assert indices(log, shuffle_buffer=100, cycle_length=1, seed=1) != epochs[0]


def test_the_order_is_frozen(tmp_path):
    """Saved positions mean nothing once this changes."""
    for index in range(3):
        (tmp_path / f"{index}.csv").write_text(
            "i\n" + "".join(f"{index}{n}\n" for n in range(1, 5))
        )
    assert indices(tmp_path, shuffle_buffer=4, seed=7, cycle_length=2) == [
        1,
        2,
        12,
        11,
        3,
        4,
        14,
        13,
        21,
        24,
        23,
        22,
    ]


def test_without_determinism_every_row_still_comes_once(log):
    assert sorted(indices(log, deterministic=False, epochs=2)) == sorted(EVERY * 2)


def test_remainders_and_endless_epochs(log):
    whole = light.data.read(log, INDEX, 300, drop_remainder=True)
    assert whole.element_spec["i"].shape == [300]
    assert [len(batch["i"]) for batch in whole] == [300] * 4
    endless = light.data.read(log, INDEX, 3000, epochs=None, drop_remainder=True)
    assert [len(batch["i"]) for batch in endless.take(3)] == [3000] * 3


def test_an_empty_log_ends_even_without_an_end(tmp_path):
    assert indices(write_rows(tmp_path / "log", [], "gzip"), epochs=None) == []


@pytest.mark.parametrize("group_by", [None, "request"])
@pytest.mark.parametrize("count", [2, 11])
def test_shards_hold_every_row_once(log, count, group_by):
    options = {"group_by": group_by, "shuffle_buffer": 50}
    parts = [indices(log, shard=(i, count), seed=i, **options) for i in range(count)]
    assert sorted(chain(*parts)) == EVERY
    if group_by:
        assert sum(len(set(REQUEST[part])) for part in parts) == len(set(REQUEST))


@pytest.mark.parametrize("kind", ["plain", "gzip", "parquet"])
@pytest.mark.parametrize("sizes", [[6000], [5000, 500, 500]])
def test_shards_are_balanced(tmp_path, kind, sizes):
    rng = np.random.default_rng(0)
    for index, size in enumerate(sizes):
        write_rows(tmp_path / str(index), [{"i": 1, "x": rng.bytes(40)} for _ in range(size)], kind)
    assert [len(indices(tmp_path, 2000, shard=(i, 4))) for i in range(4)] == pytest.approx(
        [1500] * 4, 0.06
    )


@pytest.mark.parametrize("group_by", [None, "request"])
def test_subsets_do_not_depend_on_the_order(log, group_by):
    held = indices(log, subset=(0, 0.2), group_by=group_by)
    options = {"subset": (0.2, 1), "group_by": group_by, "shuffle_buffer": 99}
    rest = [i for part in range(3) for i in indices(log, shard=(part, 3), **options)]
    assert sorted(held + rest) == EVERY
    assert len(held) == pytest.approx(0.2 * len(EVERY), 0.3)


@pytest.mark.parametrize("batch_size", [4, 50])
def test_a_request_stays_in_one_batch(log, batch_size):
    specs = INDEX | {"request": Hashed(2**40)}
    options = {"group_by": "request", "shared": ["request"], "shuffle_buffer": 100}
    requests = []
    for batch in light.data.read(log, specs, batch_size, **options):
        rows = tf.RaggedTensor.from_row_splits(batch["i"], batch[REQUEST_SPLITS]).to_list()
        assert len(batch["i"]) <= batch_size or len(rows) == 1
        keys = [int(REQUEST[each[0]]) * 7919 for each in rows]
        assert batch["request"].numpy().tolist() == stock_buckets(keys, 2**40)
        requests += rows
    assert sorted(requests) == [list(rows) for _, rows in groupby(EVERY, REQUEST.__getitem__)]


@pytest.mark.parametrize("kind", ["gzip", "parquet"])
def test_a_request_may_span_blocks_and_keyless_rows_stand_alone(tmp_path, kind):
    keys = [None, None, "", "", *["a"] * 5000, "b"]
    path = write_rows(tmp_path / "log", [{"i": 0, "k": k, "x": bytes(300)} for k in keys], kind)
    [batch] = light.data.read(path, INDEX, 6000, group_by="k", shared=[])
    assert np.diff(batch[REQUEST_SPLITS]).tolist() == [1, 1, 1, 1, 5000, 1]


@pytest.mark.parametrize("kind", ["plain", "parquet"])
def test_rows_of_a_request_must_agree_on_what_they_share(tmp_path, kind):
    rows = [{"k": 1, "h": [1, 2]}, {"k": 2, "h": None}, {"k": 2, "h": []}, {"k": 3, "h": [1, 2]}]
    path = write_rows(tmp_path / "log", [*rows, {"k": 3, "h": [1, 3]}], kind)
    batches = iter(light.data.read(path, {"h": Hashed(1, 5)}, 3, group_by="k", shared=["h"]))
    assert next(batches)["h"].shape == [2, 5]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r' 5.*"h" differs .* this "k"'):
        next(batches)


@pytest.mark.parametrize("kind", ["plain", "parquet"])
def test_aligned_lists_are_compared_before_they_are_cut(tmp_path, kind):
    rows = [{"a": None, "b": []}, {"a": [1, 2, 3], "b": [1, 2, 3, 4]}]
    specs = dict.fromkeys("ab", Hashed(9, 2, ragged=True))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r' 2.*"a" holds 3 .* "b" holds 4'):
        list(
            light.data.read(
                write_rows(tmp_path / "log", rows, kind), specs, 9, aligned=[["a", "b"]]
            )
        )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle_buffer": 150, "seed": 3},
        {"shuffle_buffer": 150, "group_by": "request", "shard": (1, 3)},
        {"shuffle_buffer": 10_000, "group_by": "request", "subset": (0.1, 1)},
    ],
    ids=str,
)
def test_a_position_resumes_exactly(log, options):
    batches = list(light.data.read(log, INDEX, 175, epochs=2, positions=True, **options))
    for done, batch in enumerate(batches, 1):
        rest = [i for later in batches[done:] for i in later["i"].numpy().tolist()]
        assert indices(log, epochs=2, start=batch[POSITION].numpy(), **options) == rest


def test_a_position_holds_without_determinism(log):
    options = {"deterministic": False, "shuffle_buffer": 300}
    batches = list(light.data.read(log, INDEX, 100, positions=True, **options).take(4))
    rest = indices(log, start=batches[-1][POSITION].numpy(), **options)
    assert sorted([*np.concatenate([batch["i"] for batch in batches]), *rest]) == EVERY


def test_an_iterator_can_be_checkpointed(log, tmp_path):
    dataset = light.data.read(log, INDEX, 100, shuffle_buffer=300).map(lambda batch: batch["i"])
    iterator, restored = iter(dataset), iter(dataset)
    list(islice(iterator, 5))
    path = tf.train.Checkpoint(iterator=iterator).write(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(iterator=restored).read(path).assert_consumed()
    rest = np.concatenate(list(restored))
    assert len(rest) == len(EVERY) - 500
    np.testing.assert_array_equal(rest, np.concatenate(list(iterator)))


def test_a_foreign_position_is_refused(log):
    position = next(iter(light.data.read(log, INDEX, 9, positions=True)))[POSITION].numpy()
    with pytest.raises(InputError, match="other files, or with another seed"):
        indices(log, start=position, shuffle_buffer=5)
    for junk in position[:-3], b"junk" * 9:
        with pytest.raises(InputError, match="no reader position"):
            indices(log, start=junk)


@pytest.mark.parametrize(
    "options",
    [
        {"shard": (2, 2)},
        {"shard": 2},
        {"epochs": -1},
        {"cycle_length": 0},
        {"on_corrupt": "x"},
        {"format": "avro"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        indices("anywhere", **options)
