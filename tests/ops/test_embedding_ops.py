import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from light.ops import update
from light.ops.bags import Bags, flat, like
from light.ops.forms import FUSED, STOCK
from light.ops.lookup import block_lookup, lookup

ROWS = 3000
PARTS = [(3, 0), (1000, 3), (1997, 1003), (ROWS, 0)]  # buckets and offset; the last overlaps all
COLUMNS = st.lists(
    st.tuples(st.sampled_from(["one", "padded", "ragged"]), st.sampled_from(PARTS)),
    min_size=1,
    max_size=4,
)
DIMS = st.sampled_from([1, 8, 16, 21, 32])


def random_bags(random, examples, shape, part, dropout):
    lengths = random.integers(0, 9, examples)
    size = {"one": examples, "padded": (examples, 3), "ragged": lengths.sum()}[shape]
    ids = tf.constant(np.where(random.random(size) < 0.2, -1, random.integers(0, part[0], size)))
    if shape == "ragged":
        ids = tf.RaggedTensor.from_row_lengths(ids, lengths)
    return Bags(ids, *part, dropout)


def two_steps(layout, examples, dim, combine, adam, form):
    """All lookups' outputs, then the table and its optimizer state."""
    random = np.random.default_rng(0)
    table = tf.Variable(random.normal(size=(ROWS, dim)).astype(np.float32))
    state = [tf.Variable(tf.zeros_like(table)) for _ in range(2)]
    outputs = []
    for step in range(2):
        seed = tf.constant(step * 4_000_000_000, tf.int64)
        parts = []
        for dropout in (0.0, 0.3):
            columns = [random_bags(random, examples, *column, dropout) for column in layout]
            outputs.append(lookup(table, columns, combine, form, seed))
            upstream = tf.constant(random.random(outputs[-1].shape, "f"))
            parts.append(update.Upstream(columns, combine == "sum", upstream))
        gradient = update.TableGradient(dim, parts, seed)
        settings = update.Update(tf.constant(0.5), tf.constant(0.1), 0.01, 0.9, 0.99)
        update.update_rows([table, *state[: 1 + adam]], gradient, settings, form)
    return [*outputs, table, *state]


@settings(max_examples=25)
@given(
    COLUMNS, st.sampled_from([0, 1, 70]), DIMS, st.sampled_from(["concat", "sum"]), st.booleans()
)
@example([("ragged", PARTS[1]), ("one", PARTS[1]), ("padded", PARTS[2])], 5000, 16, "concat", False)
def test_fused_lookups_and_updates_equal_the_stock_ops(layout, examples, dim, combine, adam):
    fused, stock = (two_steps(layout, examples, dim, combine, adam, f) for f in (FUSED, STOCK))
    for ours, theirs in zip(fused, stock, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@settings(max_examples=15)
@given(COLUMNS, st.sampled_from([0, 1, 70]), DIMS, st.sampled_from(["concat", "sum"]))
@example([("ragged", PARTS[1]), ("one", PARTS[1]), ("padded", PARTS[2])], 5000, 16, "sum")
def test_fused_lookups_in_a_block_equal_the_stock_ops(layout, examples, dim, combine):
    random = np.random.default_rng(0)
    block = tf.constant(np.r_[np.zeros((1, dim)), random.normal(size=(ROWS, dim))], tf.float32)
    parts = [(shape, PARTS[PARTS.index(part) % 3]) for shape, part in layout]
    columns = [random_bags(random, examples, *column, 0) for column in parts]
    places = [
        like(x.ids, tf.where(flat(x.ids) < 0, -1, flat(x.ids) + x.offset + 1)) for x in columns
    ]
    tables, results = [PARTS.index(part) for _, part in parts], []
    for form in FUSED, STOCK:
        with tf.GradientTape() as tape:
            tape.watch(block)
            vectors = block_lookup(block, places, tables, combine, form)
            loss = tf.reduce_sum(vectors**2)
        results.append([vectors, tf.convert_to_tensor(tape.gradient(loss, block))[1:]])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


def test_a_bag_gives_the_mean_of_its_ids_and_passes_the_gradient_back(form):
    table = tf.Variable([[1.0], [2.0], [4.0], [8.0]])
    ids = tf.ragged.constant([[0, -1, 1], [], [-1], [1]], tf.int64)
    with tf.GradientTape() as tape:
        vectors = lookup(table, [Bags(ids, buckets=2, offset=1)], "concat", form)
    np.testing.assert_array_equal(vectors, [[3], [0], [0], [4]])
    gradient = tape.gradient(vectors, table)
    assert isinstance(gradient, tf.IndexedSlices)
    np.testing.assert_array_equal(tf.convert_to_tensor(gradient), [[0], [0.5], [1.5], [0]])


def test_merging_leaves_each_row_once(form):
    table = tf.Variable(tf.zeros([10, 1]))
    values = tf.constant([[1.0], [2.0], [4.0]])
    rows, sums = update.TableGradient.of_rows(table, tf.constant([7, 2, 7]), values).merged(form)
    assert sorted(zip(rows.numpy(), sums.numpy()[:, 0], strict=True)) == [(2, 2), (7, 5)]


def test_dropout_hides_another_share_of_ids_for_each_seed_and_only_in_training(form):
    table = tf.Variable(tf.ones([10_000, 1]))
    columns = [Bags(tf.range(10_000, dtype=tf.int64), 10_000, dropout=0.2)]
    seeds = [tf.constant(seed, tf.int64) for seed in (1, 0x9E3779B1)]
    kept = [lookup(table, columns, "concat", form, seed).numpy() for seed in seeds]
    assert np.mean(kept) == pytest.approx(0.8, abs=0.015)
    assert np.mean(kept[0] * kept[1]) == pytest.approx(0.64, abs=0.015)
    assert lookup(table, columns, "concat", form).numpy().all()


@pytest.mark.parametrize("ids", [[0, 5], [[0], [5]]])
def test_an_id_past_its_buckets_is_refused(form, ids):
    with pytest.raises(tf.errors.InvalidArgumentError):
        lookup(
            tf.Variable(tf.ones([10, 2])),
            [Bags(tf.constant(ids, tf.int64), buckets=5)],
            "sum",
            form,
        )


def test_an_update_leaves_earlier_reads_alone():
    table, squares = tf.Variable(tf.ones([2, 1])), tf.Variable(tf.zeros([2, 1]))
    before = table.read_value()
    gradient = update.TableGradient.of_rows(table, tf.constant([1]), tf.ones([1, 1]))
    update.update_rows([table, squares], gradient, update.Update(1.0, 0.5, 0.0, 0.0, 0.0), FUSED)
    np.testing.assert_array_equal([before, table], [[[1], [1]], [[1], [0.5]]])
