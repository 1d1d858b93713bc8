"""TensorFlow ops."""

from light.ops.strings import as_string, hash_bucket

__all__ = ["as_string", "hash_bucket"]
