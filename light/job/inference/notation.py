"""The keys that say how a log writes its cells. A sample settles those that a job leaves out."""

from typing import Any

import numpy as np
import pyarrow as pa

from light.data import sampling
from light.data.formats import cells, text_types
from light.data.formats.cells import ListFormat
from light.job.inference.padding import padding
from light.job.inference.traits import Column
from light.job.schema import Feature, Job


def notation(field: pa.Field, column: Column, is_id: bool) -> dict[str, Any]:
    """Those keys for one feature, from its column in a sample whose text has been typed."""
    keys: dict[str, Any] = {}
    if format := sampling.list_format_of(field):
        keys = {
            "separator": format.separator or None,
            "weighted": (is_id and format.weighted) or None,
        }
    if is_id:
        keys |= {"padding": padding(column), "verbatim": column.holds_versions or None}
    return {key: value for key, value in keys.items() if value is not None}


def non_click(labels: np.ndarray) -> int | None:
    """-1 if that is the only other label. Beside 0 it could as well mean "unknown"."""
    return -1 if (labels == -1).any() and not (labels == 0).any() else None


def typed_for(job: Job, table: pa.Table, schemaless: set[str]) -> pa.Table:
    """The table with its text read as the job reads it, or as it must if the log has changed."""
    formats: dict[str, ListFormat | None] = dict.fromkeys(table.column_names)
    for name in job.features.keys() & formats.keys():
        text = cells.as_text(table[name].combine_chunks())
        if job.features[name].is_list and text is not None:
            formats[name] = _list_format(job.features[name], text)
    as_written = {name for name, feature in job.features.items() if feature.verbatim}
    return sampling.typed(table, schemaless, formats=formats, verbatim=as_written)


def settled(job: Job, sample: pa.Table, labels: np.ndarray | None = None) -> Job:
    """The job with the keys that this sample, from `typed_for`, calls for."""
    job = job.model_copy(deep=True)
    for name in job.features.keys() & set(sample.column_names):
        feature, column = job.features[name], Column(name, sample[name].combine_chunks())
        for key, value in notation(sample.field(name), column, feature.kind != "number").items():
            if getattr(feature, key) is None or key == "separator":
                setattr(feature, key, value)
    if labels is not None and job.data.non_click is None:
        job.data.non_click = non_click(labels)
    return job


def _list_format(feature: Feature, text: pa.Array) -> ListFormat:
    """A separator that is given stands, unless it parts nothing here and another clearly does."""
    given = ListFormat(feature.separator or "", bool(feature.weighted))
    found = text_types.list_format(text)
    if found is None:
        return given
    if feature.separator:
        cells_there = len(text) - text.null_count
        ours, theirs = (len(cells.split(text, f, checked=False).values) for f in (given, found))
        if ours > cells_there or theirs < 2 * cells_there:
            return given
    return found._replace(weighted=found.weighted if feature.weighted is None else feature.weighted)
