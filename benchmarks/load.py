"""Starts a server on the first core, and sends it requests from the others."""

import gc
import itertools
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from benchmarks.harness import ALL_CORES, pin
from light import job as jobs
from light.train import simulate, train

RETRIEVAL = 0.020
_VARIANTS = 32
_SENDERS = 96
_keys = itertools.count()


class Server(NamedTuple):
    call: Callable[[bytes], bytes]
    pid: int


class Visit(NamedTuple):
    """One page view's serialized calls: one that may go before retrieval, and one after."""

    before: bytes | None
    after: bytes

    def anew(self) -> "Visit":
        """With a cache key of its own, so no state is ever used twice."""
        if self.before is None:
            return self
        key = PredictRequest(inputs={"cache_key": {"dtype": "DT_STRING"}})
        key.inputs["cache_key"].string_val.append(b"%d" % next(_keys))
        suffix = key.SerializeToString()
        return Visit(self.before + suffix, self.after + suffix)


def trained_model(folder: Path) -> Path:
    """The model folder of a short run of the default job on the simulated log."""
    job = jobs.load(simulate(folder, train=2000, eval=200))
    job.train.epochs = 1
    train(job, folder / "run")
    gc.freeze()  # a full collection in the sender would count as the server's latency
    return folder / "run" / "model"


def on_server_core(module: str, *arguments: object) -> subprocess.Popen[str]:
    """Also moves this process off that core, if there is another."""
    pin(1)
    command = [sys.executable, "-m", module, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), ALL_CORES[1:] or ALL_CORES)
    return process


@contextmanager
def serving(module: str, *arguments: object) -> Iterator[Server]:
    with on_server_core(module, *arguments) as process:
        try:
            address = re.findall(r"gRPC on (\S+),", process.stdout.readline())[0]
            with grpc.insecure_channel(address) as channel:
                call = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
                yield Server(call, process.pid)
        finally:
            process.kill()


def visits(form: str, candidates: int, history: int) -> list[Visit]:
    """The same requests in each form: "rank" after prepare, "serving_default", or "rows"."""
    random = np.random.default_rng(0)

    def visit() -> Visit:
        def ids(kinds: int, *size: int) -> np.ndarray:
            return random.integers(kinds, size=size)

        user = {"user_id": ids(10**6), "liked_item": ids(10**6, history)}
        user["liked_category"] = ids(24, history)
        shared = user | {"query": np.array(f"query {ids(240)}"), "query_category": ids(24)}
        shared |= {"organic_item": ids(10**6, 6), "organic_category": ids(24, 6)}
        ads = {"item_id": ids(10**6, candidates), "category": ids(24, candidates)}
        ads |= {"brand": ids(16, candidates), "price": random.random(candidates, np.float32)}
        if form == "rows":
            shared = {name: np.stack([values] * candidates) for name, values in shared.items()}
        before = _message("prepare", user) if form == "rank" else None
        return Visit(before, _message(form, shared | ads))

    return [visit() for _ in range(2 if form == "rows" else _VARIANTS)]


def open_loop(server: Server, visits: list[Visit], rate: float, seconds: float) -> np.ndarray:
    """Poisson arrivals that wait for nothing. Gives the seconds from when each retrieval was due
    to end until its scores are back, so a sender that falls behind counts against the server."""
    gaps = np.random.default_rng(next(_keys)).exponential(1 / rate, round(rate * seconds))
    arrivals = iter(enumerate((time.perf_counter() + 0.1 + np.cumsum(gaps)).tolist()))
    latencies = np.empty(len(gaps))

    def send(_: int) -> None:
        for index, arrival in arrivals:
            visit = visits[index % len(visits)].anew()
            if visit.before:
                _sleep_until(arrival)
                server.call(visit.before)
            _sleep_until(arrival + RETRIEVAL)
            server.call(visit.after)
            latencies[index] = time.perf_counter() - arrival - RETRIEVAL

    with ThreadPoolExecutor(_SENDERS) as senders:
        list(senders.map(send, range(_SENDERS)))
    return latencies


def closed_loop(server: Server, visits: list[Visit], seconds: float, senders: int = 8) -> int:
    """Keeps the server busy, and counts the visits that it completes."""
    end = time.perf_counter() + seconds

    def send(_: int) -> int:
        count = 0
        while time.perf_counter() < end:
            for body in filter(None, visits[count % len(visits)].anew()):
                server.call(body)
            count += 1
        return count

    with ThreadPoolExecutor(senders) as pool:
        return sum(pool.map(send, range(senders)))


def one_at_a_time(server: Server, visits: list[Visit]) -> float:
    """The median seconds of the calls after retrieval, made back to back, each with its state."""
    latencies, visits = [], [visit.anew() for visit in visits * 3]
    for before in filter(None, (visit.before for visit in visits)):
        server.call(before)
    time.sleep(0.1)
    for visit in visits:
        start = time.perf_counter()
        server.call(visit.after)
        latencies.append(time.perf_counter() - start)
    return float(np.median(latencies))


def _message(signature: str, inputs: dict[str, np.ndarray]) -> bytes:
    protos = {name: tf.make_tensor_proto(values) for name, values in inputs.items()}
    spec = {"name": "light", "signature_name": signature}
    return PredictRequest(model_spec=spec, inputs=protos).SerializeToString()


def _sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.perf_counter(), 0))
