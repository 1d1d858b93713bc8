"""Decides whether new weights may replace the version being served, and keeps the model folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from light.errors import InputError
from light.exports import versions
from light.exports.manifest import Manifest
from light.job import Job
from light.models import ClickModel
from light.train import atomic
from light.train.display import say
from light.train.export import save
from light.train.manifest import describe
from light.train.metrics import Metrics
from light.train.online.scoring import Scored, score
from light.train.places import Place, on_disk
from light.train.skew import check_skew
from light.train.state import State


class _Export(NamedTuple):
    job: Job
    root: Any


def is_no_worse(new: Metrics, old: Metrics) -> bool:
    """In its ranking, and in its probabilities, by which bids are multiplied."""
    return (new.auc or 0) >= (old.auc or 0) and new.log_loss <= old.log_loss


class Publisher:
    def __init__(self, folder: Place, keep: int) -> None:
        self.folder, self._keep = folder, keep
        self._loaded: dict[Place, _Export] = {}

    def servable(self) -> list[Place]:
        if isinstance(self.folder, Path):
            return list(versions.servable(self.folder))
        return [v for v in atomic.numbered(self.folder) if not (v / versions.ROLLED_BACK).exists()]

    def served(self) -> Place | None:
        """HDFS has no locks by which servers could tell, so there it is the newest servable."""
        if isinstance(self.folder, Path):
            return versions.current(self.folder)
        return next(reversed(self.servable()), None)

    def measure_rivals(self, urls: list[str], check_stop: Callable[[], None]) -> dict[str, Metrics]:
        """By name, the version being served and the one that servers are about to take."""
        self._load_rivals()
        return {
            version.name: Scored.joined(
                [score(job, root.score_batch, url, check_stop) for url in urls]
            ).metrics(job)
            for version, (job, root) in self._loaded.items()
        }

    def publish(self, model: ClickModel, state: State, sound_file: str) -> Place:
        """Adds a version, which must score the first rows of `sound_file` as the model does."""
        manifest, version = describe(state), atomic.next_numbered(self.folder)
        on_file = manifest.model_copy(deep=True)
        on_file.job.data.train = [sound_file]
        with atomic.staged(version, self.folder.parent) as path:
            save(model, manifest, path)
            check_skew(model, on_file, path)
        self.prune()
        return version

    def prune(self) -> None:
        """Spares the newest, the one being served, and the one to roll back to from that.

        Since the highest number stays, none is used twice, also after a rollback.
        """
        servable, served = self.servable(), self.served()
        spared = servable[: servable.index(served) + 1][-2:] if served in servable else []
        for version in atomic.numbered(self.folder)[: -self._keep]:
            if version in spared:
                continue
            if isinstance(version, Path) and (version / versions.GRAPH).exists():
                versions.remove(version)
            else:
                atomic.discard(version)

    def _load_rivals(self) -> None:
        servable, served = self.servable(), self.served()
        earlier, self._loaded = self._loaded, {}
        for version in reversed(servable):
            if self._loaded and version != served:
                continue
            try:
                self._loaded[version] = earlier.get(version) or _load(version)
            except InputError as error:
                say(f"{error} Servers pass over it, and so does the comparison.")


def _load(version: Place) -> _Export:
    with on_disk(version) as path:
        try:
            return _Export(Manifest.read(path).job, tf.saved_model.load(str(path)))
        except Exception as error:  # damage shows up in many ways
            raise InputError(f"{version} does not load.") from error
