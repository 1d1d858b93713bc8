"""A front's calls to the servers that run the model."""

import itertools
import queue
import time
from collections.abc import Sequence
from contextlib import suppress

import grpc
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from light.serve import metrics
from light.serve.options import CHANNEL_OPTIONS
from light.serve.refusals import Deadline, Refusal
from light.serve.signature import Signature
from light.serve.tensors import Tensors, from_proto

FINGERPRINT = "light-fingerprint"
"""The header that carries the fingerprint of the front's version."""

LOAD_SECONDS = 300
_TRY_SECONDS = 1.0  # for one call, while there is another replica to try
_AVOID_SECONDS = 5.0  # for so long a replica that failed is tried last


class _Replica:
    def __init__(self, address: str) -> None:
        channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        self.address, self.shunned_until = address, 0.0
        self.predict = PredictionServiceStub(channel).Predict
        self.status = ModelServiceStub(channel).GetModelStatus


class Replicas:
    """Takes the replicas in turn, and the next one when a call fails."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._replicas = [_Replica(each) for listed in addresses for each in listed.split(",")]
        self._turns = itertools.count()

    def require(self, name: str, number: int, fingerprint: str) -> None:
        """Has the replicas load a version. One must do so, and the others then get a short time."""
        request = GetModelStatusRequest(model_spec={"name": name, "version": {"value": number}})
        ended: queue.SimpleQueue[grpc.Future] = queue.SimpleQueue()
        calls = [
            replica.status.future(request, LOAD_SECONDS, [(FINGERPRINT, fingerprint)])
            for replica in self._replicas
        ]
        for call in calls:
            call.add_done_callback(ended.put)
        if all(ended.get().exception() for _ in calls):
            raise Refusal(grpc.StatusCode.UNAVAILABLE, f"no replica has it: {calls[0].details()}")
        give_up = time.monotonic() + _AVOID_SECONDS
        for call in calls:
            with suppress(grpc.FutureTimeoutError):
                call.exception(max(give_up - time.monotonic(), 0))

    def call(
        self, request: PredictRequest, fingerprint: str, signature: Signature, deadline: Deadline
    ) -> Tensors:
        first, now = next(self._turns) % len(self._replicas), time.monotonic()
        order = self._replicas[first:] + self._replicas[:first]
        order.sort(key=lambda replica: replica.shunned_until > now)
        # The last try gets all the time that is left. One address may stand for several replicas.
        for tries_left, replica in zip(range(len(order), -1, -1), itertools.cycle(order)):
            seconds = min(deadline.left() / 2, _TRY_SECONDS) if tries_left else deadline.left()
            try:
                with metrics.timed("replica"):
                    outputs = replica.predict(
                        request, seconds, [(FINGERPRINT, fingerprint)]
                    ).outputs
                return {
                    name: from_proto(name, outputs[name], spec)
                    for name, spec in signature.outputs.items()
                }
            except grpc.RpcError as error:
                code, reason = error.code(), error.details()
            except Refusal as garbled:
                code, reason = grpc.StatusCode.INTERNAL, str(garbled)
            replica.shunned_until = time.monotonic() + _AVOID_SECONDS
            metrics.REPLICA_FAULTS.labels(replica.address).inc()
        if code not in (grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.DEADLINE_EXCEEDED):
            code = grpc.StatusCode.UNAVAILABLE
        raise Refusal(code, f"No replica could score the request. {replica.address}: {reason}")
