"""What a checkpoint or an export notes of the user's own layers, to know them again.

A record holds no code and names none to import. It tells a layer by the shapes of its weights and
by what it computes, so a class may be renamed, and a rate of dropout changed.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import zip_longest

import numpy as np
import tensorflow as tf
from pydantic import BaseModel

from light.errors import InputError
from light.models import ClickModel
from light.models.own_layers import OwnCall

TOLERANCE = 0.01
"""As a share of the largest output. Processors differ by far less, even in bfloat16."""
_OUTPUTS_KEPT = 128


class MisfitError(Exception):
    """What is stored belongs to another model."""


class LayerRecord(BaseModel):
    name: str
    """Of its class, for messages."""
    shapes: list[list[int]]
    outputs: list[float]
    """Some of those on a fixed sample, with the weights that are stored beside this."""


Records = Mapping[str, LayerRecord]
"""By stage."""


def records_of(model: ClickModel) -> dict[str, LayerRecord]:
    return {stage: _record(call) for stage, call in model.own_calls.items()}


@contextmanager
def same_layers(model: ClickModel, stored: Records | None, where: object) -> Iterator[None]:
    """Around the loading of weights. Refuses a model whose own layers are not the stored ones.

    Earlier releases stored no records, so there only weights that do not fit show it.
    """

    def refuse(cause: str | None) -> None:
        if cause:
            raise InputError(
                f"{where} holds another model: {cause}.\nGive the layers that the run was trained "
                "with: --layers FILE.py, or in Python, layers=."
            ) from None

    if stored is not None:
        refuse(next(_other_weights(stored, records_of(model)), None))
    try:
        yield
    except MisfitError:
        given = ", ".join(f'"{stage}"' for stage in model.own_calls)
        refuse(f"its weights do not fit {f'the layers {given}' if given else 'one without layers'}")
    if stored:
        refuse(next(_other_outputs(stored, records_of(model)), None))


def _record(call: OwnCall) -> LayerRecord:
    with tf.device("CPU"):  # a card multiplies with fewer digits
        outputs = np.nan_to_num(np.ravel(call.on_sample()).astype(np.float32))
    kept = np.linspace(0, len(outputs) - 1, min(len(outputs), _OUTPUTS_KEPT)).astype(int)
    return LayerRecord(
        name=type(call.layer).__name__,
        shapes=[list(variable.shape) for variable in call.layer.variables],
        outputs=outputs[kept].tolist(),
    )


def _other_weights(stored: Records, given: Records) -> Iterator[str]:
    for stage, old in stored.items():
        if stage not in given:
            yield f'it has a layer "{stage}" ({old.name}), and none was given'
    for stage, new in given.items():
        if stage not in stored:
            yield f'it has no layer "{stage}", but one was given ({new.name})'
            continue
        for number, pair in enumerate(zip_longest(stored[stage].shapes, new.shapes), 1):
            if pair[0] != pair[1]:
                before, now = ("absent" if shape is None else shape for shape in pair)
                yield (
                    f'weight {number} of the layer "{stage}" was {before} ({stored[stage].name}), '
                    f"and is now {now} ({new.name})"
                )


def _other_outputs(stored: Records, given: Records) -> Iterator[str]:
    for stage, old in stored.items():
        before, now = np.array(old.outputs), np.array(given[stage].outputs)
        allowed = TOLERANCE * np.abs(before).max() + 1e-5
        if before.shape != now.shape or np.abs(before - now).max() > allowed:
            yield (
                f'with the same weights, the given layer "{stage}" ({given[stage].name}) computes '
                f"something other than the run's ({old.name})"
            )
