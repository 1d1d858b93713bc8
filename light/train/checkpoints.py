"""Numbered folders, each with a run's variables and its state at one step."""

import hashlib
import json
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import tensorflow as tf

from light.data.faults import plain_message
from light.data.stores import AnyPath, atomic, paths
from light.errors import InputError
from light.export.layer_records import same_layers
from light.train import format_1, weights
from light.train.state import State
from light.train.step import Step

FORMAT = 2
KEPT = 2
"""So that there is one to go back to if the last is damaged."""


class DamagedError(InputError):
    def __init__(self, path: AnyPath, cause: object) -> None:
        super().__init__(f"The checkpoint {path} is damaged: {cause}")


class Checkpoints:
    """Keeps the last two checkpoints, and those that hold their best epochs.

    A run that is not `resumable` writes only those of epochs that it may go back to.
    """

    def __init__(self, folder: AnyPath, resumable: bool = True) -> None:
        self.folder, self._resumable = folder, resumable
        self._writing: Future[None] | None = None

    def paths(self) -> list[str]:
        """Newest first."""
        return paths.numbered(self.folder)[::-1]

    def begin_save(self, state: State, step: Step) -> None:
        """Takes the state and weights as they are now, and writes them in the background.

        `wait` must come before the next save, and before the checkpoints are read.
        """
        if not (self._resumable or _may_go_back_to(state)):
            return
        fields = state.model_dump(mode="json")
        content = {"format": FORMAT, "sha256": _digest(fields), "state": fields}
        with self._explained(), ExitStack() as held:
            path = held.enter_context(atomic.staged(paths.next_numbered(self.folder)))
            path.mkdir()
            (path / "state.json").write_text(json.dumps(content, indent=1))
            writes = weights.begin_writing(path, step, held)
            thread = ThreadPoolExecutor(1, "light-checkpoint")
            self._writing = thread.submit(self._finish, writes, held.pop_all())
            thread.shutdown(wait=False)

    @property
    def is_writing(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def wait(self) -> None:
        """Until the last save is whole. Raises its error if it failed."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def best(self, state: State) -> str:
        """That of the state's best epoch: at its end, or once held-back rows were learnt too."""
        epochs = state.best_epoch if state.held_back_rows is None else len(state.epochs)
        wanted = epochs, state.held_back_rows
        for path, saved in self.states():
            if saved.is_between_epochs and (len(saved.epochs), saved.held_back_rows) == wanted:
                return path
        raise InputError(f"{self.folder} has no checkpoint of its best epoch, {state.best_epoch}.")

    def to_export(self) -> tuple[str, State] | None:
        """The checkpoint whose weights the run exported, or would by now, and its last state."""
        if (newest := self.newest()) is None:
            return None
        path, state = newest
        return self.best(state) if state.epochs else path, state

    def newest(self) -> tuple[str, State] | None:
        return next(self.states(), None)

    def states(self) -> Iterator[tuple[str, State]]:
        """Those that can be read, newest first."""
        for path in self.paths():
            try:
                yield path, read_state(path)
            except DamagedError:
                continue

    def _finish(self, writes: list[Callable[[], None]], held: ExitStack) -> None:
        with self._explained(), held:
            for write in writes:
                write()
        self._prune()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, tf.errors.OpError) as error:
            raise OSError(
                f"Could not write a checkpoint in {self.folder}: {plain_message(error)}\n"
                "The earlier ones are whole, and the same command resumes from the last."
            ) from error

    def _prune(self) -> None:
        states = list(self.states())
        wanted = {state.best_epoch for _, state in states[:KEPT]}
        for path, state in states[KEPT:]:
            if not state.is_between_epochs or len(state.epochs) not in wanted:
                atomic.discard(path)


def read_state(path: AnyPath) -> State:
    try:
        content = json.loads(paths.read_bytes(paths.join(path, "state.json")))
        written_by, intact = content["format"], content["sha256"] == _digest(content["state"])
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(path, "state.json cannot be read.") from error
    if written_by not in (1, FORMAT):
        raise InputError(f"{path} was written by a newer Light. Upgrade light-tf.")
    if not intact:
        raise DamagedError(path, "state.json does not match its checksum.")
    fields = format_1.migrate_state(content["state"]) if written_by == 1 else content["state"]
    return State.model_validate_json(json.dumps(fields))


def restore(path: AnyPath, step: Step) -> None:
    """Loads the variables and tables of a checkpoint whose state has been read."""
    with same_layers(step.model, read_state(path).layers, path), paths.on_disk(path) as local:
        try:
            if json.loads((local / "state.json").read_bytes())["format"] == 1:
                weights.read_variables(local / "variables", format_1.numbered_variables(step))
            else:
                weights.read(local, step)
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
            raise DamagedError(path, "its variables cannot be read.") from error


def _may_go_back_to(state: State) -> bool:
    is_best = state.is_between_epochs and state.best_epoch == len(state.epochs)
    return is_best and not state.finished and state.epochs[-1].valid is not None


def _digest(fields: object) -> str:
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()
