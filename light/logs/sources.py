"""How a job's files are opened. Imports no TensorFlow."""

from collections.abc import Sequence
from typing import Any

import light.data
from light.data.sampling import source_of
from light.data.source import Source
from light.data.stores import File
from light.job import Data


def file_format(data: Data) -> Any:
    """The reader's `format` argument."""
    if data.delimiter or data.names or data.decimal:
        return light.data.Csv(data.delimiter, data.names, data.decimal)
    return data.format


def source(data: Data, files: Sequence[File]) -> Source:
    """How to open these files for a look at their raw rows."""
    options = light.data.Options(format=file_format(data), on_corrupt=data.on_corrupt or "raise")
    return source_of(files, [data.label], options)


def estimate_rows(data: Data, files: Sequence[File]) -> int:
    return light.data.estimate_rows(files, file_format(data))
