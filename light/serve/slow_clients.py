"""Time limits for clients that stop half-way through a request, or never take their answer."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, cast

import grpc

from light.serve.options import Options

_SWEEP_SECONDS = 0.5  # a timer for each call would cost more than this lateness does


class HttpConnection(asyncio.Protocol):
    """Wraps aiohttp's protocol, and times the connection out while no handler is running."""

    def __init__(self, inner: asyncio.Protocol, options: Options) -> None:
        self._inner, self._options = inner, options
        self._idle = self._lost = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._abort_after(self._options.read_timeout)
        self._inner.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._idle:  # only a request's first bytes set the timer, so trickling gains nothing
            self._idle = False
            self._timer.cancel()
            self._abort_after(self._options.read_timeout)
        self._inner.data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._lost = True
        self._timer.cancel()
        self._inner.connection_lost(error)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    @contextmanager
    def handling(self) -> Iterator[None]:
        """From the end of a request's headers to its answer, when its own deadline applies."""
        self._idle = False
        self._timer.cancel()
        try:
            yield
        finally:
            self._idle = True
            if not self._lost:
                self._abort_after(self._options.idle_timeout)

    def _abort_after(self, seconds: float) -> None:
        # `close` would wait for the client to read what is left of an answer.
        self._timer = asyncio.get_running_loop().call_later(seconds, self._transport.abort)


class GrpcLimits(grpc.ServerInterceptor):
    """gRPC lets a call with no deadline hold a thread for as long as its message does not come.

    So each method is run as one that takes a stream, which can be cancelled while it waits.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self._due: dict[grpc.ServicerContext, float] = {}
        self._limited = cache(self._limit)

    def server_options(self) -> list[tuple[str, int]]:
        """Closes connections that stall before a call begins: such a client answers no ping."""
        milliseconds = min(int(self._options.read_timeout * 1000), 2**31 - 2)
        return [
            ("grpc.server_handshake_timeout_ms", milliseconds),
            ("grpc.keepalive_time_ms", milliseconds),
            ("grpc.keepalive_timeout_ms", milliseconds),
            ("grpc.http2.ping_timeout_ms", milliseconds),
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.max_pings_without_data", 0),
        ]

    async def cancel_overdue(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            for context, due in self._due.copy().items():
                if due < time.monotonic():
                    context.cancel()

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        handler = continuation(details)
        return handler and self._limited(handler)

    def _limit(self, handler: Any) -> Any:
        method = handler.unary_unary or handler.unary_stream

        @wraps(method)  # gRPC reads attributes of the health service's Watch
        def limited(messages: Iterator[Any], context: grpc.ServicerContext, *rest: Any) -> Any:
            self._due[context] = time.monotonic() + self._options.read_timeout
            try:
                message = next(messages, None)
            finally:
                del self._due[context]
            if message is None:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "The call has no message.")
            answer = method(message, context, *rest)
            if handler.unary_unary:
                self._due[context] = time.monotonic() + self._options.idle_timeout
                if not context.add_callback(lambda: self._due.pop(context)):
                    del self._due[context]
            return answer

        streaming = grpc.stream_stream_rpc_method_handler
        make = grpc.stream_unary_rpc_method_handler if handler.unary_unary else streaming
        return make(limited, handler.request_deserializer, handler.response_serializer)
