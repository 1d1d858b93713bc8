"""Writes a model as a SavedModel of stock ops."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from light.export import bundle, warmup
from light.export.layer_records import records_of
from light.export.loading import stored_name, variables_prefix
from light.export.manifest import Manifest
from light.export.signatures import Signatures
from light.models import ClickModel
from light.models.architecture import FIXED_SIZES
from light.ops.forms import stock_forms


def save(model: ClickModel, manifest: Manifest, path: Path) -> None:
    """Tables are saved as empty variables, whose place the rows then take in the files."""
    tables = model.encoder.tables
    arrays = {
        name: each for table in tables.values() for name, each in table.export_arrays().items()
    }
    root = tf.Module()
    root.weights = [weight.value for weight in model.variables if weight is not model.encoder.table]
    root.tables = {
        name: tf.Variable(tf.zeros([0, *shape], dtype), False, shape=[None, *shape], name=name)
        for name, (dtype, shape, _) in arrays.items()
    }
    sources = {name: table.exported(root.tables) for name, table in tables.items()}
    path.mkdir(exist_ok=True)
    with ThreadPoolExecutor(1) as thread, stock_forms():  # for the user's own layers
        by_name = {stored_name("tables", name): array for name, array in arrays.items()}
        entries = thread.submit(bundle.write_arrays, path / "rows", by_name)
        signatures = Signatures(model, manifest, sources)
        root.score_batch = signatures.score_batch
        functions = signatures.all()
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=None)
        tf.saved_model.save(root, str(path), functions, options)
    bundle.add_file(variables_prefix(path), path / "rows", entries.result())
    sizes = {name: getattr(model.architecture, name) for name in FIXED_SIZES}
    manifest.model_copy(update={"sizes": sizes, "layers": records_of(model)}).write(path)
    _write_warmup(functions, manifest, path)


def _write_warmup(functions: Mapping[str, Any], manifest: Manifest, export: Path) -> None:
    """One request for each signature, which TensorFlow Serving runs before it takes calls."""
    with tf.io.TFRecordWriter(str(export / warmup.PATH)) as writer:
        for name, function in functions.items():
            specs = {
                spec.name: (spec.dtype.as_numpy_dtype, [dim or -1 for dim in spec.shape])
                for spec in tf.nest.flatten(function.structured_input_signature)
            }
            inputs = tf.nest.map_structure(tf.make_tensor_proto, warmup.request(manifest, specs))
            request = {"model_spec": {"signature_name": name}, "inputs": inputs}
            writer.write(PredictionLog(predict_log={"request": request}).SerializeToString())
