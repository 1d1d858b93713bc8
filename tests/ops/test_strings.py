import os
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from light.ops import as_string, hash_bucket

SIGNED = [tf.int8, tf.int16, tf.int32, tf.int64]
INTEGERS = [*SIGNED, tf.uint8, tf.uint16, tf.uint32, tf.uint64]
REALS = [tf.float16, tf.bfloat16, tf.float32, tf.float64]
DTYPES = [*INTEGERS, *REALS, tf.complex64, tf.complex128, tf.bool, tf.string]
FILLS = ["", " ", "+", "-", "0", "#"]
NOTATIONS = [{}, {"scientific": True}, {"shortest": True}]

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)


def hard_values(dtype, count=300, seed=0):
    """Extremes, values at which the text's length or rounding turns, and random bits."""
    rng, kind = np.random.default_rng(seed), dtype.as_numpy_dtype
    if dtype == tf.string:
        return tf.constant([rng.bytes(size) for size in range(200)])
    if dtype == tf.bool:
        return tf.constant([True, False])
    if dtype.is_complex:
        parts = hard_values(dtype.real_dtype, count, seed)[::7]
        return tf.complex(parts, parts[::-1])
    noise = np.frombuffer(rng.bytes(count * dtype.size), kind)
    if dtype.is_integer:
        edges = [sign * (10**n + step) for sign in (1, -1) for n in range(20) for step in (-1, 0)]
        edges = [dtype.min, dtype.max, *(x for x in edges if dtype.min <= x <= dtype.max)]
        short = noise >> rng.integers(8 * dtype.size, size=count).astype(kind)
        return tf.constant(np.concatenate([np.array(edges, kind), noise, np.sort(short)]))
    powers = 10.0 ** np.concatenate([np.arange(-25, 26), rng.integers(-323, 308, count // 10)])
    nines = 1 - 0.5 * 10.0 ** -rng.integers(0, 17, len(powers))
    halves = (rng.integers(0, 10**6, count) + 0.5) / 10.0 ** rng.integers(0, 13, count)
    dyadic = rng.integers(0, 2000, count) / 2.0 ** rng.integers(0, 15, count)
    special = [0, np.nan, np.inf, 5e-324, 1e-310, 1e-40, 6e-8, 2.0**52, 2.0**63, 2.0**128, 1.8e12]
    wide = rng.lognormal(0, 12, count)
    near = [np.nextafter(powers, 0), np.nextafter(powers, np.inf), powers * nines]
    with np.errstate(over="ignore"):
        values = np.concatenate([special, [dtype.max], powers, *near, halves, dyadic, wide])
        values = values.astype(kind)
    return tf.constant(np.concatenate([values, -values[:20], noise]))


def stock_hash(x, buckets):
    return tf.strings.to_hash_bucket_fast(tf.strings.as_string(x), buckets)


def outcome(op, x, **options):
    try:
        return op(x, **options).numpy().tolist()
    except tf.errors.InvalidArgumentError as error:
        return re.search(r"}} (.*) \[Op:", error.message, re.DOTALL)[1]


def assert_like_stock(x, **options):
    assert outcome(as_string, x, **options) == outcome(tf.strings.as_string, x, **options), options


@each_dtype
def test_every_fill_and_width(dtype):
    x = hard_values(dtype, count=50)
    for fill in FILLS:
        for width in (-1, 1, 9, 22, 23):
            assert_like_stock(x, fill=fill, width=width)


@pytest.mark.parametrize("dtype", REALS, ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("notation", NOTATIONS, ids=str)
def test_every_precision(dtype, notation):
    x = hard_values(dtype)
    for precision in [*range(-1, 20), 45, 1100]:
        for fill in ("", "#"):
            assert_like_stock(x, precision=precision, fill=fill, **notation)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=lambda dtype: dtype.name)
def test_all_16_bit_reals(dtype):
    x = tf.bitcast(np.arange(1 << 16, dtype=np.uint16), dtype)
    for notation in NOTATIONS:
        assert_like_stock(x, **notation)


@each_dtype
@given(
    precision=st.just(-1) | st.integers(-3, 25),
    notation=st.sampled_from([{}, *NOTATIONS, {"scientific": True, "shortest": True}]),
    width=st.integers(-3, 40),
    fill=st.sampled_from([*FILLS, *FILLS, "x", "00"]),
    seed=st.integers(0, 1000),
)
def test_any_options_give_the_stock_text_or_error(dtype, precision, notation, width, fill, seed):
    x = hard_values(dtype, 20, seed)
    assert_like_stock(x, precision=precision, width=width, fill=fill, **notation)


@given(st.lists(st.floats(), max_size=20), st.integers(-1, 17), st.sampled_from(NOTATIONS))
def test_any_doubles(values, precision, notation):
    assert_like_stock(tf.constant(values, tf.float64), precision=precision, **notation)


@each_dtype
def test_buckets(dtype):
    x = hard_values(dtype, count=1000)
    for buckets in (1, 2, 1_000_003, 2**32, 2**63 - 1):
        np.testing.assert_array_equal(hash_bucket(x, buckets), stock_hash(x, buckets))


@pytest.mark.parametrize("buckets", [0, -1])
def test_too_few_buckets(buckets):
    with pytest.raises(tf.errors.InvalidArgumentError, match="at least minimum 1"):
        hash_bucket([1], buckets)


@pytest.mark.parametrize("x", [7, [], [[1.5], [2]], [2**40], "a", True, np.zeros((2, 0, 3))])
def test_python_values_and_shapes(x):
    np.testing.assert_array_equal(as_string(x), tf.strings.as_string(x), strict=True)
    np.testing.assert_array_equal(hash_bucket(x, 97), stock_hash(x, 97), strict=True)


def test_variants():
    x = tf.raw_ops.OptionalNone()
    assert as_string(x) == tf.strings.as_string(x)


@pytest.mark.parametrize("dtype", [tf.int64, tf.float32, tf.float64, tf.string], ids=str)
def test_dense_and_ragged_in_functions_and_datasets(dtype):
    dense = tf.reshape(hard_values(dtype)[:60], [3, 20])
    ragged = tf.RaggedTensor.from_row_lengths(tf.RaggedTensor.from_tensor(dense, [2, 0, 9]), [1, 2])

    def pairs(x):
        text, buckets = as_string(x, width=9), hash_bucket(x, 97)
        assert text.shape.as_list() == buckets.shape.as_list() == x.shape.as_list()
        return (text, tf.strings.as_string(x, width=9)), (buckets, stock_hash(x, 97))

    for x in (dense, ragged):
        mapped = tf.data.Dataset.from_tensors(x).map(pairs).get_single_element()
        for ours, stock in (*pairs(x), *tf.function(pairs)(x), *mapped):
            assert type(ours) is type(stock)
            assert tf.ragged.stack([ours]).to_list() == tf.ragged.stack([stock]).to_list()


def test_a_hashed_number_has_no_gradient():
    x, table = tf.Variable([1.5]), tf.Variable(tf.ones([4]))
    with tf.GradientTape() as tape:
        y = tf.gather(table, hash_bucket(x, 4))
    assert [gradient is None for gradient in tape.gradient(y, [x, table])] == [True, False]


@pytest.mark.parametrize("isa", ["portable", "avx2"])
def test_other_instruction_sets(isa):
    chosen = "test_every_fill or test_every_precision and not True or test_buckets"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
    result = subprocess.run(command, env=os.environ | {"LIGHT_ISA": isa}, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()
