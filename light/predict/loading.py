"""Gives a run's model back as Keras."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import tensorflow as tf

from light.data.faults import explain
from light.data.stores import AnyPath, paths
from light.errors import InputError
from light.export import bundle, versions
from light.export.layer_records import LayerRecord, same_layers
from light.export.loading import stored_name, variables_prefix
from light.export.manifest import Manifest
from light.models import ClickModel
from light.predict.raw_values import RawValues
from light.tables import hashed
from light.train import format_1
from light.train.build import architecture, build_model, build_step, seeded_model
from light.train.checkpoints import Checkpoints, restore
from light.train.layers import Layers
from light.train.weights import read_variables


def load(folder: AnyPath, layers: Layers | None = None) -> ClickModel:
    """The model of a run's newest export, or if it has none, of its checkpoint.

    Beside all that a Keras model has, it has `job`, and `score` and `embeddings` for raw values.

    Args:
        folder: a run's, local or remote. Or its model/, or one version in there.
        layers: those that the run was trained with, as `train` takes them. They get its weights.
    """
    folder = os.path.expanduser(folder)
    if export := versions.find(folder):
        with paths.on_disk(export) as local:
            manifest = Manifest.read(local)
            model = _from_export(local, manifest, layers, export)
    else:
        model, manifest = _from_checkpoint(folder, layers)
    raw = RawValues(model, manifest)
    model.job, model.score, model.embeddings = manifest.job, raw.score, raw.embeddings
    return model


def _from_checkpoint(folder: str, layers: Layers | None) -> tuple[ClickModel, Manifest]:
    if (found := Checkpoints(paths.join(folder, "checkpoints")).to_export()) is None:
        raise InputError(f"{folder} has no export and no checkpoint. Name a run's --output folder.")
    path, state = found
    step = build_step(state.job, build_model(state.job, layers, state.constants), state.constants)
    restore(path, step)
    step.swap()
    return step.model, state.manifest()


def _from_export(export: Path, manifest: Manifest, layers: Layers | None, url: str) -> ClickModel:
    sizes: dict[str, Any] = manifest.sizes or format_1.SIZES
    model = seeded_model(dataclasses.replace(architecture(manifest.job), **sizes), layers, 0)
    records = manifest.layers and {s: LayerRecord(**each) for s, each in manifest.layers.items()}
    try:
        with same_layers(model, records, url):
            _read_weights(variables_prefix(export), model)
    except (tf.errors.OpError, RuntimeError, IndexError, KeyError) as error:
        raise InputError(f"The export {url} is damaged: {explain(error)}") from None
    return model


def _read_weights(prefix: Path, model: ClickModel) -> None:
    """Keyed rows are mapped, so only those that are used take memory."""
    encoder, table = model.encoder, stored_name("tables", hashed.EXPORTED)
    if table not in bundle.names(prefix):
        weights = format_1.numbered_weights(model)
    else:
        weights = [each.value for each in model.variables if each is not encoder.table]
    variables = {stored_name("weights", number): each for number, each in enumerate(weights)}
    read_variables(prefix, variables, "weights/")
    if table in bundle.names(prefix):
        bundle.restore_variables(prefix, {table: encoder.table.value})
    if keyed := encoder.tables.get("keyed"):
        arrays = {
            name: tf.Variable(bundle.mapped(prefix, stored_name("tables", name)), trainable=False)
            for name in keyed.export_arrays()
        }
        encoder.sources["keyed"] = keyed.exported(arrays)
