"""How the rows of a table learn."""

from dataclasses import dataclass
from typing import Literal

import tensorflow as tf

from light.ops.update import Update

BETAS = (0.9, 0.999)
FAMILIAR = 100.0
"""The squared gradient, summed and in units of one example's, at which a decay halves a row."""


@dataclass(frozen=True)
class RowOptimizer:
    """Adagrad or lazy Adam: a step changes only the rows that its batch used."""

    kind: Literal["adagrad", "adam"]
    rate: float
    epsilon: float

    @property
    def state_names(self) -> tuple[str, ...]:
        """Of what it keeps beside each weight."""
        return ("squares", "means") if self.kind == "adam" else ("squares",)

    @property
    def familiar(self) -> float:
        """Adam's second moment is about a thousandth of the sum that Adagrad keeps."""
        return FAMILIAR / 1000 if self.kind == "adam" else FAMILIAR

    def update(self, scale: tf.Tensor, beta_powers: list[tf.Tensor]) -> Update:
        """The settings of one step."""
        rate = tf.constant(self.rate)
        if self.kind == "adagrad":
            return Update(scale, rate, self.epsilon, 0.0, 0.0)
        corrected = rate * tf.sqrt(1 - beta_powers[1]) / (1 - beta_powers[0])
        return Update(scale, corrected, self.epsilon, *BETAS)
