"""Softmax attention over ragged sequences."""

import tensorflow as tf

from light.ops import segments


def attention(
    queries: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    query_splits: tf.Tensor,
    key_splits: tf.Tensor,
) -> tf.Tensor:
    """Lets the queries of each segment attend to the keys of the same segment.

    Args:
        queries: [queries, heads, width].
        keys: [keys, heads, width]. Scores are scaled by 1 / sqrt(width).
        values: like `keys`.
        query_splits: int64 [segments + 1] row splits of the queries.
        key_splits: int64 [segments + 1] row splits of the keys and values.

    Returns:
        [queries, heads, width], zero for a query whose segment has no keys.
    """
    return _stock(queries, keys, values, query_splits, key_splits)


def _stock(
    queries: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    query_splits: tf.Tensor,
    key_splits: tf.Tensor,
) -> tf.Tensor:
    def heads_first(flat: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        padded = segments.gather_padded(flat, positions)
        return tf.transpose(padded, [0, 2, 1, 3])  # [segments, heads, longest, width]

    query_at, real_queries = segments.padded_positions(query_splits)
    key_at, real_keys = segments.padded_positions(key_splits)
    scaled = heads_first(queries * queries.shape[-1] ** -0.5, query_at)
    scores = tf.matmul(scaled, heads_first(keys, key_at), transpose_b=True)
    scores = tf.where(real_keys[:, None, None], scores, scores.dtype.min)
    attended = tf.matmul(tf.nn.softmax(scores), heads_first(values, key_at))
    return tf.gather_nd(tf.transpose(attended, [0, 2, 1, 3]), tf.where(real_queries))
