"""Writes a model as a SavedModel of stock ops, checks it, and only then publishes it."""

from pathlib import Path

import tensorflow as tf

from light.exports.manifest import PATH, Manifest
from light.models import ClickModel
from light.ops.forms import stock_forms
from light.train import atomic
from light.train.manifest import describe
from light.train.places import AnyPlace
from light.train.signatures import Signatures
from light.train.skew import check_skew
from light.train.state import State


def publish(model: ClickModel, state: State, folder: AnyPlace) -> AnyPlace:
    """Adds the model to `folder` as its next version, unless it is already its last one."""
    manifest = describe(state)
    for last in atomic.numbered(folder)[-1:]:
        if (last / PATH).exists():
            published = Manifest.read(last)  # type: ignore[arg-type]
            if (published.run, published.epoch) == (manifest.run, manifest.epoch):
                return last
    version = atomic.next_numbered(folder)
    with atomic.staged(version, folder.parent) as path:
        save(model, manifest, path)
        check_skew(model, manifest, path)
    return version


def save(model: ClickModel, manifest: Manifest, path: Path) -> None:
    root = tf.Module()
    root.weights = [weight.value for weight in model.variables]
    with stock_forms():
        signatures = Signatures(model, manifest)
        root.score_batch = signatures.score_batch
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=None)
        tf.saved_model.save(root, str(path), signatures.all(), options)
    manifest.write(path)
