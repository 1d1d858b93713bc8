"""Gets the user's own layers from a dict, a function or a file. No other code runs such a file."""

import os
import random
import runpy
import sys
import tokenize
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from light.errors import InputError, suggestion, users_code

STAGES = ("network", "pre", "mid", "post")

Layers = Mapping[str, Any] | Callable[[], Mapping[str, Any]] | str | os.PathLike[str]
"""Keras layers by stage, a function that returns them, or a Python file that defines either."""


def source_of(file: str | os.PathLike[str]) -> str:
    """The text of a file of layers, once it has been found to be Python. Runs none of it."""
    try:
        with tokenize.open(Path(file).expanduser()) as stream:
            source = stream.read()
    except OSError as error:
        raise InputError(f"Cannot read the layers in {file}: {error.strerror}.") from None
    except (SyntaxError, UnicodeDecodeError):
        raise InputError(f"{file} is not Python text, so it can define no layers.") from None
    with users_code(f"reading {file}"):
        compile(source, file, "exec", dont_inherit=True)
    return source


def make_layers(layers: Layers | None, seed: int = 0) -> dict[str, Any]:
    """Keras layers by stage. Those of a file or a function are new each time, and seeded."""
    with seeded(f"layers {seed}"):
        return _from(layers)


@contextmanager
def seeded(seed: int | str) -> Iterator[None]:
    """Keras draws each initializer's seed from Python's global generator."""
    earlier = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(earlier)


def _from(layers: Layers | None) -> dict[str, Any]:
    if not isinstance(layers, str | os.PathLike):
        return _checked(_made({} if layers is None else layers), "layers")
    source_of(layers)
    file = Path(layers).expanduser()
    with _importing_from(file.absolute().parent):
        with users_code("the file"):
            names = runpy.run_path(str(file), run_name="light_layers")
        # After `from keras import layers`, that name is not the user's.
        if "layers" in names and not isinstance(names["layers"], ModuleType):
            return _checked(_made(names["layers"]), f"{file}: layers")
        if "network" in names:
            return _checked({"network": _made(names["network"])}, f"{file}: layers")
    raise InputError(
        f'{file} must define `layers`: a dict such as {{"network": MyNetwork()}}, or a function '
        "that returns one."
    )


def _made(given: Any) -> Any:
    if not callable(given) or _is_layer(given):
        return given
    with users_code("making the layers"):
        return given()


def _checked(layers: Any, where: str) -> dict[str, Any]:
    if not isinstance(layers, Mapping):
        raise InputError(
            f'{where} must be a dict such as {{"network": MyNetwork()}}, or a function that '
            f"returns one, but gave a {type(layers).__name__}."
        )
    for stage, layer in layers.items():
        if stage not in STAGES:
            raise InputError(f'{where} has the key "{stage}". {suggestion(str(stage), STAGES)}')
        if isinstance(layer, type):
            raise InputError(f'{where}["{stage}"] is a class. Make one: {layer.__name__}().')
        if layer is not None and not _is_layer(layer):
            found = type(layer).__name__
            raise InputError(f'{where}["{stage}"] must be a Keras layer, but is a {found}.')
    return {stage: layer for stage, layer in layers.items() if layer is not None}


def _is_layer(value: Any) -> bool:
    import keras  # only now, so that `source_of` does not wait for TensorFlow

    return isinstance(value, keras.layers.Layer)


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Lets the file import its neighbours, as a script can. They hide no installed package."""
    sys.path.append(entry := str(folder))
    try:
        yield
    finally:
        sys.path[:] = [other for other in sys.path if other is not entry]
