"""A front's calls to the servers that run the model."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import grpc
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from light.serve import metrics
from light.serve.refusals import Deadline, Refusal
from light.serve.signature import Signature
from light.serve.tensors import Tensors, from_proto

FINGERPRINT = "light-fingerprint"
"""The header in which a front says what it takes the version to be."""

CHANNEL_OPTIONS = [
    ("grpc.lb_policy_name", "round_robin"),  # over all addresses of a name
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.max_receive_message_length", -1),
]
_PATIENCE = 1.0  # seconds for a call, while there is another replica to try
_SHUNNED = 5.0  # seconds for which a replica that failed is tried last


@dataclass
class _Replica:
    address: str
    stub: PredictionServiceStub
    shunned_until: float = 0.0


class Replicas:
    """Takes the replicas in turn, and the next one when a call fails."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._replicas = [
            _Replica(
                address, PredictionServiceStub(grpc.insecure_channel(address, CHANNEL_OPTIONS))
            )
            for listed in addresses
            for address in listed.split(",")
        ]
        self._turns = itertools.count()

    def warm(self, request: PredictRequest, fingerprint: str, seconds: float) -> None:
        """Has each replica that answers load the request's version. One at least must do so."""
        header = [(FINGERPRINT, fingerprint)]
        calls = [each.stub.Predict.future(request, seconds, header) for each in self._replicas]
        errors = [call.exception() for call in calls]
        if all(errors):
            raise Refusal(grpc.StatusCode.UNAVAILABLE, f"no replica has it: {errors[0].details()}")

    def call(
        self, request: PredictRequest, fingerprint: str, signature: Signature, deadline: Deadline
    ) -> Tensors:
        first, now = next(self._turns) % len(self._replicas), time.monotonic()
        order = self._replicas[first:] + self._replicas[:first]
        order.sort(key=lambda replica: replica.shunned_until > now)
        # The last try gets all the time that is left. One address may stand for several replicas.
        for tries_left, replica in zip(range(len(order), -1, -1), itertools.cycle(order)):
            seconds = min(deadline.left() / 2, _PATIENCE) if tries_left else deadline.left()
            try:
                with metrics.timed("replica"):
                    outputs = replica.stub.Predict(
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
            replica.shunned_until = time.monotonic() + _SHUNNED
            metrics.REPLICA_FAULTS.labels(replica.address).inc()
        if code not in (grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.DEADLINE_EXCEEDED):
            code = grpc.StatusCode.UNAVAILABLE
        raise Refusal(code, f"No replica could score the request. {replica.address}: {reason}")
