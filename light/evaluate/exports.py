"""An export, made ready to score a log whose labels are known."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from light.data.stores import AnyPath, File
from light.errors import InputError
from light.evaluate import spill
from light.export import versions
from light.export.manifest import Manifest
from light.job import Job, validate
from light.logs.progress import Progress
from light.logs.scoring import Batch, Scored, Scorer, measured_specs
from light.predict.scorer import export_scorer
from light.predict.scoring import if_present, job_for, row_groups


class Export:
    """`job` is the export's own, for these files. `log` says how they are to be measured."""

    job: Job
    log: Job
    scorer: Scorer
    """There once the first rows have been scored."""

    def __init__(self, model: AnyPath) -> None:
        self.path = versions.newest(Path(model).expanduser())
        self._manifest = Manifest.read(self.path)
        self.trained_on = self._manifest.job.data

    def open(self, files: list[File], roles: Mapping[str, Any], by: Sequence[str]) -> None:
        """`roles` are keys of the section `data`. Of its columns, only `user` may be absent."""
        own = self._manifest.job
        own.data = own.data.model_copy(update={"request": roles["request"] or own.data.request})
        needed = [roles[key] for key in ("label", "weight", "request") if roles[key]]
        self._files, self.job = files, job_for(self._manifest, files, by, needed)
        given = {key: roles[key] for key in ("label", "weight", "negative_rate")}
        self.log = validate(self.job.model_dump(), {"data": given}, "The flags")
        self.log.data.user = if_present(roles["user"], self.job.data, files)

    def parts(self, progress: Progress | None) -> Iterator[Scored]:
        """The files' rows in order, a spill's part at a time."""
        others = measured_specs(self.log.data, weighted=True)
        for part in row_groups(
            self.log, self._files, self._make_scorer, progress, others, spill.PART_ROWS
        ):
            weight = f'the weight "{self.log.data.weight}" is missing, negative or infinite'
            self._refuse(part, ~(np.isfinite(part.weights) & (part.weights >= 0)), weight)
            self._refuse(part, np.isnan(part.scores), f"{self.path} gives a score of NaN")
            yield part

    def _make_scorer(self, features: Batch, splits: tf.Tensor) -> Scorer:
        self.scorer = export_scorer(self.path, self.job, features, splits)
        return self.scorer

    def _refuse(self, part: Scored, is_bad: np.ndarray, problem: str) -> None:
        if is_bad.any():
            at = is_bad.argmax()
            url = self._files[part.file_numbers[at]].url
            raise InputError(f"{url}, row {part.row_numbers[at] + 1}: {problem}.")
