"""How a feature is made from the columns that core decodes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from light._native import core


def new_column(name: str, value: core.Value, layout: core.Layout, **fields: object) -> core.Column:
    column = core.Column()
    column.name, column.value, column.layout = name, value, layout
    for field, setting in fields.items():
        setattr(column, field, setting)
    return column


class Part(NamedTuple):
    """One column as core gives it: flat values with their splits, or else a dense array."""

    column: core.Column
    cell_shape: tuple[int, ...] = ()

    @property
    def ragged_rank(self) -> int:
        column = self.column
        has_row_splits = column.sequence and not column.sequence_padded
        return (column.layout == core.Layout.RAGGED) + has_row_splits


class Recipe(NamedTuple):
    parts: list[Part]
    finish: Callable[..., Any] | None = None
    """What TensorFlow does to the parts. It takes a tensor for each."""
    is_list: bool = False
    """Whether `finish` only gives one ragged part another form, so that NumPy can do without."""
