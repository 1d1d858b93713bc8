import numpy as np
import pytest

from light._native import core
from tests.data.test_sanitized import SCALE, SEED, sanitized
from tests.tables import scenarios
from tests.tables.scenarios import UNLIMITED, chunks_of, exported, new_tables, train_on
from tests.tables.snapshots import parse


@pytest.mark.parametrize("seed", range(24))
def test_a_table_does_what_a_dictionary_would(seed):
    scenarios.against_dictionaries(seed)


@pytest.mark.parametrize("seed", range(2))
def test_a_snapshot_is_of_its_first_moment_while_other_threads_go_on(seed):
    scenarios.under_threads(seed)


@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
def test_the_same_under_the_sanitizers(sanitizer):
    sanitized(sanitizer, "tests.tables.scenarios", str(100 + SEED), str(4 * SCALE))


@pytest.mark.parametrize("count", [0, 1, 2, 3, 65_537, 700_001])
def test_every_key_keeps_its_row_through_growth_and_has_a_slot_in_the_export(count):
    tables, keys = (
        new_tables([(1, UNLIMITED)], 16),
        np.random.default_rng(0).integers(2**63 - 1, size=count),
    )
    for part in np.array_split(keys, 5):
        train_on(tables, part, 16)
    found = exported(tables, 0)
    assert found.keys() == set(keys.tolist())
    signs = np.sign([found[key][15] for key in keys.tolist()])
    np.testing.assert_array_equal(signs, np.sign(3 - keys % 7))
    assert len(tables.hash_of(0)[1]) <= 1.07 * count + 3


def test_ids_that_never_come_back_take_bounded_memory_and_leave_common_ones_alone():
    random, tables = np.random.default_rng(0), new_tables([(3, 1000)], 1)
    common, sizes = random.integers(2**62, size=900), []
    for _ in range(40):
        once, thrice = random.integers(2**62, size=100_000), random.integers(2**62, size=60)
        train_on(tables, np.r_[once, thrice.repeat(3), common.repeat(4)], 1)
        sizes.append(tables.rows_and_bytes()[0])
    assert max(rows for rows, _ in sizes) <= 1000
    assert sizes[-1][1] < 1.01 * sizes[15][1] < 40 << 20
    assert exported(tables, 0).keys() >= set(common.tolist())


def test_new_ids_take_the_place_of_those_that_are_long_gone():
    tables, old, new = new_tables([(1, 64)], 1), np.arange(60), np.arange(100, 160)
    for keys in old, new:
        for _ in range(300):
            train_on(tables, keys, 1)
    assert exported(tables, 0).keys() >= set(new.tolist())


def test_a_lower_max_rows_evicts_as_the_rows_are_loaded():
    tables, smaller = new_tables([(1, UNLIMITED)], 4), new_tables([(1, 500)], 4)
    train_on(tables, np.r_[np.arange(100_000), np.arange(0, 100_000, 250)], 4)
    for chunk in chunks_of(tables):
        smaller.load_chunk(chunk)
    kept = parse(chunks_of(smaller))[0]["key"]
    assert len(kept) <= 500 and set(kept) >= set(range(0, 100_000, 250))
    assert smaller.rows_and_bytes()[0][1] < tables.rows_and_bytes()[0][1] / 3


def test_chunks_of_other_tables_are_refused():
    tables = new_tables([(1, UNLIMITED)], 4)
    train_on(tables, np.arange(9), 4)
    chunk = chunks_of(tables)[0]
    for other, given in (new_tables([(1, 9)], 5), chunk), (tables, chunk), (tables, chunk[:-1]):
        with pytest.raises(core.Error):
            other.load_chunk(given)
