"""What Light knows of each Keras optimizer: its state, and whether it leaves unused rows alone."""

from typing import Any

import keras
import tensorflow as tf
from keras import optimizers

from light.errors import InputError
from light.ops.update import Update

_ELEMENTWISE = ("SGD", "Adagrad", "Adam", "Adamax", "Nadam", "RMSprop", "Adadelta", "Ftrl", "Lion")


def parts(optimizer: Any) -> list[Any]:
    """The optimizers that do the updating, without those that only wrap them."""
    if isinstance(optimizer, optimizers.LossScaleOptimizer):
        return parts(optimizer.inner_optimizer)
    return list(getattr(optimizer, "optimizers", [optimizer]))


def rule(optimizer: Any) -> str | None:
    """The name of the stock optimizer whose update it has, if that treats each weight alone."""

    def has_rule_of(stock: type) -> bool:
        methods = ("update_step", "_backend_update_step", "_apply_weight_decay", "apply")
        return all(getattr(type(optimizer), name) is getattr(stock, name) for name in methods)

    return next((name for name in _ELEMENTWISE if has_rule_of(getattr(optimizers, name))), None)


def decays(optimizer: Any, variable: keras.Variable) -> bool:
    return bool(optimizer.weight_decay) and not optimizer._is_excluded_from_weight_decay(variable)


def moves_unused_rows(optimizer: Any, table: keras.Variable) -> str | None:
    """Why a step changes rows that its batch did not use, or None if it does not."""
    name = type(optimizer).__name__
    if rule(optimizer) not in ("SGD", "Adagrad"):
        return f"{name} changes every row or its state at every step"
    if getattr(optimizer, "momentum", 0):
        return f"{name}'s momentum moves every row at every step"
    return f"{name}'s weight_decay shrinks every row" if decays(optimizer, table) else None


def check(optimizer: Any, table: keras.Variable, lazy: bool) -> None:
    """Raises unless the table may be trained by row."""
    if not rule(optimizer):
        raise InputError(
            f'{type(optimizer).__name__} cannot train the table "{table.path}" by row. '
            f"Light can do that with {', '.join(_ELEMENTWISE)} and AdamW."
        )
    if not lazy and (reason := moves_unused_rows(optimizer, table)):
        raise InputError(
            f'{reason}, so training the table "{table.path}" by row would change the result. '
            "Use SGD or Adagrad without momentum and weight decay, or call "
            "light.accelerate(model, lazy=True): then a step changes only the rows of its batch."
        )


def kernel_state(optimizer: Any) -> list[list[keras.Variable]] | None:
    """Its lists of state in the order of Light's kernel, or None if that lacks its rule."""
    match rule(optimizer):
        case "SGD" if not optimizer.momentum:
            return []
        case "Adagrad":
            return [optimizer._accumulators]
        case "Adam" if not optimizer.amsgrad:
            return [optimizer._velocities, optimizer._momentums]
    return None


def kernel_update(optimizer: Any, learning_rate: Any, decayed: bool) -> Update:
    """The settings with which that kernel takes the optimizer's next step."""
    rate = tf.cast(learning_rate, tf.float32)
    update = Update(
        1.0, rate, 0.0, 0.0, 0.0, 0.0, rate * optimizer.weight_decay if decayed else 0.0
    )
    if rule(optimizer) == "Adagrad":
        return update._replace(floor=float(optimizer.epsilon))
    if rule(optimizer) == "Adam":
        step = tf.cast(optimizer.iterations + 1, tf.float32)
        beta1, beta2 = (tf.cast(beta, tf.float32) for beta in (optimizer.beta_1, optimizer.beta_2))
        rate *= tf.sqrt(1 - beta2**step) / (1 - beta1**step)
        return update._replace(rate=rate, epsilon=optimizer.epsilon, beta1=beta1, beta2=beta2)
    return update
