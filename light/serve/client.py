"""Ranks candidates, with the pre stage running while the caller retrieves them."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple, Self

import grpc
import numpy as np
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from light.errors import InputError
from light.serve.options import CHANNEL_OPTIONS
from light.serve.tensors import FLOAT, INT64, NUMPY, STRING, Spec, fill_protos, from_proto, specs_of

Inputs = Mapping[str, Any]

_MISSING = {INT64: np.iinfo(np.int64).min, FLOAT: np.nan, STRING: b""}


class Ranking(NamedTuple):
    order: np.ndarray
    """The candidates' indices, best first."""
    score: np.ndarray
    """Click probabilities, in the order of retrieval."""
    retrieved: Inputs
    """What the retrieval returned."""
    version: int


class Client:
    """A connection to a server, which threads may share. `timeout` is in seconds, for each call."""

    def __init__(
        self, address: str = "127.0.0.1:8500", name: str = "light", timeout: float = 10
    ) -> None:
        self._channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        self._stub = PredictionServiceStub(self._channel)
        self._name, self._timeout = name, timeout
        self._specs: dict[str, dict[str, Spec]] = {}

    def rank(self, cache_key: str, known: Inputs, retrieve: Callable[[], Inputs]) -> Ranking:
        """Sends `prepare`, calls `retrieve`, then sends `rank`. Raises grpc.RpcError if that fails.

        Args:
            cache_key: a user or session id.
            known: the inputs at hand before retrieval: the user and history columns at least.
            retrieve: returns the other inputs, and perhaps `bid`.

        Values are scalars, lists or arrays, with None for a missing one. An ad's list column may
        be a list for each candidate.
        """
        prepared = self._inputs("prepare", known)
        key = max((name for name in prepared if name.rstrip("_") == "cache_key"), key=len)
        known = {**known, key: cache_key}
        request = self._request("prepare", {k: v for k, v in known.items() if k in prepared})
        preparing = self._stub.Predict.future(request, self._timeout)
        try:
            retrieved = retrieve()
            later = {k: v for k, v in known.items() if k not in prepared} | dict(retrieved)
            request.MergeFrom(self._request("rank", later))
            response = self._stub.Predict(request, self._timeout)
        finally:
            preparing.cancel()  # its outcome never matters: without it, `rank` does its work
        order, score = (
            from_proto(name, response.outputs[name], Spec(dtype, (-1,)))
            for name, dtype in (("order", INT64), ("score", FLOAT))
        )
        return Ranking(order, score, retrieved, response.model_spec.version.value)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(self, signature: str, inputs: Inputs) -> PredictRequest:
        specs, tensors = self._inputs(signature, inputs), {}
        for name, values in inputs.items():
            if name not in specs:
                raise InputError(f'The model has no input "{name}". It has: {", ".join(specs)}.')
            if (lengths := f"{name}_lengths") in specs and lengths not in inputs:
                lists = _lists(name, values)
                tensors[lengths] = np.array(list(map(len, lists)), np.int64)
                values = list(chain.from_iterable(lists))
            elif values is None and specs[name].shape:
                values = []
            tensors[name] = _tensor(name, values, specs[name].dtype)
        request = PredictRequest(model_spec={"name": self._name, "signature_name": signature})
        fill_protos(request.inputs, tensors)
        return request

    def _inputs(self, signature: str, given: Inputs) -> dict[str, Spec]:
        """Asks the server at first, and when a name is new, as it may be in a new version."""
        if not self._specs or not given.keys() <= self._specs["rank"].keys():
            request = metadata_pb2.GetModelMetadataRequest(
                model_spec={"name": self._name}, metadata_field=["signature_def"]
            )
            found = metadata_pb2.SignatureDefMap()
            response = self._stub.GetModelMetadata(request, self._timeout)
            response.metadata["signature_def"].Unpack(found)
            self._specs = {name: specs_of(s.inputs) for name, s in found.signature_def.items()}
        return self._specs[signature]


def _lists(name: str, cells: Any) -> list[Collection[Any]]:
    """Each cell as a list. A string is refused: it could be one entry, or a list as text."""

    def entries(cell: Any) -> Collection[Any]:
        if cell is None or (isinstance(cell, float) and cell != cell):
            return ()
        if isinstance(cell, str | bytes) or not isinstance(cell, Collection):
            raise InputError(
                f'"{name}" must hold a list for each candidate, such as [["a", "b"], ["c"], None], '
                f"but has {cell!r:.80} in place of one."
            )
        return cell

    return [cell if type(cell) is list else entries(cell) for cell in entries(cells)]


def _tensor(name: str, values: Any, dtype: int) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.dtype.kind == NUMPY[dtype].kind != "O":
        return values.astype(NUMPY[dtype], copy=False)
    cells = np.array(values, object)
    flat = cells.ravel().tolist()
    with suppress(TypeError, ValueError, OverflowError):
        if dtype == STRING or not {int, float if dtype == FLOAT else int}.issuperset(
            map(type, flat)
        ):
            flat = [_value(cell, dtype) for cell in flat]
        return np.array(flat, NUMPY[dtype]).reshape(cells.shape)
    kind = {INT64: "integers of 64 bits", FLOAT: "numbers", STRING: "strings or integers"}[dtype]
    raise InputError(f'"{name}" must hold {kind}.')


def _value(cell: Any, dtype: int) -> Any:
    """As in training, an id is the same id whatever type carries it."""
    if cell is None or cell != cell:
        return _MISSING[dtype]
    if dtype == FLOAT:
        return float(cell)
    if isinstance(cell, str | bytes):
        text = cell.encode() if isinstance(cell, str) else cell
        if dtype == STRING:
            return text
        if b"%d" % int(text) != text:
            raise ValueError
    elif int(cell) != cell or (isinstance(cell, float) and abs(cell) >= 2**53):
        raise ValueError
    return int(cell) if dtype == INT64 else b"%d" % int(cell)
