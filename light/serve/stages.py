"""Runs one version's signatures, in this process or on replicas."""

import hashlib
import weakref
from pathlib import Path

import numpy as np
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from light.errors import InputError
from light.export import manifest, versions, warmup
from light.serve.graph import Graph
from light.serve.options import Options
from light.serve.refusals import Deadline
from light.serve.replicas import LOAD_SECONDS, Replicas
from light.serve.tensors import NUMPY, Tensors, fill_protos


def fingerprint(version: Path) -> str:
    """A digest of the graph, and of the index, which has a checksum of each weight."""
    parts = [(version / name).read_bytes() for name in (versions.GRAPH, versions.INDEX)]
    return hashlib.sha256(b"".join(parts)).hexdigest()


class Stages:
    """Has a version loaded, and marked as such in its folder, for as long as it lives."""

    def __init__(self, version: Path, options: Options) -> None:
        weakref.finalize(self, versions.reserve(version).close)
        self.number, self.options = int(version.name), options
        self.manifest = manifest.Manifest.read(version)
        self.fingerprint = fingerprint(version)
        self._graph = Graph(version, weights=options.role != "front")
        self.signatures = self._graph.signatures

    def run(self, name: str, inputs: Tensors, deadline: Deadline) -> Tensors:
        return self._graph.run(name, inputs, deadline)

    def warm(self) -> None:
        """Runs each signature that this role is asked for, so that no request is the first."""
        for name, signature in self.signatures.items():
            if signature.takes_buckets == (self.options.role == "model"):
                outputs = self.run(name, self._sample(name), Deadline.after(LOAD_SECONDS))
                if not all(np.isfinite(values).all() for values in outputs.values()):
                    raise InputError(f"its signature {name} gives values that are not finite")

    def _sample(self, name: str, size: int = warmup.SIZE) -> Tensors:
        inputs = self.signatures[name].inputs.items()
        specs = {key: (NUMPY[dtype], shape) for key, (dtype, shape) in inputs}
        return warmup.request(self.manifest, specs, size)


class RemoteStages(Stages):
    """Hashes here, with none of the weights in memory, and has replicas do the rest."""

    def __init__(self, version: Path, options: Options, replicas: Replicas) -> None:
        super().__init__(version, options)
        self._replicas = replicas
        self._no_ids = self._sample("hash", 0) if "hash" in self.signatures else {}

    def run(self, name: str, inputs: Tensors, deadline: Deadline) -> Tensors:
        if name == "hash":
            return super().run(name, inputs, deadline)
        request = self._request(name, inputs, deadline)
        return self._replicas.call(request, self.fingerprint, self.signatures[name], deadline)

    def warm(self) -> None:
        if self._no_ids:
            self.run("hash", self._no_ids, Deadline.after(LOAD_SECONDS))

    def _request(self, name: str, inputs: Tensors, deadline: Deadline) -> PredictRequest:
        signature = self.signatures[name]
        if self._no_ids and not signature.takes_buckets:
            inputs = inputs | self.run("hash", self._no_ids | inputs, deadline)
        request = PredictRequest()
        spec = request.model_spec
        spec.name, spec.signature_name = self.options.name, signature.hashed_name
        spec.version.value = self.number
        fill_protos(request.inputs, {key: inputs[key] for key in signature.inputs})
        return request
