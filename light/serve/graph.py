"""Runs an export's signatures in this process."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions, ConfigProto
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from light.errors import InputError
from light.export.versions import GRAPH
from light.serve.metrics import timed
from light.serve.refusals import Deadline, too_late
from light.serve.signature import Signature
from light.serve.tensors import Tensors, specs_of

CORES = len(os.sched_getaffinity(0))
# Calls queue here, where a deadline can end the wait, and not in the kernel's scheduler. The
# pre stage has a queue of its own, so that no ranking waits for another user's history.
_pre_cores, _other_cores = threading.Semaphore(CORES), threading.Semaphore(CORES)


class Graph:
    """A session, as in TensorFlow Serving: it loads sooner than `tf.saved_model.load`, and a call
    costs microseconds. Without `weights`, only `hash` can run."""

    def __init__(self, version: Path, weights: bool) -> None:
        (meta,) = SavedModel.FromString((version / GRAPH).read_bytes()).meta_graphs
        self._definitions = {k: v for k, v in meta.signature_def.items() if not k.startswith("__")}
        self.signatures = {
            name: Signature(name, specs_of(definition.inputs), specs_of(definition.outputs))
            for name, definition in self._definitions.items()
        }
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(meta.graph_def, name="")
            sums = [
                tf.reduce_sum(tf.raw_ops.ReadVariableOp(resource=op.outputs[0], dtype=tf.float32))
                for op in graph.get_operations()
                if op.type == "VarHandleOp" and op.get_attr("dtype") == tf.float32
            ]
        self._session = tf.compat.v1.Session(graph=graph, config=_config())
        self._calls: dict[str, Callable[..., list[np.ndarray]]] = {}
        if weights:
            saver, prefix = meta.saver_def, str(version / "variables" / "variables")
            self._session.run(saver.restore_op_name, {saver.filename_tensor_name: prefix})
            if not np.isfinite(self._session.run(sums)).all():
                raise InputError("some of its weights are not finite")

    def run(self, name: str, inputs: Tensors, deadline: Deadline) -> Tensors:
        """Inputs that the signature does not take are ignored."""
        signature, call = self.signatures[name], self._calls.get(name) or self._compile(name)
        stage = name.removesuffix("_hashed")
        cores = _pre_cores if stage == "pre" else _other_cores
        with timed("queue"):
            if not cores.acquire(timeout=deadline.left()):
                raise too_late()
        try:
            with timed(stage):
                outputs = call(*[inputs[key] for key in signature.inputs])
        finally:
            cores.release()
        return dict(zip(signature.outputs, map(np.asarray, outputs), strict=True))

    def _compile(self, name: str) -> Callable[..., list[np.ndarray]]:
        signature, definition = self.signatures[name], self._definitions[name]
        options = CallableOptions(
            feed=[definition.inputs[key].name for key in signature.inputs],
            fetch=[definition.outputs[key].name for key in signature.outputs],
        )
        return self._calls.setdefault(name, self._session._make_callable_from_options(options))


def _config() -> ConfigProto:
    """A request's ops are too small to share out, so on a CPU the caller's thread runs them all."""
    config = ConfigProto(allow_soft_placement=True, intra_op_parallelism_threads=1)
    config.gpu_options.allow_growth = True
    if not tf.config.get_visible_devices("GPU"):
        config.inter_op_parallelism_threads = -1
        config.experimental.executor_type = "SINGLE_THREADED_EXECUTOR"
    return config
