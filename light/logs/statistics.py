"""A look at the whole log before training: it finds mistakes, and settles what is left open."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from light.data.formats import arrow_types, cells
from light.data.formats.text import all_match
from light.data.scan import Scan, scan
from light.data.stores import File
from light.errors import InputError
from light.job import Data, Feature, Job
from light.job.inference.leaks import refuse_leaks
from light.job.inference.notation import settled, typed_for
from light.job.inference.padding import without_padding
from light.job.inference.traits import Column
from light.job.schema import SCORED_GROUPS
from light.logs import batching, sources
from light.logs.checks import HEAD_ROWS, absent, check_columns, check_drift, check_kinds, require
from light.logs.columns import Columns
from light.logs.mixing import Mixing, plan_mixing
from light.logs.shared_scan import SAMPLE_ROWS, SharedScan, roles, scan_log

log = logging.getLogger(__name__)

_RARE_ROWS = 200_000  # to find a feature that few Examples have
_COMPLETE = 0.9  # the share of rows with a value from which a file without the column is a fault
_FEW_ROWS = 100  # so few may all lack a value, or be one request
_MOST_NUMBERS = 1_000_000  # of one list column, to fit its scaling to
_MOST_REQUEST_ROWS = 1_000  # on average; a page shows tens of ads


@dataclass
class Statistics:
    job: Job
    """With its notation settled."""
    columns: Columns
    rows: int
    """Exact for a small log, else an estimate."""
    click_rate: float
    numbers: list[dict[str, Any]]
    """Batches of the number features, to fit their scaling to."""
    mixing: Mixing | None


def gather_statistics(
    job: Job,
    files: Sequence[File],
    earlier: Columns | None = None,
    shared: SharedScan | None = None,
) -> Statistics:
    """`earlier` is what the run that this one starts from saw of the columns."""
    data = job.data
    names = [*roles(data), *job.features]
    found = (shared and shared.take(data, files)) or scan_log(data, files, names)
    whole = found.table.select([n for n in dict.fromkeys(names) if n in found.table.column_names])
    whole = typed_for(job, whole, found.schemaless)
    sample = whole.filter(found.is_fair)
    columns = {name: Column(name, sample[name].combine_chunks()) for name in sample.column_names}
    check_kinds(job, sample, ", ".join(data.train))
    check_drift(job, found.files, sources.source(data, files))
    job = settled(job, sample, found.labels)
    described = _describe(job, files, found, columns, earlier)
    _check_labels(job, files, found)
    if data.request:
        _check_requests(columns[data.request])
    if "perfect" not in (job.train.expect or ()):
        _check_leaks(job, whole, found.labels == 1)
    check_other_files(job, described)
    return Statistics(
        job,
        described,
        found.rows,
        _click_rate(data, whole, found),
        [_numbers(job, _unpadded(job, columns))],
        plan_mixing(found.stretches, found.rows, found.row_bytes(names), job.train),
    )


def check_other_files(job: Job, columns: Columns) -> None:
    """A mistake in the valid or eval files would otherwise show only after an epoch."""
    data = job.data
    for files, weighted in ((data.valid, True), (data.eval, False)):
        if not files:
            continue
        needed = [name for name in roles(data) if weighted or name != data.weight]
        theirs = check_columns(job, files, [*needed, *columns.complete])
        for name, feature in job.features.items():
            _check_notation(name, feature, theirs.features[name], files[0])
        specs = batching.feature_specs(job, batching.scored_features(job)) | batching.target_specs(
            data, weighted
        )
        next(iter(batching.read(job, files, specs, batch_size=HEAD_ROWS)))


def _check_notation(name: str, ours: Feature, theirs: Feature, where: str) -> None:
    """Without a separator of its own, a list may be written with any of the usual ones."""
    for key in ("separator", "weighted", "padding"):
        usual = key == "separator" and not ours.separator and str(theirs.separator) in "|^,;\x02"
        if getattr(ours, key) != getattr(theirs, key) and not usual:
            raise InputError(
                f'{where}: "{name}" is written with {key} {getattr(theirs, key)!r}, but in the '
                f"training files with {getattr(ours, key) or 'none'!r}. Write both alike."
            )


def _describe(
    job: Job,
    files: Sequence[File],
    found: Scan,
    columns: dict[str, Column],
    earlier: Columns | None,
) -> Columns:
    """Refuses a feature that no file has, or that has lost its values since the earlier run."""
    names = [*job.features, *roles(job.data)]
    filled = {name: c.share_filled for name, c in columns.items() if name in job.features}
    complete = [name for name in job.columns(*SCORED_GROUPS) if filled.get(name, 0) >= _COMPLETE]
    if rare := [name for name in names if name not in columns or filled.get(name) == 0]:
        more = found
        if found.rows > SAMPLE_ROWS:
            more = scan(files, sources.source(job.data, files), _RARE_ROWS, rare)
        table = typed_for(job, more.table, more.schemaless)
        columns = columns | {n: Column(n, table[n].combine_chunks()) for n in table.column_names}
        for name in rare:
            if name not in columns and all(each.has(name) is None for each in found.files):
                raise absent(next(each for each in found.files if each.rows), name, names)
    text = [name for name in job.features if name in columns and _needs_text(columns[name])]
    words = [n for n in text if job.features[n].kind != "number" and not _fit_int64(columns[n])]
    if earlier is None:
        return Columns(text=text, not_integers=words, complete=complete)
    needed = [name for name in earlier.complete if not job.features[name].optional]
    require(found.files, sources.source(job.data, files), needed)
    for name in needed:
        empty = [each for each in found.files if each.rows >= _FEW_ROWS and not each.has(name)]
        if empty or not filled.get(name):
            raise InputError(
                f'{empty[0].file.url if empty else ", ".join(job.data.train)}: "{name}" is missing '
                "in every row, but the earlier run nearly always had it. Fix the log, or set "
                f"features.{name}.optional to true in a job file."
            )
    if changed := [name for name in words if name not in earlier.text]:
        raise InputError(
            f'{", ".join(job.data.train)}: "{changed[0]}" holds ids that are not integers, but the '
            "earlier export takes it as int64, and its callers would be refused. Fix the column, "
            "or train a new model without --init-from."
        )
    return earlier.model_copy(update={"complete": needed})


def _needs_text(column: Column) -> bool:
    """Whether it holds strings, or ids too large for int64, whose digits hash as they do."""
    if cells.is_text(column.cells.type):
        return True
    values = column.values
    too_large = pa.types.is_uint64(values.type) and (pc.max(values).as_py() or 0) >= 2**63
    return too_large or cells.is_text(values.type)


def _fit_int64(column: Column) -> bool:
    text = cells.as_text(column.cells.flatten() if column.is_list else column.cells)
    whole = text is not None and all_match(text, r"^(0|-?[1-9]\d*|)$")
    return whole and pa.types.is_int64(column.values.type)


def _check_labels(job: Job, files: Sequence[File], found: Scan) -> None:
    data = job.data
    if not np.isin(found.labels, (1, data.non_click or 0)).all():
        for _ in batching.read(
            job, files, batching.target_specs(data, weighted=False), batch_size=65_536
        ):
            pass  # until the reader names the file and the row
    rows, clicks = found.stretches.sum(axis=0)
    if clicks in (0, rows):
        raise InputError(
            f'"{data.label}" is {1 if clicks else data.non_click or 0} in every training row, '
            "so there is nothing to learn."
        )


def _check_requests(column: Column) -> None:
    codes = column.codes
    starts = np.append(True, (np.diff(codes) != 0) | (codes[1:] < 0))
    is_constant = starts.sum() == 1 and len(codes) > _FEW_ROWS
    if is_constant or len(codes) > _MOST_REQUEST_ROWS * starts.sum():
        raise InputError(
            f'"{column.name}" has only {starts.sum()} value{"s" * int(starts.sum() > 1)} in '
            f"{len(codes):,} rows, so it does not tell requests apart. Name the column that does "
            "with --request, or none."
        )
    keys = codes[starts & (codes >= 0)]
    if len(np.unique(keys)) < 0.9 * len(keys):
        log.info(
            "The rows of a request are scattered, not adjacent. Training is correct but slower, "
            "since a history is encoded again for each piece. Sort the log by request to fix that."
        )


def _check_leaks(job: Job, sample: pa.Table, clicked: np.ndarray) -> None:
    names = [name for name in job.features if name in sample.column_names]
    columns = _unpadded(job, {name: Column(name, sample[name].combine_chunks()) for name in names})
    ads = {job.table(name): name for name in job.columns("ad") if name in columns}
    likes = {name: ads[job.table(name)] for name in columns if job.table(name) in ads}
    refuse_leaks(columns, likes, clicked.astype(float), job.data.label)


def _unpadded(job: Job, columns: dict[str, Column]) -> dict[str, Column]:
    given = ((name, feature.padding) for name, feature in job.features.items() if name in columns)
    return without_padding(columns, {name: value for name, value in given if value is not None})


def _click_rate(data: Data, sample: pa.Table, found: Scan) -> float:
    """The rows are counted over all that was read, and their weights judged by the sample."""
    rows, clicks = found.stretches.sum(axis=0)
    if not data.weight:
        return float(clicks / rows)
    weights = np.nan_to_num(_floats(sample[data.weight].combine_chunks()), posinf=0, neginf=0)
    clicked = found.labels == 1
    ones, zeros = clicks * weights[clicked].mean(), (rows - clicks) * weights[~clicked].mean()
    if ones + zeros == 0:
        raise InputError(f'Every weight in "{data.weight}" is zero or missing.')
    if 0 in (ones, zeros) and len(sample) == rows:
        raise InputError(
            f'Every {"non-" * bool(ones)}click has the weight 0 in "{data.weight}", '
            "so there is nothing to learn."
        )
    return float(ones / (ones + zeros))


def _numbers(job: Job, columns: dict[str, Column]) -> dict[str, np.ndarray]:
    """Those of a group are made equally many, since they are scaled together."""
    found = {}
    for key, feature in job.inputs.items():
        if feature.kind == "number":
            column = columns.get(job.column(key))
            values = pa.nulls(0) if column is None else column.cells
            values = values.flatten() if column and column.is_list else values
            found[key] = _floats(values)[:_MOST_NUMBERS]
    size = max(map(len, found.values()), default=0)
    return {k: np.pad(v, (0, size - len(v)), constant_values=np.nan) for k, v in found.items()}


def _floats(values: pa.Array) -> np.ndarray:
    with np.errstate(over="ignore"):
        return arrow_types.to_numbers(values).astype(np.float32)
