"""Lets a loaded model take rows and ids as a log holds them. They pass through the reader."""

import dataclasses
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

import light.data
from light.errors import InputError, suggestion
from light.export.manifest import Manifest
from light.logs import batching
from light.logs.scoring import BATCH_SIZE, Scored, batch_scorer
from light.models import ClickModel
from light.predict.scoring import job_for, row_groups

_IN_MEMORY = "The table"


class RawValues:
    def __init__(self, model: ClickModel, manifest: Manifest) -> None:
        self._model, self._manifest = model, manifest
        self._scorer = batch_scorer(manifest.job, model.call)

    def score(self, rows: Any) -> np.ndarray:
        """Each row's click probability, as the export gives it.

        `rows` are files as `light predict` takes them, a pyarrow table, a data frame, a dict of
        columns or a list of dicts.
        """
        several = isinstance(rows, list | tuple)
        if all(isinstance(each, str | os.PathLike) for each in (rows if several else [rows])):
            return self._score_files(rows) if rows else Scored().scores
        try:
            table = pa.Table.from_struct_array(pa.array(rows)) if several else pa.table(rows)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise InputError(f"These rows are neither files nor a table: {error}") from None
        with _as_file(table) as file:
            return self._score_files(file) if len(table) else Scored().scores

    def embeddings(self, feature: str, ids: Iterable[Any]) -> np.ndarray:
        """[ids, dim]: the vector that the model sees for each of a feature's raw ids.

        An id that has no row gets the vector of a missing one.
        """
        job, model = self._manifest.job, self._model
        keys = {job.column(key): key for key, f in job.inputs.items() if f.kind != "number"}
        if feature not in keys:
            raise InputError(
                f'The model has no id feature "{feature}". {suggestion(feature, keys)}'
            )
        key = keys[feature]
        single = {"length": None, "ragged": False, "separator": None, "weighted": False}
        spec = dataclasses.replace(batching.feature_specs(job, [key])[key], **single)
        vectors = [np.zeros((0, job.model.dim), np.float32)]
        column = _column([ids] if isinstance(ids, str | bytes | int) else ids)
        if len(column):
            with _as_file(pa.table({feature: column})) as file:
                batches = light.data.read(file, {key: spec}, 32 * BATCH_SIZE)
                vectors += [model.vectors_of(key, batch[key]).numpy() for batch in batches]
        return np.concatenate(vectors)

    def _score_files(self, files: Any) -> np.ndarray:
        listed = light.data.list_files(files)
        job = job_for(self._manifest, listed, ())
        return Scored.joined(row_groups(job, listed, lambda *_: self._scorer)).scores


def _column(ids: Any) -> pa.Array:
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        return ids
    ids = ids.numpy() if tf.is_tensor(ids) else ids if hasattr(ids, "dtype") else list(ids)
    if len(ids) and np.ndim(next(iter(ids))):
        raise InputError("The ids must be one flat list.")
    try:
        return pa.array(ids, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # an integer is the same id as its digits
        return pa.array([id if id is None or isinstance(id, bytes) else str(id) for id in ids])


@contextmanager
def _as_file(table: pa.Table) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="light-") as folder:
        with pa.ipc.new_stream(file := os.path.join(folder, "rows.arrow"), table.schema) as writer:
            writer.write_table(table)
        try:
            yield file
        except (InputError, tf.errors.InvalidArgumentError) as error:
            message = str(error) if isinstance(error, InputError) else light.data.explain(error)
            raise InputError(message.replace(file, _IN_MEMORY)) from None
