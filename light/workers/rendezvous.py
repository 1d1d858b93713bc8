"""Where workers leave their addresses for each other, before Horovod connects them."""

import http.client
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from typing import Any

from light.errors import InputError
from light.workers.ranks import Placement

VOLCANO_PORT = 29_400
_POLL_SECONDS = 0.05


def require_horovod() -> None:
    if find_spec("horovod") is None:
        raise InputError("Several workers need Horovod. Build it once: python -m light.horovod")


@contextmanager
def serving(host: str, port: int = 0) -> Iterator[int]:
    """Horovod's own server, but on one address, not on all. Yields its port."""
    from horovod.runner.http.http_server import RendezvousHandler, RendezvousHTTPServer

    class Server(RendezvousHTTPServer):
        request_queue_size = 1024
        daemon_threads = True

        def handle_error(self, *_: Any) -> None:
            """A worker that died in mid-request is reported elsewhere."""

    with Server((host, port), RendezvousHandler, verbose=False) as server:
        threading.Thread(target=server.serve_forever, args=[_POLL_SECONDS], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def missing_ranks(host: str, port: int, own: Placement, seconds: float) -> list[int]:
    """Reports this worker present, and waits for the others. Returns those that did not come."""

    def ask(method: str, rank: int) -> bool:
        with closing(http.client.HTTPConnection(host, port, timeout=5)) as connection:
            connection.request(method, f"/present/{rank}")
            return connection.getresponse().status == http.client.OK

    missing = list(range(own.size))
    for _ in _attempts(seconds):
        with suppress(OSError):  # the server may be in a pod that is still starting
            if own.rank in missing:
                ask("PUT", own.rank)
            while missing and ask("GET", missing[0]):
                del missing[0]
        if not missing:
            return []
    try:
        return [rank for rank in missing if not ask("GET", rank)]
    except OSError:
        return [0]


def resolve(name: str, seconds: float) -> str:
    """The address of a pod, whose name is not known until it runs."""
    for _ in _attempts(seconds):
        with suppress(socket.gaierror):
            return socket.gethostbyname(name)
    raise InputError(f'The name of rank 0, "{name}", did not resolve within {seconds} s.')


def interface_towards(host: str) -> str:
    """The name of the network interface by which this machine reaches `host`."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((host, VOLCANO_PORT))  # picks a route, and sends nothing
        own = probe.getsockname()[0]
    return next(name for name, address in interfaces().items() if address == own)


def interfaces() -> dict[str, str]:
    """The first IPv4 address of each network interface."""
    import psutil  # comes with Horovod

    return {
        name: entry.address
        for name, entries in psutil.net_if_addrs().items()
        for entry in reversed(entries)
        if entry.family == socket.AF_INET
    }


def _attempts(seconds: float) -> Iterator[None]:
    """Yields ever more seldom, for `seconds`. Time spent suspended does not count."""
    pause = _POLL_SECONDS
    while seconds > 0:
        started = time.monotonic()
        yield
        time.sleep(pause)
        seconds -= min(time.monotonic() - started, 10)
        pause = min(pause * 1.05, 2)
