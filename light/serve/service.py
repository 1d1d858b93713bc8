"""What gRPC and REST have in common: admission, deadlines, status and metadata."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse, ModelVersionStatus

from light.serve import metrics
from light.serve.model import Model
from light.serve.options import Options
from light.serve.refusals import Deadline, Refusal, invalid, overloaded
from light.serve.repository import Repository

log = logging.getLogger(__name__)


@dataclass
class Call:
    """A Predict call. `signature` labels its metrics, once it is known to be one."""

    signature: str = "unknown"


class Service:
    def __init__(self, options: Options) -> None:
        self.options, self.repository = options, Repository(options)
        self.draining = False
        self._under_way, self._lock = 0, threading.Lock()
        metrics.UNDER_WAY.set_function(lambda: self._under_way)

    @property
    def ready(self) -> bool:
        return self.repository.current is not None and not self.draining

    def deadline(self, seconds: float | None) -> Deadline:
        """The caller's deadline, if it has one, but no later than --timeout."""
        most = self.options.timeout
        return Deadline.after(most if seconds is None else min(seconds, most))

    @contextmanager
    def admit(self, protocol: str) -> Iterator[Call]:
        """Sheds or counts a Predict call. Whatever goes wrong inside comes out as a `Refusal`."""
        call, status, start = Call(), StatusCode.OK, time.perf_counter()
        with self._lock:
            admitted = self._under_way < self.options.max_requests
            self._under_way += admitted
        try:
            if not admitted:
                raise overloaded()
            yield call
        except Exception as error:
            status = (refusal := _as_refusal(error)).code
            try:
                raise refusal from None
            finally:
                del refusal  # its traceback holds this frame, and through it a model
        finally:
            with self._lock:
                self._under_way -= admitted
            metrics.REQUESTS.labels(protocol, call.signature, status.name).inc()
            metrics.LATENCY.labels(call.signature).observe(time.perf_counter() - start)

    def status(self, name: str, number: int | None) -> GetModelStatusResponse:
        asked, response = self.repository.get(name, number), GetModelStatusResponse()
        for model in self.repository.models() if number is None else [asked]:
            response.model_version_status.add(
                version=model.number, state=ModelVersionStatus.AVAILABLE, status={}
            )
        return response


def signature_defs(model: Model) -> SignatureDefMap:
    definitions = SignatureDefMap()
    for name, signature in model.signatures.items():
        signature.describe(definitions.signature_def[name])
    return definitions


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, tf.errors.InvalidArgumentError):
        return invalid(error.message)
    log.error("A request failed.", exc_info=error)
    return Refusal(StatusCode.INTERNAL, "The server failed. Its log has the cause.")
