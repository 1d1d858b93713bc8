"""A server's life: load, listen, watch the model folder, drain."""

import asyncio
import logging
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

import grpc
from aiohttp import web
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from light.errors import InputError
from light.serve.grpc_api import grpc_server
from light.serve.options import Options
from light.serve.rest_api import RestApi
from light.serve.service import Service
from light.serve.slow_clients import GrpcLimits, HttpConnection

_NOTICE = 0.5  # seconds between failing health checks and closing the ports

log = logging.getLogger(__name__)


def serve(options: Options, announce: Callable[[str], None]) -> None:
    """Serves until SIGTERM or SIGINT, which it handles, and then answers the requests under way.

    `announce` gets a line with the addresses, once they are open.
    """
    service = Service(options)
    service.repository.poll()
    if not service.ready and options.role != "front":
        raise InputError(f"No version in {options.folder} can be served.")
    asyncio.run(_listen(service, announce))


async def _listen(service: Service, announce: Callable[[str], None]) -> None:
    options, stop = service.options, asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    host = f"[{options.host}]" if ":" in options.host else options.host
    limits = GrpcLimits(options)
    server, rest = grpc_server(service, limits), RestApi(service)
    sweeping = asyncio.create_task(limits.cancel_overdue())
    report_health = _add_health(server, service)
    runner = web.AppRunner(
        rest.app, access_log=None, shutdown_timeout=1, keepalive_timeout=options.idle_timeout
    )
    await runner.setup()
    protocol: Any = runner.server
    try:
        port = server.add_insecure_port(f"{host}:{options.port}")
    except RuntimeError:
        raise InputError(f"Cannot listen on {host}:{options.port}. Is --port in use?") from None
    server.start()
    try:
        site = await asyncio.get_running_loop().create_server(
            lambda: HttpConnection(protocol(), options),
            options.host,
            options.rest_port,
            backlog=1024,
        )
    except OSError as error:
        server.stop(None)
        raise InputError(f"Cannot listen on --rest-port {options.rest_port}: {error}") from None
    threading.Thread(target=_watch, args=(service, report_health), daemon=True).start()
    rest_port = site.sockets[0].getsockname()[1]
    announce(f"gRPC on {host}:{port}, REST on http://{host}:{rest_port}")

    await stop.wait()
    log.info("Draining.")
    service.draining = True
    report_health()
    await asyncio.sleep(_NOTICE)
    stopped = server.stop(options.timeout)
    site.close()
    while rest.open_requests or not stopped.is_set():
        await asyncio.sleep(0.01)
    sweeping.cancel()
    await runner.cleanup()


def _add_health(server: grpc.Server, service: Service) -> Callable[[], None]:
    """Adds gRPC's standard health service. Returns what brings it up to date."""
    servicer, answer = health.HealthServicer(), health_pb2.HealthCheckResponse
    health_pb2_grpc.add_HealthServicer_to_server(servicer, server)

    def report() -> None:
        servicer.set("", answer.SERVING if service.ready else answer.NOT_SERVING)

    report()
    return report


def _watch(service: Service, report_health: Callable[[], None]) -> None:
    while not service.draining:
        time.sleep(service.options.poll)
        try:
            service.repository.poll()
        except OSError as error:
            log.warning("Cannot look for new versions: %s", error)
        report_health()
