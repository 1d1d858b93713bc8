"""Softmax attention over ragged sequences."""

import tensorflow as tf

from light.ops import segments
from light.ops.compiled import by_rows, matmul
from light.ops.forms import Form
from light.ops.library import kernels


def attention(
    queries: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    query_splits: tf.Tensor,
    key_splits: tf.Tensor,
    form: Form,
) -> tf.Tensor:
    """Lets the queries of each segment attend to the keys of the same segment.

    Args:
        queries: [queries, heads, width].
        keys: [keys, heads, width]. Scores are scaled by 1 / sqrt(width).
        values: like `keys`.
        query_splits: int64 [segments + 1] row splits of the queries.
        key_splits: int64 [segments + 1] row splits of the keys and values.
        form: the ops to use.

    Returns:
        [queries, heads, width], zero for a query whose segment has no keys.
    """
    if form.fused and queries.dtype == tf.float32:
        return kernels.light_attention(queries, keys, values, query_splits, key_splits).outputs
    if segments.is_one(key_splits) and queries.shape[1] == 1:
        scores = tf.matmul(tf.squeeze(queries, 1), _scaled(tf.squeeze(keys, 1)), transpose_b=True)
        return tf.expand_dims(tf.matmul(tf.nn.softmax(scores), tf.squeeze(values, 1)), 1)
    return _stock(queries, keys, values, query_splits, key_splits, form)


@tf.RegisterGradient("LightAttention")
def _gradient(op: tf.Operation, upstream: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor | None]:
    return [*kernels.light_attention_grad(*op.inputs, *op.outputs, upstream), None, None]


def _scaled(vectors: tf.Tensor) -> tf.Tensor:
    return vectors * vectors.shape[-1] ** -0.5


def _stock(
    queries: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    query_splits: tf.Tensor,
    key_splits: tf.Tensor,
    form: Form,
) -> tf.Tensor:
    def heads_first(flat: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        padded = segments.gather_padded(flat, positions)
        return tf.transpose(padded, [0, 2, 1, 3])  # [segments, heads, longest, width]

    query_at, real_queries = segments.padded_positions(query_splits, form)
    key_at, real_keys = segments.padded_positions(key_splits, form)
    scaled = heads_first(_scaled(queries), query_at)
    keys, values = heads_first(keys, key_at), heads_first(values, key_at)
    attended = by_rows(_padded, form, scaled, keys, values, real_keys)
    return tf.gather_nd(tf.transpose(attended, [0, 2, 1, 3]), tf.where(real_queries))


def _padded(
    form: Form, queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, real: tf.Tensor
) -> tf.Tensor:
    """`real`, [segments, longest], marks keys. The rest are [segments, heads, longest, width]."""
    scores = matmul(queries, keys, form, transpose_b=True)
    scores = tf.where(real[:, None, None], scores, scores.dtype.min)
    return matmul(tf.nn.softmax(scores), values, form)
