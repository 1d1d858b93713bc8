"""Makes a user's own Keras model train its tables by row, on one worker or several."""

from typing import TypeVar

import keras

from light.acceleration.functions import Functions
from light.errors import InputError
from light.workers import join

Model = TypeVar("Model", bound=keras.Model)


def accelerate(model: Model, lazy: bool = False) -> Model:
    """Returns the compiled model, whose `fit` now touches only the rows that a batch uses.

    With SGD and Adagrad the result is stock Keras's. Other optimizers, momentum and weight decay
    change every row at every step; they need `lazy`, which leaves the unused rows as they are.
    Under a launcher, `fit` and `evaluate` keep the workers in step.
    """
    if keras.backend.backend() != "tensorflow":
        raise InputError(f"Light needs Keras's tensorflow backend, not {keras.backend.backend()}.")
    if not isinstance(model, keras.Model):
        raise InputError(f"light.accelerate takes a Keras 3 model, not {type(model).__name__}.")
    functions = Functions(model, lazy)
    if (group := join()).size > 1:
        from light.acceleration.workers import GroupFunctions

        functions = GroupFunctions(model, lazy, group)
    functions.check()
    # On the instance, so that the class and with it all that Keras saves stay what they are.
    vars(model).update(functions.methods())
    model.train_function = model.test_function = None
    return model
