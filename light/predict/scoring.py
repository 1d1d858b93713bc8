"""Scores many requests at a time, with the fused kernels where they give the export's scores."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

import light.data
from light.data import sampling
from light.data.formats import arrow_types
from light.data.stores import AnyPath, File, atomic
from light.errors import InputError
from light.export import versions
from light.export.manifest import Manifest
from light.job import Data, Job
from light.logs import batching, sources
from light.logs.checks import check_columns
from light.logs.progress import Progress
from light.logs.scoring import BATCH_SIZE, Scored, Scorer, score_each
from light.predict.kept import Kept
from light.predict.scorer import export_scorer

SCHEMA = pa.schema({"score": pa.float32(), "file": pa.string(), "row": pa.int64()})
ROW_GROUP = 1 << 20


def predict(
    model: AnyPath,
    files: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    keep: Sequence[str] = (),
    progress: Progress | None = None,
) -> int:
    """Writes a Parquet file with a `score` for each row of `files`, and returns their number.

    Beside it are the row's `file`, its `row` there from 0, and its columns in `keep`.
    """
    export, output = versions.newest(Path(model)), Path(output).expanduser()
    keep = list(dict.fromkeys(keep))
    listed = light.data.list_files(files)
    urls = pa.array([os.fsencode(file.url).decode(errors="replace") for file in listed])
    if output.is_dir() or any(output.resolve() == Path(file.url).resolve() for file in listed):
        raise InputError(f"--output must name a file for the scores, other than {output}.")
    job = job_for(Manifest.read(export), listed, keep)
    kept, schema = Kept(sources.source(job.data, listed), listed, keep) if keep else None, SCHEMA
    for field in kept.schema if kept else ():
        schema = schema.append(field.with_name("log." * (field.name in SCHEMA.names) + field.name))

    rows = 0
    with atomic.staged(output) as path, pq.ParquetWriter(path, schema) as writer:
        for part in row_groups(job, listed, partial(export_scorer, export, job), progress):
            columns = [part.scores, urls.take(part.file_numbers), part.row_numbers]
            columns += kept.take(len(part.scores)).columns if kept else []
            writer.write_table(pa.table(columns, schema=schema))
            rows += len(part.scores)
    return rows


def row_groups(
    job: Job,
    files: list[File],
    scorer_for: Callable[..., Scorer],
    progress: Progress | None = None,
    others: Mapping[str, Any] | None = None,
    rows: int = ROW_GROUP,
) -> Iterator[Scored]:
    """The scores in the files' order, as whole requests of about so many `rows` at a time.

    `scorer_for` gets the first features and splits. `others` are specs to read beside the features.
    """
    features = batching.scored_features(job)
    specs = {**batching.feature_specs(job, features), **(others or {})}
    batches = batching.read(job, files, specs, batch_size=BATCH_SIZE, cycle_length=1, places=True)
    if (first := next(iter(batches), None)) is None:
        return
    scorer = scorer_for({name: first[name] for name in features}, first[light.data.REQUEST_SPLITS])
    scored = score_each(job, scorer, batches, _side_by_side)
    if progress:
        scored = _reported(scored, progress, sources.estimate_rows(job.data, files))
    while parts := list(islice(scored, max(rows // BATCH_SIZE, 1))):
        yield Scored.joined(parts)


def _reported(parts: Iterator[Scored], progress: Progress, rows: int) -> Iterator[Scored]:
    done = 0
    for part in parts:
        done += len(part.scores)
        progress("Scoring", done, rows)
        yield part


def _side_by_side(function: Callable[[Any], Any], batches: tf.data.Dataset) -> tf.data.Dataset:
    """A batch for each core, which keeps them busier than sharing out each op of one batch."""
    cores, options = len(os.sched_getaffinity(0)), tf.data.Options()
    options.threading.max_intra_op_parallelism = 1
    results = batches.map(tf.autograph.experimental.do_not_convert(function), cores)
    return results.prefetch(cores).with_options(options)


def job_for(
    manifest: Manifest, files: list[File], keep: Sequence[str], everywhere: Sequence[str] = ()
) -> Job:
    """The export's job, for files that may be written otherwise and have no request column.

    Some file must have each column in `keep`, and every file those in `everywhere`.
    """
    job = manifest.job.model_copy(deep=True)
    job.data = _data_for(job, files)
    needed = [name for name, known in manifest.inputs.items() if known.complete]
    needed = [name for name in needed if not job.features[name].optional]
    job = check_columns(job, files, [*needed, *everywhere], somewhere=keep)
    job.data.request = if_present(job.data.request, job.data, files)
    return job


def if_present(column: str | None, data: Data, files: list[File]) -> str | None:
    """The column, if one of the first files has it."""
    if column is None:
        return None
    source = sources.source(data, files)
    heads = (sampling.head(source, file, 1, [column])[0] for file in files[:100] if file.size)
    return column if any(map(len, heads)) else None


def _data_for(job: Job, files: list[File]) -> Data:
    """The training log's CSV settings count only for CSV, and its names only without a header."""
    trained = job.data
    fields = ("format", "delimiter", "names", "decimal", "on_corrupt")
    data = trained.model_copy(update=dict.fromkeys(fields))
    source = sampling.source_of(files, job.features, light.data.Options())
    data.format = source.format  # type: ignore[assignment]
    if source.format != "csv":
        return data
    data.decimal = trained.decimal
    with source.open_table(next(file for file in files if file.size)) as table:
        header = table.stored
    if not any(arrow_types.find(name, header) for name in job.features):
        data.delimiter, data.names = trained.delimiter, trained.names
        if data.names and len(header) == len(data.names) - 1:
            data.names = [name for name in data.names if name != data.label]
    return data
