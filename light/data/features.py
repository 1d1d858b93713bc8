"""What core must decode for each feature spec. Light's own specs need no TensorFlow."""

import sys

from light._native import core
from light.data.recipe import Part, Recipe, new_column
from light.data.specs import KEYS, Hashed, Label, Number
from light.errors import InputError

Layout, Value = core.Layout, core.Value


def recipe(name: str, spec: object, sequence: bool) -> Recipe:
    """With `sequence`, the feature is a SequenceExample's feature list."""
    if isinstance(spec, Hashed | Number):
        return Recipe([_own(name, spec, sequence)])
    if isinstance(spec, Label) and not sequence:
        return Recipe([Part(new_column(name, Value.LABEL, Layout.FIXED, non_click=spec.non_click))])
    if sys.modules.get("tensorflow"):  # or else nobody has a spec of `tf.io`
        from light.data.stock_features import stock_recipe

        if found := stock_recipe(name, spec, sequence):
            return found
    where = "sequence_features" if sequence else "features"
    raise InputError(f'"{name}" is given as {spec!r}, which is no spec for {where}.')


def _own(name: str, spec: Hashed | Number, sequence: bool) -> Part:
    value = Value.ID if isinstance(spec, Hashed) else Value.NUMBER
    name, length = spec.column or name, spec.length
    cell_shape = (length,) if length else ()
    fields: dict[str, object] = {"lenient": spec.lenient}
    if isinstance(spec, Hashed):
        fields["buckets"] = spec.buckets or KEYS
        fields |= {"weighted": spec.weighted, "verbatim": spec.verbatim}
        fields["padding"] = "" if spec.padding is None else str(spec.padding)
    if sequence:  # one value in each entry of the feature list
        column = new_column(name, value, Layout.PADDED, sequence=True, **fields)
        column.sequence_keep, column.sequence_padded = length or 0, bool(length and not spec.ragged)
        return Part(column, cell_shape)
    layout, width = (Layout.RAGGED, 1) if spec.ragged else (Layout.PADDED, length or 1)
    column = new_column(name, value, layout, width=width, keep=length or 0, **fields)
    if spec.ragged or length:
        column.or_sequence, column.separators = True, spec.separator or ""
    return Part(column, cell_shape)
