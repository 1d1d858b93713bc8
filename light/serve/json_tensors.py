"""Tensors as REST carries them: by column in "inputs", or by row in "instances"."""

import base64
from itertools import chain
from typing import Any

import numpy as np

from light.serve.layout import Layout
from light.serve.refusals import invalid
from light.serve.signature import Signature
from light.serve.tensors import FLOAT, INT64, NUMPY, STRING, Spec, Tensors

_KINDS: dict[int, tuple[set[type], str]] = {
    INT64: ({int}, "integers of 64 bits; a missing id is -9223372036854775808"),
    FLOAT: ({int, float}, "numbers; a missing one is NaN"),
    STRING: ({str, dict}, 'strings, or bytes as {"b64": "..."}'),
}


def from_json(name: str, value: Any, spec: Spec) -> np.ndarray:
    values, shape = [value], []
    while values and type(values[0]) is list:
        if any(type(inner) is not list or len(inner) != len(values[0]) for inner in values):
            raise invalid(f'"{name}" holds lists of different lengths.')
        shape.append(len(values[0]))
        values = list(chain.from_iterable(values))
    spec.check_shape(name, tuple(shape))
    types, described = _KINDS[spec.dtype]
    try:
        if not types.issuperset(map(type, values)):
            raise TypeError
        if spec.dtype == STRING:
            values = [v.encode() if type(v) is str else _bytes(**v) for v in values]
        with np.errstate(over="ignore"):
            return np.fromiter(values, NUMPY[spec.dtype], len(values)).reshape(shape)
    except (TypeError, ValueError, OverflowError):
        raise invalid(f'"{name}" must hold {described}.') from None


def to_json(outputs: Tensors) -> Any:
    """A lone output goes without its name."""
    named = {name: values.tolist() for name, values in outputs.items()}
    return next(iter(named.values())) if len(named) == 1 else named


def by_name(given: Any, signature: Signature) -> dict[str, Any]:
    """A lone input may come without its name."""
    if isinstance(given, dict):
        return given
    if len(signature.inputs) == 1:
        return dict.fromkeys(signature.inputs, given)
    raise invalid(f"The inputs must be an object with the keys {', '.join(signature.inputs)}.")


def are_candidates(instances: list[dict[str, Any]], signature: Signature, layout: Layout) -> bool:
    """Whether the instances are the candidates of one request, and not each a request."""
    if signature.name == "hash":
        return False
    first = instances[0]
    if any(name in first and lengths not in first for name, lengths in layout.ad_lists.items()):
        return True
    return any(not isinstance(first.get(name, []), list) for name in layout.per_candidate)


def columns_of(
    candidates: list[dict[str, Any]], signature: Signature, layout: Layout
) -> dict[str, Any]:
    """One request from its candidates, of which one or all hold what they share."""
    columns: dict[str, Any] = {}
    names = dict.fromkeys(chain.from_iterable(candidates))
    signature.check_known(names)
    for name in names:
        values = [candidate[name] for candidate in candidates if name in candidate]
        if name not in layout.per_candidate and name not in layout.ad_lists:
            if any(value != values[0] and repr(value) != repr(values[0]) for value in values):
                raise invalid(f'"{name}" must be the same in all instances of one request.')
            columns[name] = values[0]
        elif len(values) < len(candidates):
            raise invalid(f'"{name}" must be in every instance.')
        elif name not in layout.ad_lists:
            columns.setdefault(name, values)
        elif all(isinstance(value, list) for value in values):
            columns[name] = list(chain.from_iterable(values))
            columns[layout.ad_lists[name]] = [len(value) for value in values]
        else:
            raise invalid(f'"{name}" must be a list in every instance.')
    return columns


def rows_of(outputs: Tensors) -> list[Any]:
    """For each candidate, its entry of each output."""
    columns = to_json(outputs)
    if isinstance(columns, list):
        return columns
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _bytes(b64: str) -> bytes:
    return base64.b64decode(b64, validate=True)
