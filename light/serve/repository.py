"""Finds versions in the model folder, loads and warms them, and swaps them in."""

import gc
import logging
import threading
import time
from pathlib import Path
from typing import BinaryIO, NamedTuple

from grpc import StatusCode

from light.errors import InputError
from light.export import versions
from light.serve import metrics
from light.serve.cache import StateCache
from light.serve.model import Model
from light.serve.options import Options
from light.serve.refusals import Deadline, Refusal, reason_of, too_late
from light.serve.replicas import Replicas
from light.serve.stages import RemoteStages, Stages, fingerprint

_LINGER = 30.0  # seconds for which a version stays loaded after a front last asked for it
_RETRY = 60.0  # seconds until a broken version is tried again, unless its files change

Stamp = list[tuple[Path, int, int]]
Entry = tuple[Model, Stamp]

log = logging.getLogger(__name__)


class _Failure(NamedTuple):
    reason: str
    stamp: Stamp
    retry_at: float


class Repository:
    def __init__(self, options: Options) -> None:
        self._options, self._cache = options, StateCache(options)
        self._replicas = Replicas(options.replicas) if options.replicas else None
        self.current: Model | None = None
        self._mark: BinaryIO | None = None  # tells others which version answers
        self._loaded: dict[int, Entry] = {}  # replaced, never changed
        self._wanted_until: dict[int, float] = {}
        self._failures: dict[Path, _Failure] = {}
        self._loading = threading.Lock()

    def models(self) -> list[Model]:
        """Those loaded, the current one first."""
        loaded = [model for model, _ in self._loaded.values()]
        return sorted(loaded, key=lambda model: model is not self.current)

    def get(self, name: str, number: int | None) -> Model:
        """That version, or the current one."""
        if name != self._options.name:
            message = f'There is no model "{name[:200]}". This server has "{self._options.name}".'
            raise Refusal(StatusCode.NOT_FOUND, message)
        if number is None:
            if self.current is None:
                raise Refusal(StatusCode.UNAVAILABLE, "This front has not reached a replica yet.")
            return self.current
        if found := self._loaded.get(number):
            return found[0]
        failure = self._failures.get(self._options.folder / str(number))
        reason = f": {failure.reason}" if failure else ""
        raise Refusal(StatusCode.NOT_FOUND, f"Version {number} is not loaded{reason}.")

    def get_for_front(self, name: str, number: int, digest: str, deadline: Deadline) -> Model:
        """A front may be ahead of this server or behind it, so its version is loaded on demand."""
        version = self._options.folder / str(number)
        if number not in self._loaded and version in map(Path, versions.complete(version.parent)):
            if not self._loading.acquire(timeout=deadline.left()):
                raise too_late()
            try:
                if entry := self._load(version):
                    self._loaded = self._loaded | {number: entry}
                self._wanted_until[number] = time.monotonic() + _LINGER
            finally:
                self._loading.release()
        model = self.get(name, number)
        if model.fingerprint != digest:
            raise Refusal(StatusCode.NOT_FOUND, f"Version {number} here is another model.")
        self._wanted_until[number] = time.monotonic() + _LINGER
        return model

    def poll(self) -> None:
        """Serves the newest version that loads and was not rolled back, else goes on as before."""
        with self._loading:
            while not self._serve_newest():
                gc.collect()  # frees the withdrawn version before the next one loads
            self._unload()

    def _serve_newest(self) -> bool:
        """Returns False, and swaps nothing in, if a rollback came while the version was loading."""
        servable = list(map(Path, versions.servable(self._options.folder)))
        self._failures = {v: why for v, why in self._failures.items() if v in servable}
        for version in reversed(servable):
            if entry := self._load(version):
                return entry[0] is self.current or self._swap(version, entry)
        return True

    def _swap(self, version: Path, entry: Entry) -> bool:
        # A rollback withdraws and then looks for marks. The other order here leaves no gap.
        # A replica sets no mark, since its fronts decide which version answers.
        is_replica = self._options.role == "model"
        mark = None if is_replica else versions.hold(version)
        if swapped := not versions.is_rolled_back(version):
            if self.current and is_replica:
                self._wanted_until[self.current.number] = time.monotonic() + _LINGER
            self._loaded = self._loaded | {entry[0].number: entry}
            self.current = entry[0]
            self._mark, mark = mark, self._mark
            metrics.VERSION.set(self.current.number)
            log.info("Serving version %d.", self.current.number)
        if mark:
            mark.close()
        return swapped

    def _load(self, version: Path) -> Entry | None:
        """The version as its files are now. While they are broken, as it was loaded before."""
        entry = self._loaded.get(int(version.name))
        stamp, failure = _stamp(version), self._failures.get(version)
        if entry and stamp == entry[1]:
            return entry
        if failure and failure.stamp == stamp and time.monotonic() < failure.retry_at:
            return entry
        try:
            entry = self._open(version, stamp), stamp
        except Exception as error:  # damage shows up in many ways, and none may stop the server
            reason = reason_of(error)
            if not failure or failure.reason != reason:
                log.warning("Cannot serve %s: %s.", version, reason)
            wait = 0 if isinstance(error, Refusal) else _RETRY  # replicas may be back at once
            self._failures[version] = _Failure(reason, stamp, time.monotonic() + wait)
            metrics.FAILED_LOADS.inc(wait > 0)
        else:
            self._failures.pop(version, None)
        return entry

    def _open(self, version: Path, stamp: Stamp) -> Model:
        if self._replicas:
            self._replicas.require(self._options.name, int(version.name), fingerprint(version))
            stages: Stages = RemoteStages(version, self._options, self._replicas)
        else:
            stages = Stages(version, self._options)
        stages.warm()
        if _stamp(version) != stamp:
            raise InputError("its files changed while they were read")
        return Model(stages, self._cache)

    def _unload(self) -> None:
        """Requests under way keep their model alive until they end."""
        now, before = time.monotonic(), len(self._loaded)
        self._loaded = {
            number: entry
            for number, entry in self._loaded.items()
            if entry[0] is self.current or now < self._wanted_until.get(number, 0)
        }
        if len(self._loaded) < before:
            gc.collect()


def _stamp(version: Path) -> Stamp:
    """Changes whenever one of the version's files does."""
    try:
        files = [p for p in version.rglob("*") if p.is_file() and p.name != versions.ROLLED_BACK]
        return [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(files)]
    except OSError:
        return []
