"""TensorFlow Serving's REST protocol, health and metrics."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import prometheus_client
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from google.protobuf.json_format import MessageToDict
from grpc import StatusCode

from light.serve import rest_predict
from light.serve.refusals import Deadline, Refusal, invalid, overloaded, too_late
from light.serve.service import Service, signature_defs

_MODEL = "/v1/models/{name:[^/:]+}"
_TIMEOUT = "Timeout-Ms"
_BODIES = 16  # the bytes of so many of the largest bodies may be arriving at once
_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.NOT_FOUND: 404,
    StatusCode.OUT_OF_RANGE: 413,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.INTERNAL: 500,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}


class RestApi:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._threads = ThreadPoolExecutor(service.options.max_requests, "rest")
        self._arriving = 0
        self.open_requests = 0
        self.app = web.Application(middlewares=[self._errors_as_json])
        add = self.app.router
        for path in (_MODEL, _MODEL + r"/versions/{number:[0-9]{1,18}}"):
            add.add_post(f"{path}:predict", self._predict)
            add.add_get(f"{path}/metadata", self._metadata)
            add.add_get(path, self._status)
        for path in ("/metrics", "/monitoring/prometheus/metrics"):
            add.add_get(path, self._metrics)
        for path in ("/health", "/healthz"):
            add.add_get(path, self._health)

    @web.middleware
    async def _errors_as_json(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self.open_requests += 1
        connection: Any = request.transport and request.transport.get_protocol()
        try:
            with connection.handling() if connection else nullcontext():
                response = await handler(request)
        except Refusal as refusal:
            response = web.json_response({"error": str(refusal)}, status=_STATUS[refusal.code])
        except web.HTTPException as error:
            response = web.json_response({"error": error.reason}, status=error.status)
        finally:
            self.open_requests -= 1
        if self._service.draining:
            response.force_close()
        return response

    async def _predict(self, request: web.Request) -> web.Response:
        milliseconds = request.headers.get(_TIMEOUT)
        if milliseconds and not re.fullmatch(r"[0-9]+(\.[0-9]*)?", milliseconds):
            raise invalid(f"The header {_TIMEOUT} must be a number.")
        deadline = self._service.deadline(float(milliseconds) / 1000 if milliseconds else None)
        body = await self._read(request, deadline)
        with self._service.admit("rest") as call:
            model = self._service.repository.get(*_version(request))
            answer = await asyncio.get_running_loop().run_in_executor(
                self._threads, rest_predict.predict, model, body, call, deadline
            )
        headers = {"Model-Version": str(model.number)}
        return web.Response(body=answer, content_type="application/json", headers=headers)

    async def _read(self, request: web.Request, deadline: Deadline) -> bytes:
        """Reads the body before the request counts as open, so slow senders block nobody."""
        options, body = self._service.options, bytearray()
        try:
            async with asyncio.timeout(deadline.left()):
                while max(request.content_length or 0, len(body)) <= options.max_body:
                    if not (chunk := await request.content.readany()):
                        return bytes(body)
                    body += chunk
                    self._arriving += len(chunk)
                    if self._arriving > _BODIES * options.max_body:
                        raise overloaded()
        except TimeoutError:
            raise too_late() from None
        except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
            raise invalid("The body is cut short, or not encoded as its headers say.") from None
        finally:
            self._arriving -= len(body)
        raise Refusal(StatusCode.OUT_OF_RANGE, f"The body is over {options.max_body_mb} MB.")

    async def _status(self, request: web.Request) -> web.Response:
        return web.json_response(_as_dict(self._service.status(*_version(request))))

    async def _metadata(self, request: web.Request) -> web.Response:
        name, number = _version(request)
        model = self._service.repository.get(name, number)
        spec = {"name": name, "signature_name": "", "version": str(model.number)}
        metadata = {"signature_def": _as_dict(signature_defs(model))}
        return web.json_response({"model_spec": spec, "metadata": metadata})

    async def _metrics(self, _: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=prometheus_client.generate_latest(), headers=headers)

    async def _health(self, _: web.Request) -> web.Response:
        ready = self._service.ready
        return web.json_response({"ready": ready}, status=200 if ready else 503)


def _version(request: web.Request) -> tuple[str, int | None]:
    number = request.match_info.get("number")
    return request.match_info["name"], None if number is None else int(number)


def _as_dict(message: Any) -> dict[str, Any]:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
