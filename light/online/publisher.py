"""Decides whether new weights may replace the version being served, and keeps the model folder."""

import logging
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from light.data.stores import AnyPath, File, atomic, paths
from light.errors import InputError
from light.export import skew, versions
from light.export.loading import load
from light.export.manifest import Input, Manifest
from light.export.saving import save
from light.job import Job
from light.logs import batching
from light.logs.metrics import Metrics
from light.logs.scoring import Scored, probabilities
from light.models import ClickModel
from light.online.scoring import batches, score_export
from light.train.state import State

log = logging.getLogger(__name__)


class _Export(NamedTuple):
    job: Job
    root: Any


class _Checked(NamedTuple):
    """The inputs of an export that passed the check on raw rows, and those rows as a batch."""

    inputs: dict[str, Input]
    batch: dict[str, Any]


def is_no_worse(new: Metrics, old: Metrics) -> bool:
    """In AUC and also in log loss, since bids are multiplied by the probabilities."""
    return (new.auc or 0) >= (old.auc or 0) and new.log_loss <= old.log_loss


class Publisher:
    def __init__(self, folder: AnyPath, keep: int) -> None:
        self.folder, self._keep = folder, keep
        self._loaded: dict[str, _Export] = {}
        self._checked: _Checked | None = None

    def servable(self) -> list[str]:
        return versions.servable(self.folder)

    def served_name(self) -> str | None:
        served = versions.current(self.folder)
        return served and paths.name(served)

    def measure_candidates(
        self, files: Sequence[str | File], check_stop: Callable[[], None]
    ) -> dict[str, Metrics]:
        """By name, the version being served and the one that servers are about to take."""
        self._load_candidates()
        return {
            paths.name(v): _measure(export, files, check_stop) for v, export in self._loaded.items()
        }

    def auc_of(self, name: str, file: File) -> float | None:
        """None if that version is gone, or cannot score the file."""
        version = paths.join(self.folder, name)
        try:
            export = self._loaded.get(version) or (paths.exists(version) and _load(version))
            return _measure(export, [file]).auc if export else None
        except (InputError, tf.errors.OpError):
            return None

    def publish(
        self, model: ClickModel, state: State, on_file: Callable[[Callable[[File], None]], None]
    ) -> str:
        """Adds a version, which must score some rows as the model does.

        The first is given raw rows, by a check that `on_file` runs on a sound file. Later ones
        differ only in their weights, so they get those rows as they were decoded, and need no file.
        """
        manifest, version = state.manifest(), paths.next_numbered(self.folder)
        job, checked = state.job, self._checked

        def check(file: File) -> None:
            alone = manifest.model_copy(deep=True)
            alone.job.data.train = [file.url]
            skew.check_skew(model, alone, path)
            self._checked = _Checked(manifest.inputs, next(iter(batches(job, file, skew.ROWS))))

        with atomic.staged(version, paths.parent(self.folder)) as path:
            save(model, manifest, path)
            is_alike = checked and checked.inputs == manifest.inputs
            if not (checked and is_alike and _agree(job, model, path, checked.batch)):
                on_file(check)
        return version

    def prune(self, also_spared: Collection[str | None] = ()) -> None:
        """Spares the newest, the one being served, and the one to roll back to from that.

        Since the highest number stays, none is used twice, also after a rollback.
        """
        servable, served = self.servable(), versions.current(self.folder)
        spared = servable[: servable.index(served) + 1][-2:] if served in servable else []
        for version in paths.numbered(self.folder)[: -self._keep]:
            if version not in spared and paths.name(version) not in also_spared:
                versions.remove(version)

    def _load_candidates(self) -> None:
        servable, served = self.servable(), versions.current(self.folder)
        earlier, self._loaded = self._loaded, {}
        for version in reversed(servable):
            if self._loaded and version != served:
                continue
            try:
                self._loaded[version] = earlier.get(version) or _load(version)
            except InputError as error:
                log.info(f"{error} Servers pass over it, and so does the comparison.")


def _measure(
    export: _Export, files: Sequence[str | File], check_stop: Callable[[], None] = lambda: None
) -> Metrics:
    parts = []
    for file in files:
        check_stop()
        parts.append(score_export(export.job, export.root, batches(export.job, file)))
    return Scored.joined(parts).metrics(export.job)


def _agree(job: Job, model: ClickModel, export: Path, batch: dict[str, Any]) -> bool:
    rows = batching.to_rows(job, batch)
    features = {name: batch[name] for name in batching.scored_features(job)}
    expected = probabilities(job, model.call(features, rows.splits)).numpy()
    found = score_export(job, load(export), tf.data.Dataset.from_tensors(batch))
    return bool(np.abs(found.scores - expected).max() <= skew.TOLERANCE)


def _load(version: str) -> _Export:
    with paths.on_disk(version) as path:
        try:
            return _Export(Manifest.read(path).job, load(path))
        except Exception as error:  # damage shows up in many ways
            raise InputError(f"{version} does not load.") from error
