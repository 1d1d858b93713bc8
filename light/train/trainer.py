"""The one place where a run is put together, takes its steps and is saved."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any, Self

import tensorflow as tf

from light.data.stores import AnyPath, atomic, paths
from light.errors import InputError
from light.export.layer_records import records_of
from light.job import Job
from light.logs.scoring import batch_scorer
from light.logs.shards import Assignment, Pass
from light.logs.shared_scan import SharedScan
from light.logs.statistics import Statistics
from light.models import Architecture
from light.train import start, weights
from light.train.build import architecture, build_model, build_step
from light.train.checkpoints import Checkpoints, DamagedError, read_state, restore
from light.train.defaults import Constants
from light.train.divergence import check_weights, diverged
from light.train.feed import Feed
from light.train.layers import Layers, make_layers
from light.train.learner import AVERAGE_EVERY
from light.train.memory import MemoryWatch
from light.train.preemption import Preempted, Preemption
from light.train.report import Reporter
from light.train.state import State
from light.train.step_result import Signals, StepResult
from light.train.stepper import Stepper
from light.workers import Group

log = logging.getLogger(__name__)

CAP_EVERY = 1_000
"""Steps between caps of the accumulators: they grow slowly, and each cap takes time."""

Read = Callable[[int, bytes], tf.data.Dataset]
"""Gives a shard's batches, with positions, from its number and the reader's option `start`."""


class Trainer:
    """A job's model and step, with the state of its run. It leaves to others what to learn next.

    Making one builds the model. `start` then gives it its first weights and its state; a run that
    begins in another way calls `begin`. Every worker of the `group` makes the same calls.
    Use it in a `with` block, whose end waits for the last checkpoint.

    Args:
        checkpoints: where it resumes from and saves to. Without them it saves nothing.
        init_from: the folder of an earlier run, whose weights a new run takes.
        follows: whether the run follows its log.
        layers: the user's own, by stage.
        make_model: for a model that is not one of the job's kinds.
    """

    state: State
    stepper: Stepper

    def __init__(
        self,
        job: Job,
        checkpoints: Checkpoints | None = None,
        init_from: AnyPath | None = None,
        *,
        follows: bool = False,
        layers: Layers | None = None,
        make_model: Callable[[Architecture], Any] | None = None,
        group: Group | None = None,
        feed: Feed | None = None,
    ) -> None:
        self.checkpoints, self.init_from, self._follows = checkpoints, init_from, follows
        self.group, self.feed = group or Group(), feed or Feed()
        self.reporter, self.preemption = Reporter(), Preemption()
        layers = make_layers(layers, job.train.seed)
        self.job, self.constants = self.group.broadcast(
            tuple[Job, Constants],
            lambda: start.settle(job, checkpoints, init_from, follows, "network" in layers),
        )
        if make_model:
            model = make_model(architecture(self.job, self.constants))
        else:
            model = build_model(self.job, layers, self.constants)
        self.step = build_step(self.job, model, self.constants, self.feed.form)
        self._memory = MemoryWatch(self.step.tables.values())
        self._saving: State | None = None  # what the checkpoint under way holds
        self.scorer = batch_scorer(self.job, model.call)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        """No checkpoint is still being written after this."""
        with suppress(OSError) if error_type else nullcontext():
            self.wait_for_save()

    def start(self, scan: SharedScan | None = None) -> Self:
        """Resumes the run, or else begins it: on the earlier run's weights, or afresh."""
        return self.begin(lambda: self.resume() or self.new_state(self.job, self.inherit(), scan))

    def begin(self, prepare: Callable[[], State]) -> Self:
        """The chief runs `prepare`, which readies its weights. All get those, and the state."""
        self.state = self.group.broadcast(State, prepare)
        self.job = self.state.job
        weights.copy_from_chief(self.step, self.group)
        self.stepper = _stepper_for(self.group)(self.job, self.step, self._signals, self.feed)
        self._saved_at = time.monotonic()
        return self

    def resume(self) -> State | None:
        """Restores the newest checkpoint that is not damaged; None if the run has written none."""
        if self.checkpoints is None:
            return None
        folder, stored = self.checkpoints.folder, self.checkpoints.paths()
        for index, path in enumerate(stored):
            try:
                state = read_state(path)
                new_files = start.take_up(state, self.job, self.checkpoints, self._follows)
                restore(path, self.step)
            except DamagedError as error:
                if path == stored[-1]:
                    raise InputError(
                        f"{error} There is no earlier one. To start afresh, remove {folder}"
                    ) from error
                log.info(f"{error} Going back to the one before.")
                continue
            for damaged in stored[:index]:  # or they would count among those kept
                atomic.rename(damaged, f"{paths.name(damaged)}.damaged")
            log.info(f"Resuming from step {state.steps:,}.")
            if new_files:
                others = f" and {len(new_files) - 1:,} more" if new_files[1:] else ""
                log.info(f"Not part of this run, which began earlier: {new_files[0]}{others}.")
            return state
        return None

    def inherit(self) -> State | None:
        """Restores the weights that `init_from` exported, and returns that run's state.

        Their optimizer state and the scaling of numbers come with them.
        """
        if self.init_from is None:
            return None
        path, earlier = start.earlier_run(self.init_from)
        restore(path, self.step)
        rates = earlier.job.data.negative_rate / self.job.data.negative_rate
        self.step.model.prior.assign_add(math.log(rates))
        log.info(f"Starting from the weights of {self.init_from}.")
        return earlier

    def new_state(
        self, job: Job, earlier: State | None = None, scan: SharedScan | None = None
    ) -> State:
        """Looks at the job's log. Without an `earlier` run, the model's scaling is fitted to it."""
        state, statistics = start.new_state(job, self.constants, earlier, scan)
        if earlier is None:
            self.adapt(statistics)
        return state

    def adapt(self, statistics: Statistics) -> None:
        self.step.model.adapt(statistics.numbers, statistics.click_rate)

    def restore_best_epoch(self, state: State) -> None:
        if state.best_epoch < len(state.epochs):
            assert self.checkpoints
            self.wait_for_save()
            if self.group.is_chief:
                restore(self.checkpoints.best(state), self.step)
            weights.copy_from_chief(self.step, self.group)

    def learn(self, read: Read) -> Pass:
        """Takes the steps that are left of the pass under way, or else those of a new one.

        The pass stays in the state, finished, until the caller has dealt with it.
        """
        state, group = self.state, self.group
        current = state.current_pass = state.current_pass or Pass.unstarted(group.size)
        if current.is_finished:  # the run was stopped while it measured the epoch
            return current
        own = Assignment.of(group.rank, group.size, len(current.shards))
        with self.reporter.epoch(state):
            for shard, position in current.starts(own.shards).items():
                batches = read(shard, position)
                if own.turns > 1:
                    batches = batches.shard(own.turns, own.turn)
                for result in self.stepper.steps(batches):
                    current.advance(shard, result.position)
                    self._after_step(result)
                current.finish(shard)
            for result in self.stepper.last_steps():
                self._after_step(result)
            self.step.average()
        check_weights(self.job, self.step, state.steps)
        # A layer of the user's may keep statistics of the rows that it saw.
        group.copy_from(0, [v.value for v in self.step.model.non_trainable_variables])
        return current

    def begin_save(self) -> None:
        """Starts a checkpoint of this moment. Training may go on while it is written."""
        state, checkpoints = self.state, self.checkpoints
        if checkpoints is None:
            return
        check_weights(self.job, self.step, state.steps)
        if state.current_pass:
            state.current_pass.merge(self.group.all_gather(Pass, state.current_pass))
        self.wait_for_save()
        state.layers = records_of(self.step.model)
        self.group.broadcast(None, lambda: checkpoints.begin_save(state, self.step))
        self._saving, self._saved_at = state.model_copy(deep=True), time.monotonic()

    def wait_for_save(self) -> None:
        saving, self._saving = self._saving, None
        if saving and self.checkpoints:
            self.checkpoints.wait()
            self.reporter.saved(saving)

    def save(self) -> None:
        self.begin_save()
        self.group.broadcast(None, self.wait_for_save)

    def save_and_exit(self) -> None:
        self.save()
        raise Preempted

    def begin_epoch(self) -> None:
        """Readies the tables for examples that they have met before."""
        for table in self.step.tables.values():
            table.begin_pass()
            if self.state.setup.decays_rare_rows:
                table.decay_rare_rows()

    def _after_step(self, result: StepResult) -> None:
        state = self.state
        if not math.isfinite(result.loss):
            raise diverged(self.job, state.steps + 1)
        state.count(result)
        if state.steps % AVERAGE_EVERY == 0:
            self.step.average()
        if self._follows and state.steps % CAP_EVERY == 0 and self.job.train.optimizer == "adagrad":
            for table in self.step.tables.values():
                table.cap_accumulators()
        self.reporter.step(state, result)
        if self.checkpoints and not self.checkpoints.is_writing:
            self.wait_for_save()  # to learn how it went
        if result.signals.stop:
            self.save_and_exit()
        if result.signals.full:
            self.save()
            self.group.broadcast(None, self._refuse_to_grow)
        if result.signals.save:
            self.begin_save()

    def _refuse_to_grow(self) -> None:
        raise self._memory.error(self.job, self.state.steps)

    def _signals(self) -> Signals:
        due = time.monotonic() - self._saved_at >= self.job.train.checkpoint_seconds
        return Signals(save=due, stop=self.preemption.requested, full=self._memory.is_full())


def _stepper_for(group: Group) -> type[Stepper]:
    if group.size == 1:
        return Stepper
    from light.train.group_stepper import GroupStepper  # it imports Horovod

    return GroupStepper
