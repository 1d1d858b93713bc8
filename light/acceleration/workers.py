"""Keeps the `fit` and `evaluate` of several workers in step.

Keras runs each worker's loop by the length of that worker's own data. So a worker that is done goes
on taking part in the others' steps, with no rows, until none has any.
"""

import fcntl
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import callbacks as stock
from keras.src.utils.python_utils import pythonify_logs

from light.acceleration.calling import BatchFunction
from light.acceleration.exchange import Exchange, Packed
from light.acceleration.functions import Function, Functions, is_eager, is_own
from light.acceleration.step import Logs, Step
from light.acceleration.updates import tables_of
from light.errors import InputError
from light.tables.keyed_variable import KeyedVariable
from light.workers import Group

_CHIEF_ONLY = (
    stock.ModelCheckpoint,
    stock.BackupAndRestore,
    stock.CSVLogger,
    stock.TensorBoard,
    stock.RemoteMonitor,
    stock.ProgbarLogger,
)


class GroupFunctions(Functions):
    def __init__(self, model: keras.Model, lazy: bool, group: Group) -> None:
        super().__init__(model, lazy)
        self.group = group
        self.in_step = False
        """Whether the workers are known to have the same weights."""
        self._epochs: _Epochs | None = None  # while `fit` runs, but not the `evaluate` in it

    def check(self) -> None:
        super().check()
        own = [name for name in ("train_step", "test_step") if is_own(self.model, name)]
        if own or is_eager(self.model):
            setting = f"the model's own {own[0]}" if own else "run_eagerly"
            raise InputError(f"Light cannot keep several workers in step with {setting}.")

    def methods(self) -> dict[str, Callable[..., Any]]:
        savers = {name: partial(self._save, name) for name in ("save", "save_weights", "export")}
        loops = {name: partial(self._run, name) for name in ("fit", "evaluate")}
        return super().methods() | savers | loops | {"_get_metrics_result_or_logs": self._results}

    def copy_first_weights(self, with_optimizer: bool) -> None:
        """Once a step has been traced, so that all variables exist."""
        if self.in_step:
            return
        model, self.in_step = self.model, True
        if with_optimizer and not model.optimizer.built:
            model.optimizer.build(model.trainable_weights)
        self.copy([*model.weights, *(model.optimizer.variables if with_optimizer else ())])
        for table in model.weights:
            if isinstance(table, KeyedVariable):
                self.group.stream_from_chief(table.snapshot, table.load)

    def copy(self, variables: list[keras.Variable], source: int = 0) -> None:
        self.group.copy_from(source, [each.value for each in variables if all(each.shape)])

    def _train_function(self) -> Function:
        self.step = _GroupStep(self._step(), partial(self.copy_first_weights, True))
        return self._repeated(self.step)

    def _test_function(self) -> Function:
        prepare = partial(self.copy_first_weights, False)
        return self._repeated(BatchFunction(self._step().test, prepare))

    def _run(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """`fit` or `evaluate`."""
        model, outer = self.model, self._epochs
        given = inspect.signature(getattr(keras.Model, name)).bind(model, *args, **kwargs).arguments
        given = {key: value for key, value in given.items() if key != "self"}
        given |= given.pop("kwargs", {})
        callbacks, self._epochs = given.get("callbacks"), None
        if not (name == "evaluate" and isinstance(callbacks, stock.CallbackList)):
            given["callbacks"] = self._own_share(callbacks)
        if name == "fit":
            self._epochs = _Epochs(self, given["callbacks"])
            given["callbacks"] = [*given["callbacks"], self._epochs]
        if not self.group.is_chief:
            given["verbose"] = 0
        self.in_step = self.in_step and outer is not None
        try:
            with self.group.together():
                return getattr(type(model), name)(model, **given)
        finally:
            self._epochs, self.in_step = outer, outer is not None and self.in_step

    def _own_share(self, callbacks: Any) -> list[stock.Callback]:
        listed = keras.tree.flatten(getattr(callbacks, "callbacks", callbacks) or [])
        return [each for each in listed if self.group.is_chief or not isinstance(each, _CHIEF_ONLY)]

    def _results(self, logs: Logs) -> Logs:
        """Keras asks for these after its loop over the batches, in `fit` and in `evaluate`."""
        if self._epochs:
            self._epochs.finish()
        for variable in self.model.metrics_variables:
            if variable.aggregation == "sum":
                variable.assign(self.group.concatenate(variable.numpy()[None]).sum(axis=0))
        results = self.model.get_metrics_result()
        return {name: results.get(name, value) for name, value in logs.items()} or results

    def _save(self, name: str, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        """Workers that save to one folder take turns, and write the same."""
        target = Path(filepath).absolute()
        folder = os.open(next(each for each in target.parents if each.exists()), os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            return getattr(type(self.model), name)(self.model, filepath, *args, **kwargs)
        finally:
            os.close(folder)


class _GroupStep:
    """Takes a step together with the others, whether this worker has a batch for it or not."""

    def __init__(self, step: Step, prepare: Callable[[], None]) -> None:
        self._step, self._own = step, BatchFunction(self._gradients, prepare)
        self._together = tf.function(self._join_and_apply, autograph=False, reduce_retracing=True)
        self._graph: Any = None
        self.start()

    def start(self, in_epoch: bool = False) -> None:
        self._in_epoch, self.is_over, self._logs = in_epoch, False, None
        self.batches = 0

    def __call__(self, iterator: Iterator[Any] | None) -> Logs | None:
        """None once no worker has rows left."""
        if self.is_over:
            return None
        model = self._step.model
        stops = self._in_epoch and model.stop_training
        own = None if iterator is None or stops else self._own(iterator)
        self._logs, packed = own or (self._logs, self._nothing)
        self.batches += own is not None
        tensors = [*packed, tf.constant(float(stops))]
        if self._graph is None:
            specs = [tf.TensorSpec([None, *t.shape[1:]][: t.ndim], t.dtype) for t in tensors]
            self._graph = self._together.get_concrete_function(*specs)
        rows, stopping = self._graph._call_flat(tensors, self._graph.captured_inputs).numpy()
        if stopping:
            model.stop_training = True
        if not rows:
            self.is_over = self._in_epoch
            return None
        self._logs = self._logs or model.get_metrics_result()
        return self._logs

    def _gradients(self, batch: Any) -> tuple[Logs, Packed]:
        done = self._step.forward(batch, training=True)
        gradients = self._step.gradients(done)
        self._exchange = Exchange(gradients, self._step)
        with tf.init_scope():
            self._nothing = self._exchange.nothing()
        return self._step.metrics(done), self._exchange.pack(gradients, done.rows)

    def _join_and_apply(self, *tensors: tf.Tensor) -> tf.Tensor:
        gradients, rows, stopping = self._exchange.join(Packed(*tensors[:-1]), tensors[-1])
        tf.cond(rows > 0, lambda: self._step.apply(gradients()), lambda: None)
        return tf.stack([rows, stopping])


class _Epochs(stock.Callback):
    """The last callback of a `fit`. It makes the workers agree on what the others did."""

    def __init__(self, functions: GroupFunctions, others: list[stock.Callback]) -> None:
        super().__init__()
        self._functions, self._group, self._others = functions, functions.group, others

    def on_train_begin(self, logs: Any = None) -> None:
        """The chief may have restored a backup."""
        model, self._functions.in_step = self.model, False
        model._initial_epoch = self._group.broadcast(int | None, lambda: model._initial_epoch)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._functions.step.start(in_epoch=True)
        self._next = 0
        if self._functions.in_step:  # a learning rate may have been set from a worker's own logs
            self._functions.copy([each for each in self.model.optimizer.variables if not each.ndim])

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._next = batch + 1

    def finish(self) -> None:
        """Goes on until all workers are done, with the callbacks, which may set a learning rate."""
        model, step = self.model, self._functions.step
        for first in count(self._next, model.steps_per_execution):
            if step.is_over:
                break
            heard = [] if model.stop_training else self._others
            for callback in heard:
                callback.on_train_batch_begin(first, {})
            with suppress(StopIteration):
                logs = pythonify_logs(model.train_function(None))
                for callback in heard:
                    callback.on_train_batch_end(first + model.steps_per_execution - 1, logs)
        # Statistics such as BatchNormalization's come from the worker that has seen the most.
        tables = {id(each) for each in tables_of(model, model.non_trainable_weights)}
        most = int(np.argmax(self._group.all_gather(int, step.batches)))
        self._functions.copy([v for v in model.non_trainable_weights if id(v) not in tables], most)
        step.start()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.model.stop_training = any(self._group.all_gather(bool, bool(self.model.stop_training)))
