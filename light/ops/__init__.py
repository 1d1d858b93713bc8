"""TensorFlow ops."""

from light.ops.forms import stock_forms
from light.ops.strings import as_string, hash_bucket

__all__ = ["as_string", "hash_bucket", "stock_forms"]
