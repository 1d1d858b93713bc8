"""Adam for dense weights, and Adagrad or lazy Adam for the rows of tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import tensorflow as tf

from light.ops import update

_BETAS = (0.9, 0.999)


@dataclass(frozen=True)
class Rates:
    """How fast a model learns."""

    optimizer: Literal["adagrad", "adam"] = "adagrad"
    """For tables. Dense weights always use Adam."""
    dense: float = 0.002
    table: float = 0.05
    damping: float = 0.1
    """The table optimizer's epsilon, in units of one example's gradient. An id moves at full speed
    only once its gradients add up to more than this, which keeps rare ids near zero."""


class Optimizer:
    """Holds the state for some dense weights and some tables."""

    def __init__(
        self, dense: Sequence[tf.Variable], tables: Sequence[tf.Variable], rates: Rates
    ) -> None:
        self.dense, self.tables, self.rates = dense, tables, rates
        self.steps = tf.Variable(0, dtype=tf.int64, trainable=False, name="steps")
        self._dense_state = [_zeros_like(weight, 2) for weight in dense]
        copies = 1 if rates.optimizer == "adagrad" else 2
        self.table_state = [_zeros_like(table, copies) for table in tables]

    @property
    def variables(self) -> list[tf.Variable]:
        return [self.steps, *(v for state in self._dense_state + self.table_state for v in state)]

    def apply(
        self,
        dense: Sequence[tf.Tensor],
        tables: Sequence[update.TableGradient],
        dense_scale: tf.Tensor,
        table_scale: tf.Tensor,
    ) -> None:
        """Takes one step along the gradients, each times its scale."""
        steps = tf.cast(self.steps.assign_add(1), tf.float32)
        powers = [tf.pow(beta, steps) for beta in _BETAS]
        settings = {"beta1_power": powers[0], "beta2_power": powers[1]}
        constants = {
            "lr": self.rates.dense,
            "beta1": _BETAS[0],
            "beta2": _BETAS[1],
            "epsilon": 1e-8,
        }
        settings |= {name: tf.constant(value) for name, value in constants.items()}
        for weight, (m, v), gradient in zip(self.dense, self._dense_state, dense, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=m.handle, v=v.handle, grad=gradient * dense_scale, **settings
            )

        rate, damping = tf.constant(self.rates.table), self.rates.damping
        for table, state, rows in zip(self.tables, self.table_state, tables, strict=True):
            if not rows.parts:  # a log of numbers alone looks nothing up
                continue
            if self.rates.optimizer == "adagrad":
                update.adagrad(table, state[0], rows, scale=table_scale, rate=rate, epsilon=damping)
            else:
                update.lazy_adam(
                    table,
                    state[0],
                    state[1],
                    rows,
                    scale=table_scale,
                    rate=rate * tf.sqrt(1 - powers[1]) / (1 - powers[0]),
                    epsilon=damping,
                    betas=_BETAS,
                )


def _zeros_like(weight: tf.Variable, copies: int) -> list[tf.Variable]:
    return [tf.Variable(tf.zeros(weight.shape), trainable=False) for _ in range(copies)]
