"""Scores a log with one export or two, and puts together what is found."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import light.data
from light.data.stores import AnyPath, File
from light.errors import InputError
from light.evaluate.exports import Export
from light.evaluate.importance import importance as importance_of
from light.evaluate.intervals import FOLDS
from light.evaluate.measures import Measures, compared, of_each_model, record_type
from light.evaluate.slices import Slices
from light.evaluate.spill import Spill
from light.logs import sources
from light.logs.progress import Progress
from light.logs.scoring import Scored
from light.predict.kept import Kept


def evaluate(
    model: AnyPath,
    files: AnyPath | Sequence[AnyPath],
    other: AnyPath | None = None,
    *,
    by: str | Sequence[str] = (),
    importance: bool = False,
    label: str | None = None,
    request: str | None = None,
    user: str | None = None,
    weight: str | None = None,
    negative_rate: float = 1.0,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Measures an export on a log. Returns what `light evaluate --json` writes.

    Args:
        model: a run's folder, its model/, or one version in there.
        other: a second export, to set the first against.
        by: columns, each of whose values is also measured apart.
        importance: whether to find what each feature is worth.
        label, request, user: columns to take in place of those that the model was trained with.
        weight: a column of weights. Without it, each row counts once.
        negative_rate: the share of non-clicks that these files have kept.
    """
    exports = [Export(each) for each in (model, other) if each is not None]
    listed, by = light.data.list_files(files), [by] if isinstance(by, str) else [*dict.fromkeys(by)]
    roles = {"label": label or _label(exports), "request": request, "weight": weight}
    users = [user, *(export.trained_on.user for export in exports)]
    roles["user"] = next(filter(None, users), None)
    for export in exports:
        export.open(listed, roles | {"negative_rate": negative_rate}, [*by, *filter(None, [user])])

    with tempfile.TemporaryDirectory(prefix="light-evaluate-") as folder:
        spill = Spill(Path(folder), record_type(len(exports), len(by)))
        slices = _score(exports, listed, by, spill, progress)
        report = _measure(exports, spill)
        if by:
            report["by"] = {
                each.column: _measure_slices(spill, index, each, progress)
                for index, each in enumerate(slices)
            }
    for export, own in zip(exports, of_each_model(report), strict=True) if importance else ():
        own["importance"] = importance_of(export.log, export.scorer, listed, spill.rows, progress)
    return report


def _label(exports: Sequence[Export]) -> str:
    first, last = exports[0].trained_on.label, exports[-1].trained_on.label
    if first != last:
        raise InputError(
            f'{exports[0].path} predicts "{first}", but {exports[-1].path} predicts "{last}". '
            "Name the column to measure both by with --label."
        )
    return first


def _score(
    exports: Sequence[Export],
    files: list[File],
    by: Sequence[str],
    spill: Spill,
    progress: Progress | None,
) -> list[Slices]:
    """Fills the spill. Each export reads the files in its own way, and its batches end elsewhere.

    So the rows follow one export: the first that knows their requests.
    """
    leader = max(exports, key=lambda export: export.job.data.request is not None)
    followers = {export: _Scores(export.parts(None)) for export in exports if export is not leader}
    kept = Kept(sources.source(leader.job.data, files), files, by) if by else None
    slices = [Slices(field) for field in kept.schema] if kept else []
    random, requests = np.random.default_rng(0), 0
    for part in leader.parts(progress):
        rows, sizes = np.zeros(len(part.scores), spill.dtype), part.request_sizes
        rows["label"], rows["weight"] = part.labels, part.traffic_weights(leader.log.data)
        rows["request"] = np.repeat(requests + np.arange(len(sizes)), sizes)
        rows["user"] = part.users if len(part.users) else -1
        own_folds = np.repeat(random.integers(FOLDS, size=len(sizes)), sizes)
        rows["fold"] = np.where(rows["user"] < 0, own_folds, rows["user"] % FOLDS)
        for index, export in enumerate(exports):
            scores = part.scores if export is leader else followers[export].take(len(rows))
            rows["scores"][:, index] = scores
        for index, column in enumerate(kept.take(len(rows)).columns if kept else ()):
            rows["slices"][:, index] = slices[index].numbers_of(column.combine_chunks())
        spill.add(rows)
        requests += len(sizes)
    return slices


class _Scores:
    """Hands out an export's scores in any number at a time."""

    def __init__(self, parts: Iterator[Scored]) -> None:
        self._parts, self._held = parts, Scored().scores

    def take(self, rows: int) -> np.ndarray:
        while len(self._held) < rows:
            self._held = np.concatenate([self._held, next(self._parts).scores])
        taken, self._held = np.split(self._held, [rows])
        return taken


def _measures(spill: Spill) -> list[Measures]:
    return [Measures(spill, column) for column in range(spill.dtype["scores"].shape[0])]


def _measure(exports: Sequence[Export], spill: Spill) -> dict[str, Any]:
    measures = _measures(spill)
    report = compared(measures)
    for export, own, found in zip(exports, of_each_model(report), measures, strict=True):
        own |= {"model": str(export.path), "measured_on": "eval"}
        own["calibration_curve"] = found.tally.curve()
    if len(exports) > 1:
        first = measures[0]
        units = "users" if first.has_users else "requests" if first.has_requests else "rows"
        report["independent"] = units
    return report


def _measure_slices(
    spill: Spill, index: int, slices: Slices, progress: Progress | None
) -> dict[str, Any]:
    found, done = {}, 0
    for number, rows in spill.split(lambda part: part["slices"][:, index]):
        if progress:
            progress(f"Slicing by {slices.column}", done, spill.rows)
        found[number] = compared(_measures(rows))
        done += rows.rows
    return {name: found[number] for number, name in slices.names().items()}
