"""Adam for dense weights, and Adagrad or lazy Adam for the rows of tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import tensorflow as tf

from light.ops.forms import Form
from light.tables import RowOptimizer, Table
from light.tables.optimizer import BETAS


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
    """Holds the state of some dense weights, by name. Tables hold their own."""

    def __init__(
        self, dense: Mapping[str, tf.Variable], tables: Sequence[Table], rates: Rates
    ) -> None:
        self.dense, self.tables, self.rates = dense, tables, rates
        self.steps = tf.Variable(0, dtype=tf.int64, trainable=False, name="steps")
        self.variables = {"steps": self.steps} | {
            f"{moment}/{name}": tf.Variable(tf.zeros(weight.shape), trainable=False)
            for name, weight in dense.items()
            for moment in ("means", "squares")
        }
        self._for_rows = RowOptimizer(rates.optimizer, rates.table, rates.damping)
        for table in tables:
            table.use(self._for_rows)

    def apply(
        self,
        dense: Sequence[tf.Tensor],
        tables: Sequence[Any],
        scales: tuple[tf.Tensor, tf.Tensor],
        seed: tf.Tensor,
        form: Form,
    ) -> None:
        """Takes one step. The dense gradients and the tables' each have their scale."""
        steps = tf.cast(self.steps.assign_add(1), tf.float32)
        powers = [tf.pow(beta, steps) for beta in BETAS]
        settings = {"beta1_power": powers[0], "beta2_power": powers[1]}
        constants = {"lr": self.rates.dense, "beta1": BETAS[0], "beta2": BETAS[1], "epsilon": 1e-8}
        settings |= {name: tf.constant(value) for name, value in constants.items()}
        for (name, weight), gradient in zip(self.dense.items(), dense, strict=True):
            m, v = (self.variables[f"{moment}/{name}"].handle for moment in ("means", "squares"))
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=m, v=v, grad=gradient * scales[0], **settings
            )
        update = self._for_rows.update(scales[1], powers)
        for table, gradient in zip(self.tables, tables, strict=True):
            if gradient is not None:
                table.push(gradient, update, seed, form)
