"""Trains a job's model again without some rows, to learn how it does on rows that it never saw."""

from collections.abc import Iterator

import numpy as np

from light.logs.metrics import Metrics
from light.logs.scoring import Batch
from light.train.loop import Loop
from light.train.state import State
from light.train.trainer import Trainer

ROWS = 1_000_000
"""The most that it trains on, unless clicks are rare. A leak is learnt from far fewer."""
BUCKETS = 100_003
"""Keeps the tables small, since the first model is still in memory."""
HELD_BACK = (0.1, 0.5)
"""The least and the greatest share of its requests that the second model holds back."""
MORE_EPOCHS = 2
"""It gets so many more epochs than the first model, since its own have fewer rows."""


class SecondModel:
    """Saves nothing. It has none of the user's own layers, since the question is about the log.

    The log has `rarer` rows of its rarer class, of which it holds back `wanted` if it can.
    """

    def __init__(self, first: Loop, rarer: float, wanted: int) -> None:
        job, setup = first.job.model_copy(deep=True), first.state.setup
        job.data.valid, job.data.eval, job.data.user, job.data.negative_rate = None, None, None, 1.0
        for feature in job.features.values():
            feature.buckets = feature.buckets and min(feature.buckets, BUCKETS)
            feature.max_rows = BUCKETS if feature.is_keyed else None
        self._epochs = first.state.best_epoch + MORE_EPOCHS
        self._share = min(max(ROWS / setup.rows, wanted / HELD_BACK[0] / rarer), 1.0)
        held_back = self._share * float(np.clip(wanted / (rarer * self._share), *HELD_BACK))
        listing = first.files.model_copy(update={"valid": [], "seen": []})
        setup = setup.model_copy(update={"listing": listing, "held_back": held_back})

        trainer = Trainer(job, group=first.group, feed=first.trainer.feed)
        model, scaled = trainer.step.model, first.step.model
        model.prior.assign(scaled.prior)
        for group, scaler in model.encoder.scalers.items():
            scaler.set_weights(scaled.encoder.scalers[group].get_weights())
        state = State(job=job, constants=trainer.constants, setup=setup)
        self.loop = Loop(trainer.begin(lambda: state))

    def epochs(self) -> Iterator[tuple[float, Metrics]]:
        """Each one's training loss, and its metrics on the held-back rows."""
        for _ in range(self._epochs):
            with self.loop.trainer.preemption:
                learnt = self.loop.train_epoch(self._share)
                if not learnt.rows:  # a few large requests, all of them held back
                    return
                epoch = self.loop.finish_epoch(learnt)
            if epoch.valid is None:
                return
            yield epoch.loss, epoch.valid

    def held_back(self) -> Iterator[Batch]:
        loop = self.loop
        return loop.evaluator.batches(loop.files.train, True, loop.state.setup.held_back)
