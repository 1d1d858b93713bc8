"""Readers for click logs in TFRecord, Parquet and CSV, on disk, HDFS, S3 or GCS."""

import lazy_loader

# The names are in __init__.pyi. Only `read` and `records` import TensorFlow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
