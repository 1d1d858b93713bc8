"""Loads Light's TensorFlow kernels."""

from pathlib import Path

import tensorflow as tf

from light import _native

_FOLDER = Path(_native.__file__).parent
_BUILT_FOR = (_FOLDER / "tensorflow_version.txt").read_text()

if not tf.__version__.startswith(f"{_BUILT_FOR}."):
    raise ImportError(
        f"This build of Light needs TensorFlow {_BUILT_FOR}, but {tf.__version__} is installed. "
        f"Install tensorflow~={_BUILT_FOR}.0, or rebuild Light for this one with "
        "`pip install --no-build-isolation --no-cache-dir --force-reinstall --no-deps .`"
    )

kernels = tf.load_op_library(str(_FOLDER / "kernels.so"))
