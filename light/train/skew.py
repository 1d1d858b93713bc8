"""Checks that an export, given raw rows, scores them as the trainer does."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

import light.data
from light.data.tables import Wanted, conform, is_list
from light.errors import InputError
from light.exports.manifest import Manifest
from light.models import ClickModel
from light.train import log
from light.train.evaluate import probabilities

ROWS = 256
REQUESTS = 32
TOLERANCE = 1e-4
MISSING = {"string": b"", "int64": np.iinfo(np.int64).min, "float32": np.nan}


def check_skew(model: ClickModel, manifest: Manifest, export: Path) -> None:
    """Compares the two on the log's first requests, which each reads in its own way."""
    job = manifest.job
    specs = log.feature_specs(job, manifest.inputs)
    file, batch = next(
        (file.url, batch)
        for file in light.data.list_files(job.data.train)
        for batch in log.read(job, [file.url], specs, batch_size=ROWS).take(1)
    )
    rows = log.to_rows(job, batch)
    expected = probabilities(job, model.call(rows.features, rows.splits)).numpy()

    raw = log.sample(job, file, len(expected), list(specs))
    serve = tf.saved_model.load(str(export)).signatures["serving_default"]
    splits = batch[light.data.REQUEST_SPLITS].numpy()[: REQUESTS + 1]
    for start, end in pairwise(splits):
        scores = serve(**request_inputs(manifest, raw[start:end]))["score"].numpy()
        if not np.abs(scores - expected[start:end]).max() <= TOLERANCE:
            raise InputError(
                f"{file}, row {start + 1}: the export scores this request {scores[:4]}, but the "
                f"trainer scores it {expected[start:end][:4]}. So the export was not published. "
                "Check that layers of your own treat each row alone, and do the same on each call."
            )


def request_inputs(manifest: Manifest, rows: pa.Table) -> dict[str, tf.Tensor]:
    """The raw rows of one request, as `serving_default` takes them."""
    inputs: dict[str, Any] = {}
    for column, known in manifest.inputs.items():
        feature = manifest.job.features[column]
        cells = (
            rows[column].combine_chunks() if column in rows.column_names else pa.nulls(len(rows))
        )
        value = "NUMBER" if feature.kind == "number" else "ID"
        cells = conform(cells, Wanted(column, value), "The log")
        if not feature.per_row:
            cells = cells[:1]
        if is_list(cells.type):
            lengths, cells = pc.list_value_length(cells).fill_null(0), cells.flatten()
        elif feature.is_list:  # a sample shows lists that never have two entries as single values
            lengths, cells = cells.is_valid(), cells.drop_null()
        values = _values(cells, known.dtype)
        inputs[known.name] = values if feature.per_row or feature.is_list else values[0]
        if known.lengths:
            inputs[known.lengths] = lengths.cast(pa.int64()).to_numpy()
    return {name: tf.constant(values) for name, values in inputs.items()}


def _values(cells: pa.Array, dtype: str) -> Any:
    if pa.types.is_floating(cells.type) and dtype != "float32":
        cells = pc.if_else(pc.is_nan(cells), None, cells).cast(pa.int64())
    if dtype == "string" and pa.types.is_integer(cells.type):
        cells = cells.cast(pa.string())
    cells = cells.cast(pa.large_binary() if dtype == "string" else dtype, safe=False)
    return tf.constant(cells.fill_null(MISSING[dtype]).to_pylist(), dtype)
