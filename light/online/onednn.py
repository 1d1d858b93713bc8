"""Runs an export so that oneDNN keeps nothing of it.

oneDNN compiles a kernel for each shape, and batches of requests seldom repeat one. It keeps 1,024
kernels for the process, and TensorFlow keeps as many of each kind in each of its threads. The only
switch is a variable that is read as TensorFlow is imported.
"""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import tensorflow as tf


def mapped(function: Callable[[Any], Any], batches: tf.data.Dataset) -> list[Any]:
    """`function` of each batch, run on threads that end with this call, and their caches too."""
    options = tf.data.Options()
    options.threading.private_threadpool_size = 1
    results = batches.map(tf.autograph.experimental.do_not_convert(function)).with_options(options)
    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: list(results.as_numpy_iterator())).result()
    finally:
        _empty_shared_cache()


def _empty_shared_cache() -> None:
    with suppress(OSError, AttributeError):  # some builds have no oneDNN
        library = ctypes.CDLL(f"{tf.sysconfig.get_lib()}/libtensorflow_cc.so.2")
        capacity = ctypes.c_int()
        library.dnnl_get_primitive_cache_capacity(ctypes.byref(capacity))
        library.dnnl_set_primitive_cache_capacity(0)
        library.dnnl_set_primitive_cache_capacity(capacity)
