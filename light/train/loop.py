"""Has a trainer learn epoch by epoch, measures each, and keeps the best."""

import logging
from functools import cached_property, partial

import tensorflow as tf

from light.data.stores import File, list_files
from light.logs import batching, shards
from light.logs.metrics import Metrics
from light.logs.scoring import Evaluator, Scored
from light.train.preemption import Preempted
from light.train.state import Epoch
from light.train.trainer import Trainer

log = logging.getLogger(__name__)

TRAINING_ROWS_MEASURED = 100_000
"""Enough to fix an AUC to about its third digit."""


class Loop:
    """The epochs of a trainer that has begun. Every worker of its group runs one."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.group = trainer, trainer.group
        self.job, self.state, self.step = trainer.job, trainer.state, trainer.step
        self.files, wanted = self.state.setup.listing, self.job.data.eval
        self.eval_files = self.group.broadcast(
            list[File], lambda: list_files(wanted) if wanted else []
        )
        self.evaluator = Evaluator(
            self.job, trainer.scorer, self.group, lambda: trainer.preemption.requested
        )

    def run(self) -> None:
        """Trains what is left to train, and leaves the weights to export in the model."""
        try:
            with self.trainer.preemption:
                self._train()
        except Preempted:
            if self.group.is_chief:
                log.info(f"Stopped, and saved step {self.state.steps:,}. The same command resumes.")
            raise
        if self._anyone_preempted():  # during the last save
            raise Preempted
        self.step.swap()

    def train_epoch(self, share: float = 1.0) -> shards.Pass:
        """Begins or goes on with an epoch over this share of the requests, less those held back."""
        state = self.state
        if state.current_pass is None and state.epochs:
            self.trainer.begin_epoch()
        return self.trainer.learn(partial(self._batches, (state.setup.held_back, share)))

    def finish_epoch(self, learnt: shards.Pass) -> Epoch:
        """Measures the weights, and saves them."""
        with self.step.averaged():
            valid, evaluated = self._valid(), self._eval()
        if self._anyone_preempted():  # so some rows may not have been scored
            self.trainer.save_and_exit()
        epoch = Epoch(rows=learnt.rows, loss=learnt.loss, valid=valid, eval=evaluated)
        self.state.epochs.append(epoch)
        self._close_pass()
        self.trainer.reporter.finished_epoch(self.state)
        return epoch

    @property
    def sample_share(self) -> float:
        """Of the training requests, for a fair sample: those held back, if there are any."""
        setup = self.state.setup
        return setup.held_back or min(TRAINING_ROWS_MEASURED / setup.rows, 1.0)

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

    def _train(self) -> None:
        state = self.state
        if state.setup.held_back and not state.epochs_are_over:
            self.evaluator.keep(self.files.unseen, state.setup.held_back)
        while not state.epochs_are_over:
            self.finish_epoch(self.train_epoch())
        if not state.setup.learns_held_back:
            self.trainer.restore_best_epoch(state)
        elif not state.finished:
            self._learn_held_back()

    def _learn_held_back(self) -> None:
        """These rows have picked the best epoch. If it does not learn them now, no run will."""
        state = self.state
        if state.current_pass is None:
            self.trainer.restore_best_epoch(state)
        learnt = self.trainer.learn(partial(self._batches, (0.0, state.setup.held_back)))
        state.held_back_rows = learnt.rows
        self._close_pass()

    def _batches(self, subset: tuple[float, float], shard: int, start: bytes) -> tf.data.Dataset:
        """Of the requests whose hash is in the range `subset`."""
        job, state, group = self.job, self.state, self.group
        assert state.current_pass
        count, order = len(state.current_pass.shards), batching.shuffling(job, len(state.epochs))
        if mixing := state.setup.mixing:
            order |= mixing.options((subset[1] - subset[0]) / count)
        return batching.read(
            job,
            self.files.train,
            batching.training_specs(job),
            batch_size=shards.batch_size(state.setup.batch_size, group.rank, group.size, count),
            shard=(shard, count),
            subset=subset,
            positions=True,
            start=start,
            **order,
        )

    def _close_pass(self) -> None:
        """If the held-back rows come next, on an earlier epoch's weights, these are of no use."""
        state = self.state
        state.current_pass = None
        is_spent = state.epochs_are_over and state.best_epoch < len(state.epochs)
        if state.finished or not is_spent:
            self.trainer.begin_save()

    def _valid(self) -> Metrics | None:
        if self.files.valid:
            return self.evaluator.measure(self.files.valid, like_training=True)
        if held_back := self.state.setup.held_back:
            return self.evaluator.measure(self.files.unseen, like_training=True, share=held_back)
        return None

    def _eval(self) -> Metrics | None:
        files = self.eval_files
        return self.evaluator.measure(files, like_training=False) if files else None

    def _anyone_preempted(self) -> bool:
        return any(self.group.all_gather(bool, self.trainer.preemption.requested))
