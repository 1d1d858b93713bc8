"""A TCP proxy on loopback whose answers can be delayed, frozen or cut."""

import contextlib
import socket
import threading
from collections.abc import Callable
from typing import Self

Gate = Callable[[int], None]
"""Sees the size of each piece of an answer first. It may wait, or raise OSError to hang up."""


class Proxy:
    def __init__(self, upstream: tuple[str, int], address: tuple[str, int] = ("127.0.0.1", 0)):
        self.new_gate: Callable[[], Gate] = lambda: lambda size: None  # called for each connection
        self._upstream = upstream
        self._listener = socket.create_server(address)
        self._sockets: set[socket.socket] = set()
        self.port = self._listener.getsockname()[1]

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _hang_up(self._listener)
        self._listener.close()
        self.drop_connections()

    def drop_connections(self) -> None:
        _hang_up(*self._sockets.copy())

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with (
            contextlib.suppress(OSError),
            client,
            socket.create_connection(self._upstream) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.add(client)
            requests = threading.Thread(target=_pump, args=[client, server], daemon=True)
            requests.start()
            _pump(server, client, self.new_gate())
            requests.join()
            self._sockets.discard(client)


def _pump(source: socket.socket, target: socket.socket, gate: Gate = lambda size: None) -> None:
    buffer = memoryview(bytearray(256 << 10))
    try:
        while size := source.recv_into(buffer):
            gate(size)
            target.sendall(buffer[:size])
        target.shutdown(socket.SHUT_WR)  # the other direction may go on
    except OSError:
        _hang_up(source, target)


def _hang_up(*sockets: socket.socket) -> None:
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
