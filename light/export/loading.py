"""Loads an export for Light's own use, without reading its tables into memory."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from light.export import bundle


def variables_prefix(export: Path) -> Path:
    return export / "variables" / "variables"


def stored_name(attribute: str, key: str | int) -> str:
    """TensorFlow's name for a variable in a list or a dictionary of the export's root."""
    return f"{attribute}/{key}/.ATTRIBUTES/VARIABLE_VALUE"


def load(export: Path) -> Any:
    """What `tf.saved_model.load` gives. Its variables must not be changed."""
    prefix, options = variables_prefix(export), tf.saved_model.LoadOptions()
    options.experimental_skip_checkpoint = True
    root = tf.saved_model.load(str(export), options=options)
    weights = {stored_name("weights", number): each for number, each in enumerate(root.weights)}
    bundle.restore_variables(prefix, weights)
    for name, variable in getattr(root, "tables", {}).items():
        variable.assign(bundle.mapped(prefix, stored_name("tables", name)))
    return root
