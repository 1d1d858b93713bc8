"""Trains one job after another on the same log, which it looks at once."""

from collections.abc import Iterator

from light.errors import InputError
from light.job import Job
from light.logs.scoring import Samples
from light.logs.shared_scan import SharedScan
from light.train import start
from light.train.layers import Layers, make_layers
from light.train.loop import Loop
from light.train.report import Reporter
from light.train.state import State
from light.train.trainer import Trainer


class Trials:
    """`job` is the given one with every key settled, and without its `eval` files."""

    def __init__(self, job: Job, layers: Layers | None, scan: SharedScan | None) -> None:
        job, self._layers = job.model_copy(deep=True), layers
        job.data.eval = None
        if not job.data.valid:  # or no rows would be held back
            job.train.epochs = None
        job, constants = start.settle(job, None, None, False, "network" in make_layers(layers))
        self._first, self._statistics = start.new_state(job, constants, None, scan)
        self.job, self.setup = self._first.job, self._first.setup
        self.job.train.batch_size = self.setup.batch_size
        self._samples: Samples = {}
        if not (job.data.valid or self.setup.held_back):
            raise InputError("The log has too few requests to hold some back. Add --valid FILES.")

    def epochs(self, job: Job, reporter: Reporter) -> Iterator[State]:
        """The state after each epoch, as a run of the job would have it. Nothing is saved."""
        state = self._first.model_copy(deep=True)
        state.job, state.setup.batch_size = job, job.train.batch_size or self.setup.batch_size
        with Trainer(job, layers=self._layers) as trainer:
            trainer.adapt(self._statistics)
            trainer.begin(lambda: state).reporter = reporter
            loop = Loop(trainer)
            loop.evaluator.samples = self._samples
            while not loop.state.epochs_are_over:
                if loop.finish_epoch(loop.train_epoch()).valid is None:
                    raise InputError("No validation row has any weight, so no trial can be judged.")
                yield loop.state
