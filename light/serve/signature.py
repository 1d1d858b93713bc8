"""What one signature takes and gives."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from light.serve.refusals import invalid
from light.serve.tensors import Spec, Tensors

DEFAULT = "serving_default"


@dataclass(frozen=True)
class Signature:
    name: str
    inputs: dict[str, Spec]
    outputs: dict[str, Spec]
    optional: frozenset[str] = frozenset()

    @property
    def takes_buckets(self) -> bool:
        return self.name.endswith("_hashed")

    @property
    def hashed_name(self) -> str:
        """Of the form that takes buckets in place of ids."""
        if self.name == DEFAULT:
            return "serving_hashed"
        return self.name if self.takes_buckets else f"{self.name}_hashed"

    def read(
        self, given: Mapping[str, Any], convert: Callable[[str, Any, Spec], np.ndarray]
    ) -> Tensors:
        """A request's inputs as tensors. `convert` reads one, and checks it against its spec."""
        names = set(given)
        self.check_known(names)
        if missing := self.inputs.keys() - names - self.optional:
            raise invalid(f"{self.name} also needs these inputs: {', '.join(sorted(missing))}.")
        return {
            name: convert(name, given[name], spec)
            for name, spec in self.inputs.items()
            if name in names
        }

    def check_known(self, names: Iterable[str]) -> None:
        if unknown := set(names).difference(self.inputs):
            known = ", ".join(self.inputs)
            raise invalid(f'{self.name} has no input "{min(unknown)[:200]}". It has: {known}.')

    def describe(self, proto: SignatureDef) -> None:
        proto.method_name = "tensorflow/serving/predict"
        for infos, specs in ((proto.inputs, self.inputs), (proto.outputs, self.outputs)):
            for name, spec in specs.items():
                infos[name].name, infos[name].dtype = f"{name}:0", spec.dtype
                infos[name].tensor_shape.SetInParent()
                for size in spec.shape:
                    infos[name].tensor_shape.dim.add(size=size)
