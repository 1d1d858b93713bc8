"""Trains epoch by epoch until the run is finished."""

import math
import time
from collections.abc import Iterator
from functools import cached_property

import tensorflow as tf

from light.data.stores import File, list_files
from light.logs import batching, shards
from light.logs.metrics import Metrics
from light.logs.scoring import Evaluator, Scored
from light.train.checkpoints import Checkpoints, restore
from light.train.display import say
from light.train.divergence import check_weights, diverged
from light.train.feed import Feed
from light.train.learner import AVERAGE_EVERY, Learner
from light.train.preemption import Preempted, Preemption
from light.train.report import Reporter
from light.train.state import Epoch, State
from light.train.step_result import Signals, StepResult
from light.train.stepper import Stepper
from light.workers import Group

TRAINING_ROWS_MEASURED = 100_000


class Loop:
    """Takes `state` forward, and keeps it in step with the variables.

    Every worker of the `group` runs one, from the same state and variables.
    """

    def __init__(
        self,
        state: State,
        step: Learner,
        checkpoints: Checkpoints,
        reporter: Reporter,
        group: Group | None = None,
        feed: Feed | None = None,
    ) -> None:
        self.state, self.step, self.checkpoints, self.reporter = state, step, checkpoints, reporter
        self.job, self.group = state.job, group or Group()
        assert state.plan.listing is not None
        self.files, wanted = state.plan.listing, self.job.data.eval
        self.eval_files = self.group.broadcast(
            list[File], lambda: list_files(wanted) if wanted else []
        )
        self.preemption = Preemption()
        self.evaluator = Evaluator(
            self.job, step.model, self.group, lambda: self.preemption.requested
        )
        self.stepper = stepper_for(self.group)(self.job, step, self._signals, feed)
        self._saved_at = time.monotonic()

    def run(self) -> None:
        """Trains what is left to train, and leaves the weights to export in the model."""
        state = self.state
        with self.preemption:
            if state.plan.held_back and not state.epochs_are_over:
                self.evaluator.keep(self.files.unseen, state.plan.held_back)
            while not state.epochs_are_over:
                self._train_epoch()
                self._finish_epoch()
            if not state.plan.learns_held_back:
                self._go_back_to_best_epoch()
            elif not state.finished:
                self._learn_held_back()
        if self._anyone_preempted():  # during the last save
            raise Preempted
        self.step.swap()

    @property
    def sample_share(self) -> float:
        """Of the training requests, for a fair sample: those held back, if there are any."""
        plan = self.state.plan
        return plan.held_back or min(TRAINING_ROWS_MEASURED / plan.rows, 1.0)

    @cached_property
    def sample(self) -> Scored:
        """The scores of that sample, once the run is over."""
        batches = self.evaluator.batches(self.files.train, True, self.sample_share)
        return self.evaluator.score(batches)

    def final_metrics(self, eval_is_current: bool = True) -> tuple[str, Metrics]:
        """Metrics of the best epoch, on the most independent rows there are, and their name."""
        state, best = self.state, self.state.epochs[self.state.best_epoch - 1]
        if metrics := best.eval if eval_is_current and not state.held_back_rows else self._eval():
            return "eval", metrics
        if best.valid:
            return "valid" if self.files.valid else "held-back", best.valid
        metrics = self.evaluator.metrics(self.sample, like_training=True)
        if metrics is None:  # a few large requests, of which the sample has none
            metrics = self.evaluator.measure(self.files.train, like_training=True)
        assert metrics is not None
        return "train", metrics

    def _train_epoch(self, share: float = 1.0) -> None:
        state = self.state
        if not state.positions and state.epochs and state.plan.forgets:
            self.step.forget()
        self._train_on((state.plan.held_back, share))

    def _go_back_to_best_epoch(self) -> None:
        if self.state.best_epoch < len(self.state.epochs):
            if self.group.is_chief:
                restore(self.checkpoints.best(self.state), self.step.variables)
            self.group.copy_from_chief(self.step.variables)

    def _learn_held_back(self) -> None:
        """They have told when to stop, and no later run would ever come back for them."""
        state = self.state
        if not state.positions:
            self._go_back_to_best_epoch()
        self._train_on((0.0, state.plan.held_back))
        state.held_back_rows = state.epoch_rows
        self._close_pass()

    def _train_on(self, subset: tuple[float, float]) -> None:
        """Begins or goes on with a pass over the requests whose hash is in that range."""
        state = self.state
        if not state.positions:
            state.positions = [b""] * self.group.size
        elif all(position is None for position in state.positions):
            return  # it was stopped while it measured the epoch
        with self.reporter.epoch(state):
            for result in self._steps(subset):
                account_for(result, state, self.step)
                self.reporter.step(state, result.loss)
                if result.signals.stop:
                    self._save_and_exit()
                if result.signals.save:
                    self._save()
        self.step.average()
        check_weights(self.job, self.step, state.steps)
        # A layer of the user's may keep statistics of the rows that it saw.
        self.group.copy_from_chief([v.value for v in self.step.model.non_trainable_variables])

    def _steps(self, subset: tuple[float, float]) -> Iterator[StepResult]:
        """What is left of the pass under way. Keeps this worker's positions current."""
        state = self.state
        assignment = shards.Assignment.of(self.group.rank, self.group.size, len(state.positions))
        for shard in assignment.shards:
            if (start := state.positions[shard]) is None:
                continue
            batches = self._batches(subset, shard, start)
            if assignment.turns > 1:
                batches = batches.shard(assignment.turns, assignment.turn)
            for result in self.stepper.steps(batches):
                state.positions[shard] = result.position
                yield result
            state.positions[shard] = None
        yield from self.stepper.last_steps()

    def _batches(self, subset: tuple[float, float], shard: int, start: bytes) -> tf.data.Dataset:
        job, state, group, count = self.job, self.state, self.group, len(self.state.positions)
        order = batching.shuffling(job, len(state.epochs))
        if mixing := state.plan.mixing:
            order |= mixing.options((subset[1] - subset[0]) / count)
        return batching.read(
            job,
            self.files.train,
            batching.training_specs(job),
            batch_size=shards.batch_size(state.plan.batch_size, group.rank, group.size, count),
            shard=(shard, count),
            subset=subset,
            positions=True,
            start=start,
            **order,
        )

    def _signals(self) -> Signals:
        due = time.monotonic() - self._saved_at >= self.job.train.checkpoint_seconds
        return Signals(save=due, stop=self.preemption.requested)

    def _finish_epoch(self) -> None:
        state = self.state
        with self.step.averaged():
            valid, evaluated = self._valid(), self._eval()
        if self._anyone_preempted():  # so some rows may not have been scored
            self._save_and_exit()
        loss = state.epoch_loss / state.epoch_rows
        state.epochs.append(Epoch(rows=state.epoch_rows, loss=loss, valid=valid, eval=evaluated))
        self._close_pass()
        self.reporter.finished_epoch(state)

    def _close_pass(self) -> None:
        self.state.positions, self.state.epoch_rows, self.state.epoch_loss = [], 0, 0.0
        self._save()

    def _valid(self) -> Metrics | None:
        if self.files.valid:
            return self.evaluator.measure(self.files.valid, like_training=True)
        if held_back := self.state.plan.held_back:
            return self.evaluator.measure(self.files.unseen, like_training=True, share=held_back)
        return None

    def _eval(self) -> Metrics | None:
        files = self.eval_files
        return self.evaluator.measure(files, like_training=False) if files else None

    def _anyone_preempted(self) -> bool:
        return any(self.group.all_gather(bool, self.preemption.requested))

    def _save_and_exit(self) -> None:
        self._save()
        if self.group.is_chief:
            say(f"Stopped, and saved step {self.state.steps:,}. The same command resumes.")
        raise Preempted

    def _save(self) -> None:
        state = self.state
        check_weights(self.job, self.step, state.steps)
        state.positions = shards.merged(self.group.all_gather(shards.Positions, state.positions))
        self.group.broadcast(None, lambda: self.checkpoints.save(state, self.step.variables))
        self._saved_at = time.monotonic()


def account_for(result: StepResult, state: State, step: Learner) -> None:
    """What follows every step."""
    if not math.isfinite(result.loss):
        raise diverged(state.job, state.steps + 1)
    state.count(result)
    if state.steps % AVERAGE_EVERY == 0:
        step.average()


def stepper_for(group: Group) -> type[Stepper]:
    if group.size == 1:
        return Stepper
    from light.train.group_stepper import GroupStepper

    return GroupStepper
