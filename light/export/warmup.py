"""Made-up requests that warm a version up. They hold nothing from the log."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from light.export.manifest import Manifest

PATH = "assets.extra/tf_serving_warmup_requests"
SIZE = 8  # candidates and behaviours: a few reach the same ops as many


def request(
    manifest: Manifest, specs: Mapping[str, tuple[DTypeLike, Sequence[int]]], size: int = SIZE
) -> dict[str, np.ndarray]:
    """Zeros for inputs of these types and shapes, with `size` entries where a shape has -1."""
    lengths = {known.lengths for known in manifest.inputs.values()}
    return {
        name: np.full(
            [size if dim < 0 else dim for dim in shape],
            b"0" if np.dtype(dtype).hasobject else int(name in lengths),
            dtype,
        )
        for name, (dtype, shape) in specs.items()
    }
