"""Takes over the last part of a Keras optimizer's step, where it would touch whole tables.

All before that stays the optimizer's own: schedules, clipping, accumulation and the count of steps.
Its state stays in its own variables, so that it is saved and loaded as ever.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import keras
import tensorflow as tf

from light.acceleration import rules
from light.acceleration.rows import update_rows
from light.errors import InputError
from light.models import Embedding
from light.ops.forms import STOCK, Form
from light.ops.gather import apply_gradients
from light.tables.keyed_variable import KeyedVariable, training_by_row

_NOT_FOR_KEYED = (
    *("momentum", "amsgrad", "use_ema"),
    *("gradient_accumulation_steps", "loss_scale_factor"),
)


def tables_of(model: keras.Model, among: Sequence[keras.Variable]) -> list[keras.Variable]:
    """The variables of its embedding layers, as far as those are built."""
    kinds = (keras.layers.Embedding, Embedding)
    layers = [layer for layer in model._flatten_layers() if isinstance(layer, kinds)]
    own = {id(vars(x).get("_embeddings", vars(x).get("embeddings"))) for x in layers}
    return [variable for variable in among if id(variable) in own]


def check(model: keras.Model, lazy: bool) -> None:
    """Raises now what the first step would, as far as that can be known."""
    for table in tables_of(model, model.trainable_weights):
        optimizer = model.optimizer
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            if isinstance(table, KeyedVariable):
                raise InputError(f'LossScaleOptimizer cannot train the keyed table "{table.path}".')
            optimizer = optimizer.inner_optimizer
        if choose := vars(optimizer).get("_optimizer_map"):
            optimizer = choose(table)
        if isinstance(table, KeyedVariable):
            _check_keyed(optimizer, table)
        elif table.regularizer is None and not optimizer.gradient_accumulation_steps:
            rules.check(optimizer, table, lazy)


@contextmanager
def by_row(model: keras.Model, lazy: bool, form: Form) -> Iterator[None]:
    """Inside, the model's optimizer changes only the rows that have a gradient."""
    with training_by_row(), ExitStack() as stack:
        for optimizer in rules.parts(model.optimizer):
            stack.enter_context(_Updater(model, optimizer, lazy, form).in_charge())
        if check_finite := getattr(model.optimizer, "check_finite", None):

            def of_values(gradients: Sequence[Any]) -> Any:
                return check_finite(list(map(_values, gradients)))

            stack.enter_context(_overriding(model.optimizer, check_finite=of_values))
        yield


class _Updater:
    def __init__(self, model: keras.Model, optimizer: Any, lazy: bool, form: Form) -> None:
        self._model, self._optimizer, self._lazy, self._form = model, optimizer, lazy, form
        self._stock = type(optimizer)

    @contextmanager
    def in_charge(self) -> Iterator[None]:
        with _overriding(
            self._optimizer,
            _clip_gradients=self._clip,
            _apply_weight_decay=lambda variables: None,  # `_step` does that
            _backend_update_step=self._step,
        ):
            yield

    def _clip(self, gradients: Sequence[Any]) -> list[Any]:
        """Keras scales a dense copy to clip by the global norm, which also merges repeated ids."""
        if not self._optimizer.global_clipnorm:
            return self._stock._clip_gradients(self._optimizer, gradients)
        clipped = self._stock._clip_gradients(self._optimizer, list(map(_values, gradients)))
        return [
            self._merged(tf.IndexedSlices(values, each.indices, each.dense_shape))
            if isinstance(each, tf.IndexedSlices)
            else values
            for each, values in zip(gradients, clipped, strict=True)
        ]

    def _merged(self, gradient: tf.IndexedSlices) -> tf.IndexedSlices:
        values, rows = gradient.values, gradient.indices
        if rows.shape.rank == 1:  # a keyed table merges its own
            rows, places = tf.unique(rows)
            values = tf.math.unsorted_segment_sum(values, places, tf.size(rows))
        return tf.IndexedSlices(values, rows, gradient.dense_shape)

    def _step(self, gradients: Sequence[Any], variables: Sequence[Any], rate: Any) -> None:
        optimizer, key = self._optimizer, self._optimizer._var_key
        tables = set(map(key, tables_of(self._model, variables)))
        state = rules.kernel_state(optimizer)
        fused: dict[bool, list[tuple[Any, Any]]] = defaultdict(list)  # by whether they decay
        in_rows, others = {}, []
        for gradient, variable in zip(gradients, variables, strict=True):
            if isinstance(variable, KeyedVariable):
                self._push(gradient, variable, rate)
                continue
            sparse = isinstance(gradient, tf.IndexedSlices)
            only_rows = sparse and self._takes_rows(variable, key(variable) in tables)
            if key(variable) in tables and not sparse:
                self._tell_why_whole(variable)
            if state is not None and self._form_for(variable).fused and only_rows == sparse:
                fused[rules.decays(optimizer, variable)].append((gradient, variable))
                continue
            others.append((gradient, variable))
            if only_rows and (state != [] or rules.decays(optimizer, variable)):
                in_rows[key(variable)] = variable

        for decayed, pairs in fused.items():
            index = optimizer._get_variable_index
            arrays = [[v, *(each[index(v)] for each in state or ())] for _, v in pairs]
            update = rules.kernel_update(optimizer, rate, decayed)
            apply_gradients(arrays, [gradient for gradient, _ in pairs], update)

        def update_step(gradient: Any, variable: tf.Variable, rate: Any) -> None:
            if (table := in_rows.get(key(variable))) is None:
                self._stock.update_step(optimizer, gradient, variable, rate)
            else:
                update_rows(optimizer, gradient, table, rate, self._form_for(table))

        if others:
            self._stock._apply_weight_decay(
                optimizer, [v for _, v in others if key(v) not in in_rows]
            )
            with _overriding(optimizer, update_step=update_step):
                self._stock._backend_update_step(
                    optimizer, *map(list, zip(*others, strict=True)), rate
                )

    def _takes_rows(self, variable: keras.Variable, is_table: bool) -> bool:
        """Another variable that is gathered from goes by row only if that changes nothing."""
        if is_table:
            rules.check(self._optimizer, variable, self._lazy)
            return True
        is_matrix = isinstance(variable, keras.Variable) and variable.ndim == 2
        return is_matrix and not rules.moves_unused_rows(self._optimizer, variable)

    def _form_for(self, variable: keras.Variable) -> Form:
        return self._form if variable.dtype == "float32" else STOCK

    def _push(self, gradient: tf.IndexedSlices, table: KeyedVariable, rate: Any) -> None:
        optimizer = self._optimizer
        _check_keyed(optimizer, table)
        with tf.init_scope():
            table.use(1 + len(rules.kernel_state(optimizer) or ()), not int(optimizer.iterations))
        update = rules.kernel_update(optimizer, rate, rules.decays(optimizer, table))
        first_squares = getattr(optimizer, "initial_accumulator_value", 0.0)
        table.push(gradient, update._replace(floor=update.floor + first_squares))

    def _tell_why_whole(self, table: keras.Variable) -> None:
        if self._optimizer.gradient_accumulation_steps:
            cause = "the optimizer has gradient_accumulation_steps"
        else:
            cause = "it is also used outside its lookups, as by a regularizer or tied weights"
        warnings.warn(
            f'Every step updates all rows of "{table.path}", as in stock Keras, since {cause}.',
            stacklevel=1,
        )


def _check_keyed(optimizer: Any, table: KeyedVariable) -> None:
    given = [f" with {name}" for name in _NOT_FOR_KEYED if getattr(optimizer, name, None)]
    if given or rules.rule(optimizer) not in ("SGD", "Adagrad", "Adam"):
        raise InputError(
            f"{type(optimizer).__name__}{''.join(given[:1])} cannot train the keyed table "
            f'"{table.path}". Use plain SGD, Adagrad, Adam or AdamW.'
        )


def _values(gradient: Any) -> Any:
    return gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient


@contextmanager
def _overriding(target: Any, **methods: Callable[..., Any]) -> Iterator[None]:
    vars(target).update(methods)
    try:
        yield
    finally:
        for name in methods:
            del vars(target)[name]
