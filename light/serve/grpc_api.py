"""TensorFlow Serving's gRPC protocol."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from light.serve.metrics import timed
from light.serve.model import Model
from light.serve.refusals import Deadline, Refusal, invalid
from light.serve.replicas import FINGERPRINT
from light.serve.service import Service, signature_defs
from light.serve.slow_clients import GrpcLimits
from light.serve.tensors import fill_protos, from_proto

_SPARE_THREADS = 32  # answer health checks, and shed the calls past the limit

Method = Callable[[Service, bytes, grpc.ServicerContext], Any]


def grpc_server(service: Service, limits: GrpcLimits) -> grpc.Server:
    """Not yet bound or started."""
    threads = service.options.max_requests + _SPARE_THREADS
    server = grpc.server(
        ThreadPoolExecutor(threads, "grpc"),
        interceptors=[limits],
        maximum_concurrent_rpcs=threads,
        options=[
            ("grpc.max_receive_message_length", service.options.max_body),
            ("grpc.so_reuseport", 0),  # else a second server would silently share the port
            *limits.server_options(),
        ],
    )
    services: dict[str, dict[str, Method]] = {
        "PredictionService": {"Predict": _predict, "GetModelMetadata": _metadata},
        "ModelService": {"GetModelStatus": _status},
    }
    for name, methods in services.items():
        handlers = {
            key: grpc.unary_unary_rpc_method_handler(partial(_answer, method, service))
            for key, method in methods.items()
        }
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(f"tensorflow.serving.{name}", handlers)]
        )
    return server


def _answer(method: Method, service: Service, body: bytes, context: grpc.ServicerContext) -> bytes:
    try:
        return method(service, body, context).SerializeToString()
    except Refusal as refusal:
        context.set_code(refusal.code)
        context.set_details(str(refusal))
        return b""


def _predict(service: Service, body: bytes, context: grpc.ServicerContext) -> PredictResponse:
    deadline = service.deadline(context.time_remaining())
    with service.admit("grpc") as call:
        request = _parse(PredictRequest, body)
        spec = request.model_spec
        model = _model(service, spec, context, deadline)
        signature = model.signature(spec.signature_name)
        call.signature = signature.name
        wanted = request.output_filter or signature.outputs
        if unknown := set(wanted) - signature.outputs.keys():
            raise invalid(f'{signature.name} has no output "{min(unknown)}".')
        with timed("decode"):
            inputs = signature.read(request.inputs, from_proto)
        outputs = model.predict(signature, inputs, deadline)
        with timed("encode"):
            response = PredictResponse(model_spec=spec)
            response.model_spec.signature_name = signature.name
            response.model_spec.version.value = model.number
            # TensorFlow Serving answers in float_val, so many clients look nowhere else.
            fill_protos(response.outputs, {name: outputs[name] for name in wanted}, raw=False)
        return response


def _metadata(service: Service, body: bytes, _: grpc.ServicerContext) -> Any:
    request = _parse(metadata_pb2.GetModelMetadataRequest, body)
    if set(request.metadata_field) != {"signature_def"}:
        raise invalid('metadata_field must be "signature_def".')
    model = service.repository.get(request.model_spec.name, _number(request.model_spec))
    response = metadata_pb2.GetModelMetadataResponse(model_spec=request.model_spec)
    response.model_spec.version.value = model.number
    response.metadata["signature_def"].Pack(signature_defs(model))
    return response


def _status(service: Service, body: bytes, context: grpc.ServicerContext) -> Any:
    spec = _parse(GetModelStatusRequest, body).model_spec
    _model(service, spec, context, service.deadline(context.time_remaining()))
    return service.status(spec.name, _number(spec))


def _model(
    service: Service, spec: ModelSpec, context: grpc.ServicerContext, deadline: Deadline
) -> Model:
    number = _number(spec)
    if number is not None and (digest := dict(context.invocation_metadata()).get(FINGERPRINT)):
        return service.repository.get_for_front(spec.name, number, digest, deadline)
    return service.repository.get(spec.name, number)


def _parse(message: Any, body: bytes) -> Any:
    """gRPC's own parsing would blame the server for a malformed body."""
    try:
        return message.FromString(body)
    except DecodeError:
        raise invalid(f"The body is not a {message.DESCRIPTOR.name}.") from None


def _number(spec: ModelSpec) -> int | None:
    if spec.version_label:
        raise invalid("Versions have no labels here. Give a number, or nothing for the current.")
    return spec.version.value if spec.HasField("version") else None
