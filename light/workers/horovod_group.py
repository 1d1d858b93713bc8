"""A group of several workers."""

import os
import secrets
import socket
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf
from pydantic import ConfigDict, TypeAdapter

from light.data.faults import plain_message
from light.workers.group import Group, T
from light.workers.heartbeat import Heartbeat
from light.workers.rendezvous import interfaces
from light.workers.scheduling import batch_scheduling

_JSON = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_DIAGNOSIS_SECONDS = 3  # enough for the heartbeat to notice a lost worker


class HorovodGroup(Group):
    """Values travel as JSON, never as pickles."""

    def __init__(self) -> None:
        with batch_scheduling():
            hvd.init()
        self.rank, self.size = hvd.rank(), hvd.size()
        hosts = self.all_gather(str, socket.gethostname())
        self._heartbeat = Heartbeat(self.rank, hosts, self._link_with_chief(hosts[0]))

    def broadcast(self, schema: Any, compute: Callable[[], T]) -> T:
        own = [compute()] if self.is_chief else []
        gathered = self._all_gather_json(schema, own)
        return (own or gathered)[0]

    def all_gather(self, schema: Any, value: T) -> list[T]:
        return self._all_gather_json(schema, [value])

    def concatenate(self, values: np.ndarray) -> np.ndarray:
        with tf.device("CPU"):
            return hvd.allgather(tf.constant(values)).numpy()

    def copy_from(self, rank: int, variables: Sequence[tf.Variable]) -> None:
        for variable in variables:
            variable.assign(hvd.broadcast(variable, rank))

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, tf.errors.UnknownError):
                time.sleep(_DIAGNOSIS_SECONDS)  # a broken collective: the heartbeat knows the cause
            self._heartbeat.fail(plain_message(error) or traceback.format_exc())

    def _all_gather_json(self, schema: Any, values: list[T]) -> list[T]:
        adapter = TypeAdapter(list[schema], config=_JSON)
        line = np.frombuffer(adapter.dump_json(values) + b"\n", np.uint8)
        lines = self.concatenate(line).tobytes().splitlines()
        return [value for line in lines for value in adapter.validate_json(line)]

    def _link_with_chief(self, chief_host: str) -> dict[Connection, int]:
        """The chief listens only until all are linked, and only where Horovod does."""
        secret = self.broadcast(bytes, secrets.token_bytes)
        announced = tuple[str, int]
        if not self.is_chief:
            host, port = self.broadcast(announced, lambda: ("", 0))
            link = Client((host or chief_host, port), authkey=secret)
            link.send_bytes(b"%d" % self.rank)
            return {link: 0}
        host = interfaces().get(os.environ.get("HOROVOD_GLOO_IFACE", ""), "")
        if hvd.local_size() == self.size:
            host = "127.0.0.1"
        links: dict[Connection, int] = {}
        with Listener((host, 0), backlog=self.size, authkey=secret) as listener:
            self.broadcast(announced, lambda: (host, int(listener.address[1])))
            while len(links) < self.size - 1:
                with suppress(AuthenticationError, EOFError, ConnectionError):
                    link = listener.accept()
                    links[link] = int(link.recv_bytes())
        return links
