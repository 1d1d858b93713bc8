"""Ends every worker, with the reason, when one of them fails, dies or freezes.

A worker that waits in a collective cannot be interrupted, Horovod does not say whom it waits for,
and MPI waits for ever. So each worker trades heartbeats with rank 0, in a thread that can end it.
"""

import atexit
import os
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import NoReturn

LOST = os.EX_TEMPFAIL
"""The exit status after a worker was lost: starting again may well work."""

_BEAT, _GOODBYE = b".", b"-"  # any other message is an exit status, then the reason


def silence_seconds() -> int:
    """For how long a worker may show no sign of life."""
    return int(os.environ.get("LIGHT_WORKER_TIMEOUT", 30))


def abort(status: int, reason: str) -> NoReturn:
    """Ends the process at once, from any thread."""
    _write_error(reason)
    os._exit(status)


def _write_error(reason: str) -> None:
    """Written directly, since the process ends before a logging handler might flush."""
    with suppress(OSError):
        sys.stdout.flush()
        if reason:
            os.write(2, f"error: {reason}\n".encode(errors="replace"))


class Heartbeat:
    """`links` go from rank 0 to each other rank, or from another rank to rank 0."""

    def __init__(self, rank: int, hosts: list[str], links: dict[Connection, int]) -> None:
        self._rank, self._hosts, self._links = rank, hosts, links
        self._lock = threading.RLock()
        self._silence = dict.fromkeys(links, 0)
        self._watcher = threading.Thread(target=self._watch, name="heartbeat", daemon=True)
        self._watcher.start()
        atexit.register(self._leave)

    def fail(self, reason: str) -> NoReturn:
        """Ends all workers. Only rank 0 prints, so an error that all of them meet shows once."""
        if self._rank != 0:
            reason = f"{self._name(self._rank)}: {reason}"
            self._send(b"\1" + reason.encode(errors="replace"))
            self._watcher.join()  # returns only if rank 0 has left
        self._end(1, reason)

    def _watch(self) -> None:
        limit = silence_seconds()
        while self._links:
            self._send(_BEAT)
            # Counting beats, not time, lets a run that was suspended as a whole go on.
            for link, rank in self._links.items():
                self._silence[link] += 1
                if self._silence[link] > limit:
                    self._end(
                        LOST, f"{self._name(rank)} is frozen or cut off: {limit} s of silence."
                    )
            next_beat = time.monotonic() + 1
            while self._links and (left := next_beat - time.monotonic()) > 0:
                ready = wait(self._links, left)
                for link in [link for link in self._links if link in ready]:
                    self._receive(link)

    def _receive(self, link: Connection) -> None:
        try:
            message = link.recv_bytes()
        except (EOFError, OSError):
            self._end(LOST, f"{self._name(self._links[link])} died.")
        self._silence[link] = 0
        if message == _GOODBYE:
            with self._lock:
                del self._links[link]
        elif message != _BEAT:
            self._end(message[0], message[1:].decode())

    def _end(self, status: int, reason: str) -> NoReturn:
        with self._lock:
            if self._rank == 0:
                # First, since a launcher kills the rest as soon as one worker has ended.
                _write_error(reason)
                self._send(bytes([status]))
                reason = ""
            abort(status, reason)

    def _leave(self) -> None:
        self._lock.acquire()  # never released, so that no later event ends this process as a fault
        self._send(_GOODBYE)

    def _send(self, message: bytes) -> None:
        with self._lock:
            for link in self._links:
                with suppress(OSError):  # shows when the link is read
                    link.send_bytes(message)

    def _name(self, rank: int) -> str:
        return f"rank {rank} on {self._hosts[rank]}"
