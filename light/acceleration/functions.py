"""Makes the functions that a Keras model's `fit` and `evaluate` call for each batch."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import keras
import tensorflow as tf

from light.acceleration import updates
from light.acceleration.calling import BatchFunction
from light.acceleration.step import Logs, Step
from light.errors import InputError
from light.ops.forms import default_form, stock_forms

Function = Callable[[Iterator[Any]], Logs]


def is_own(model: keras.Model, method: str) -> bool:
    """Whether the user has replaced it."""
    return getattr(getattr(model, method), "__func__", None) is not getattr(keras.Model, method)


def is_eager(model: keras.Model) -> bool:
    return model.run_eagerly or tf.config.functions_run_eagerly()


class Functions:
    """For a model that trains alone. They are made anew after each `compile`."""

    def __init__(self, model: keras.Model, lazy: bool) -> None:
        self.model, self.lazy = model, lazy

    def check(self) -> None:
        model = self.model
        if not model.compiled or model.optimizer is None:
            raise InputError("Compile the model with an optimizer before light.accelerate.")
        if model._distribute_strategy or tf.distribute.has_strategy():
            raise InputError(
                "light.accelerate cannot train under a tf.distribute strategy. Leave that out, and "
                "start several workers with `python -m light.workers`."
            )
        if type(model).make_train_function is not keras.Model.make_train_function:
            raise InputError("light.accelerate cannot honour the model's own make_train_function.")
        updates.check(model, self.lazy)

    def methods(self) -> dict[str, Callable[..., Any]]:
        """Those of the model that are replaced."""
        names = ("make_train_function", "make_test_function")
        return {name: getattr(self, name) for name in names}

    def make_train_function(self, force: bool = False) -> None:
        if self.model.train_function is None or force:
            self.check()
            self.model.train_function = self._train_function()

    def make_test_function(self, force: bool = False) -> None:
        if self.model.test_function is None or force:
            self.model.test_function = self._test_function()

    def _train_function(self) -> Function:
        model = self.model
        if is_own(model, "train_step"):
            warnings.warn(
                f"{type(model).__name__} has its own train_step, which Light runs as it is. Only "
                "the updates that it makes with `self.optimizer` are accelerated.",
                stacklevel=1,
            )
        elif not (is_eager(model) or model.jit_compile):
            return self._repeated(BatchFunction(self._step().train))

        def train_step(batch: Any) -> Logs:
            with (
                stock_forms() if model.jit_compile else nullcontext(),
                updates.by_row(model, self.lazy, default_form()),
            ):
                return model.train_step(batch)

        return model._make_function(train_step)

    def _test_function(self) -> Function:
        model = self.model
        if is_own(model, "test_step") or is_eager(model) or model.jit_compile:
            return model._make_function(model.test_step)
        return self._repeated(BatchFunction(self._step().test))

    def _step(self) -> Step:
        return Step(self.model, self.lazy, default_form())

    def _repeated(self, step: Callable[[Iterator[Any]], Logs | None]) -> Function:
        def function(iterator: Iterator[Any]) -> Logs:
            last = None
            for _ in range(self.model.steps_per_execution):
                if (logs := step(iterator)) is None:
                    break
                last = logs
            if last is None:
                raise StopIteration
            return last

        return function
