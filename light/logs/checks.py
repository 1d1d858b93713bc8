"""Checks that each file of a log has the job's columns, in kinds that suit it."""

import logging
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import light.data
from light.data import sampling
from light.data.formats import arrow_types, cells, text_types
from light.data.scan import FileColumns, glance
from light.data.source import Source
from light.data.stores import Files
from light.errors import InputError, suggestion
from light.job import Job
from light.job.inference.notation import settled, typed_for
from light.job.inference.traits import Column
from light.logs import sources

log = logging.getLogger(__name__)

HEAD_ROWS = 2_000
_FEW_RECORDS = 20  # an Example leaves out what is missing, so fewer may lack a feature by chance
_LONG_LIST = 5  # entries; so many in a cell of text are no single id


def check_columns(
    job: Job, files: Files, names: Collection[str], somewhere: Collection[str] = ()
) -> Job:
    """Checks that each file has the columns in `names`, and some file each of the others.

    Returns the job with the notation of these files.
    """
    listed = light.data.list_files(files)
    source = sources.source(job.data, listed)
    seen = [FileColumns(file) for file in listed]
    glance(seen, source, names)
    require(seen, source, names, somewhere)
    wanted = [*job.features, *names]
    first = next(each.file for each in seen if each.rows)
    sample = typed_for(job, *sampling.head(source, first, HEAD_ROWS, wanted))
    check_kinds(job, sample, first.url)
    return settled(job, sample)


def require(
    seen: Sequence[FileColumns],
    source: Source,
    names: Collection[str],
    somewhere: Collection[str] = (),
) -> None:
    """Refuses a log with no rows, and one that lacks a column, as `check_columns` says."""
    if not any(each.rows for each in seen):
        others = f" or the {len(seen) - 1:,} other files" * (len(seen) > 1)
        raise InputError(f"The log is empty: there are no rows in {seen[0].file.url}{others}.")
    for name in [*names, *somewhere]:
        nowhere = all(each.has(name) is None for each in seen)
        for each in seen:
            if each.rows and (nowhere or (name in names and _lacks(each, source, name))):
                raise absent(each, name, names)


def absent(seen: FileColumns, name: str, known: Collection[str]) -> InputError:
    others = sorted(set(seen.names) - set(known))
    hint = suggestion(name, others) if others else ""
    return InputError(f'{seen.file.url} has no column "{name}". {hint}'.strip())


def _lacks(seen: FileColumns, source: Source, name: str) -> bool:
    least = _FEW_RECORDS if source.format in ("tfrecord", "jsonl") else 1
    return seen.rows >= least and seen.has(name) is None


def check_drift(job: Job, seen: Sequence[FileColumns], source: Source) -> None:
    """A log may gain and lose columns over time. One that only changed its name is refused."""
    for name, feature in job.features.items():
        having = [each for each in seen if each.rows and each.has(name)]
        lacking = [each for each in seen if _lacks(each, source, name)]
        if feature.optional or not having or not lacking:
            continue
        ours = _full_columns(having[-1], source, [name])
        if not ours:  # it is often missing anyway
            continue
        for each in {frozenset(each.names): each for each in lacking}.values():
            new = [n for n, filled in each.names.items() if filled and having[-1].has(n) is None]
            for other in _full_columns(each, source, new) if new else ():
                if _are_alike(ours[0], other):
                    raise InputError(
                        f'{each.file.url} has no column "{name}", but "{other.name}" there holds '
                        f"the same kind of values. Give it one name in all files, or set features."
                        f"{name}.optional to true in a job file if they are different columns."
                    )
        more = f" and {len(lacking) - 1:,} more" * (len(lacking) > 1)
        log.info(f'"{name}" is not in {lacking[0].file.url}{more}, so it counts as missing there.')


def _full_columns(seen: FileColumns, source: Source, names: list[str]) -> list[Column]:
    """Those of these that have a value in most of the file's first rows."""
    head = sampling.typed(*sampling.head(source, seen.file, HEAD_ROWS, names))
    columns = (Column(name, head[name].combine_chunks()) for name in head.column_names)
    return [column for column in columns if column.share_filled > 0.5]


def _are_alike(a: Column, b: Column) -> bool:
    """Whether they share their common values, or are amounts of one size."""
    if a.is_list != b.is_list or any(c.is_nested or len(c.distinct) < 3 for c in (a, b)):
        return False
    if a.has_fractions and b.has_fractions:
        low, high = np.nanquantile(a.values.to_numpy(zero_copy_only=False), [0.25, 0.75])
        return bool(low <= np.nanmedian(b.values.to_numpy(zero_copy_only=False)) <= high)
    if a.has_fractions or b.has_fractions:
        return False
    # Two samples of very many ids share few, but then unrelated columns share none.
    sparse = len(a.distinct) > 500 and (a.numbers is None or np.ptp(a.numbers) > 1e6)
    return a.overlap(b) >= (0.01 if sparse else 0.5)


def check_kinds(job: Job, sample: pa.Table, where: str) -> None:
    for name in job.features.keys() & set(sample.column_names):
        feature, column = job.features[name], sample[name].combine_chunks()
        values = column.flatten() if arrow_types.is_list(column.type) else column
        if feature.kind == "number" and cells.is_text(values.type) and not _spells_numbers(values):
            problem, fix = "strings, but the job reads it as a number", '.kind to "id"'
        elif arrow_types.is_list(column.type) and not feature.is_list:
            problem, fix = "lists, but the job reads one value a row", '.kind to "ids"'
        elif (
            feature.kind == "id"
            and not feature.is_list
            and not feature.verbatim
            and _is_long_list(values)
        ):
            problem, fix = "lists as text", '.kind to "ids", or its verbatim to true,'
        else:
            continue
        raise InputError(
            f'{where}: "{name}" holds {problem}.\n'
            f"Set features.{name}{fix} in the job file, or fix the column."
        )


def _spells_numbers(text: pa.Array) -> bool:
    """Whether most are numbers. The reader names the row of one that is not."""
    return 2 * cells.to_numbers(text)[1].sum() <= len(text) - text.null_count


def _is_long_list(values: pa.Array) -> bool:
    text = cells.as_text(values)
    if text is None or not (format := text_types.list_format(text)) or format.separator == " ":
        return False
    lengths = pc.list_value_length(cells.split(text, format, checked=False))
    return pc.mean(lengths).as_py() > _LONG_LIST
