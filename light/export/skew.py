"""Checks that an export, given raw rows, scores them as the trainer does."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import light.data
from light.data import sampling
from light.data.formats.arrow_types import Wanted, conform, is_list, to_numbers
from light.data.formats.cells import is_text
from light.errors import InputError
from light.export.loading import load
from light.export.manifest import Manifest
from light.job.inference.notation import typed_for
from light.logs import batching, sources
from light.logs.checks import HEAD_ROWS
from light.logs.scoring import probabilities
from light.models import ClickModel

ROWS = 256
REQUESTS = 32
TOLERANCE = 1e-4
MISSING = {"string": b"", "int64": np.iinfo(np.int64).min}


def check_skew(model: ClickModel, manifest: Manifest, export: Path) -> None:
    """Compares the two on the log's first requests, which each reads in its own way."""
    job = manifest.job
    specs = batching.feature_specs(job, batching.scored_features(job))
    files = light.data.list_files(job.data.train)
    source = sources.source(job.data, files)
    options = {"batch_size": ROWS, "cycle_length": 1, "places": True}
    batch = next(iter(batching.read(job, files, specs, **options)))
    indices = batch[light.data.FILE].numpy()
    file = files[indices[0]]
    rows = batching.to_rows(job, batch)
    expected = probabilities(job, model.call(rows.features, rows.splits)).numpy()

    count = max(HEAD_ROWS, len(expected))
    raw = typed_for(job, *sampling.head(source, file, count, list(manifest.inputs)))
    serve = load(export).signatures["serving_default"]
    splits = batch[light.data.REQUEST_SPLITS].numpy()[: REQUESTS + 1]
    splits = splits[splits <= (indices == indices[0]).sum()]
    requests = request_inputs(manifest, raw[: splits[-1]], splits)
    for inputs, (start, end) in zip(requests, pairwise(splits), strict=True):
        scores = serve(**inputs)["score"].numpy()
        if not np.abs(scores - expected[start:end]).max() <= TOLERANCE:
            raise InputError(
                f"{file.url}, row {start + 1}: the export scores this request {scores[:4]}, but "
                f"the trainer scores it {expected[start:end][:4]}. So it was not published. "
                "Check that layers of your own treat each row alone, and do the same on each call."
            )


def request_inputs(
    manifest: Manifest, rows: pa.Table, splits: Sequence[int]
) -> list[dict[str, np.ndarray]]:
    """Raw rows, as `serving_default` takes each of the requests that `splits` marks."""
    requests: list[dict[str, np.ndarray]] = [{} for _ in splits[1:]]
    found = dict(zip(rows.column_names, rows.columns, strict=True))
    for column, known in manifest.inputs.items():
        feature = manifest.job.features[column]
        cells = found[column].combine_chunks() if column in found else pa.nulls(len(rows))
        value = "NUMBER" if feature.kind == "number" else "ID"
        cells, lengths = conform(cells, Wanted(column, value), "The log"), np.ones(len(rows))
        if is_list(cells.type):
            lengths, cells = pc.list_value_length(cells).fill_null(0), cells.flatten()
        elif feature.is_list:  # a sample shows lists that never have two entries as single values
            lengths, cells = cells.is_valid(), cells.drop_null()
        values, lengths = _values(cells, known.dtype), np.asarray(lengths, np.int64)
        starts = np.concatenate([[0], np.cumsum(lengths)])
        for inputs, (first, end) in zip(requests, pairwise(splits), strict=True):
            own = values[starts[first] : starts[end if feature.per_row else first + 1]]
            inputs[known.name] = own if feature.per_row or feature.is_list else own[0, ...]
            if known.lengths:
                inputs[known.lengths] = lengths[first:end]
    return requests


def _values(cells: pa.Array, dtype: str) -> np.ndarray:
    if dtype == "float32":
        return to_numbers(cells).astype(np.float32)
    if dtype == "int64" and is_text(cells.type):
        cells = pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells)
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells).cast(pa.int64())
    if dtype == "string" and pa.types.is_integer(cells.type):
        cells = cells.cast(pa.string())
    cells = cells.cast(pa.large_binary() if dtype == "string" else dtype, safe=False)
    return cells.fill_null(MISSING[dtype]).to_numpy(zero_copy_only=False)
