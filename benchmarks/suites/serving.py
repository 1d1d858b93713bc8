"""`python -m light.serve` on one core, under load from another process on a second core."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from benchmarks import load
from benchmarks.harness import DOCS, Row, race
from benchmarks.load import Server, visits

CORES = 2
CANDIDATES = 300
HISTORIES = (128, 256, 512, 1024)
DEPLOYMENTS = {"parallel": "rank", "serial": "serving_default"}
ROUNDS = 3
PLOT = DOCS / "serving-latency.png"

Curves = dict[tuple[str, int], list[np.ndarray]]
"""For each deployment and history length, each round's latencies."""


def throughput(light: Server, plain: Server, history: int, seconds: float) -> Row:
    contenders = {
        "Light, prepare and rank": (light, "rank"),
        "plain server, a row a candidate": (plain, "rows"),
        "plain server, serving_default": (plain, "serving_default"),
        "Light, serving_default": (light, "serving_default"),
    }
    runs, scores = {}, []
    for name, (server, form) in contenders.items():
        sent = visits(form, CANDIDATES, history)
        answer = PredictResponse.FromString(server.call(sent[0].anew().after))
        scores.append(tf.make_ndarray(answer.outputs["score"]))
        np.testing.assert_allclose(scores[-1], scores[0], atol=1e-5)
        runs[name] = partial(load.closed_loop, server, sent, seconds, 2 if form == "rows" else 8)
    targets = {"plain server, a row a candidate": 5}
    return race(f"peak load, history of {history:,}", "requests", runs, targets)


def latencies(server: Server, histories: tuple[int, ...], rate: float, seconds: float) -> Curves:
    curves: Curves = {(name, history): [] for name in DEPLOYMENTS for history in histories}
    for _ in range(ROUNDS):
        for (name, history), rounds in curves.items():
            sent = visits(DEPLOYMENTS[name], CANDIDATES, history)
            rounds.append(load.open_loop(server, sent, rate, seconds))
    return curves


def plot(curves: Curves, rate: float) -> None:
    figure = Figure((8, 3.2), layout="constrained")
    for axes, percentile in zip(figure.subplots(1, 2), (50, 99), strict=True):
        for name in DEPLOYMENTS:
            pooled = [np.concatenate(curves[name, history]) for history in HISTORIES]
            points = [np.percentile(each, percentile) * 1000 for each in pooled]
            axes.plot(HISTORIES, points, "o-", label=name)
        axes.set(title=f"p{percentile}", xlabel="behaviours in the history", xticks=HISTORIES)
        axes.set(ylabel="ms after retrieval", ylim=(0, axes.get_ylim()[1] * 1.1))
        axes.legend()
    figure.suptitle(f"{CANDIDATES} candidates, {rate:.0f} requests a second, one core")
    figure.savefig(PLOT, dpi=110)


def back_to_back(server: Server, candidates: int, contenders: dict[str, tuple[str, int]]) -> dict:
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, (form, history) in contenders.items():
            rates[name].append(1 / load.one_at_a_time(server, visits(form, candidates, history)))
    return rates


def against_deepctr(server: Server) -> Row:
    rates = back_to_back(server, 500, {"Light, rank over gRPC": ("rank", 1024)})
    with load.on_server_core("benchmarks.baselines.deepctr_scoring", 500) as process:
        theirs = json.loads(process.stdout.readlines()[-1])
    return Row("500 candidates", "ms", rates | theirs, dict.fromkeys(theirs, 20))


def run(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        model = load.trained_model(Path(folder))
        with load.serving("light.serve", model, "--port", 0, "--rest-port", 0) as light:
            with load.serving("benchmarks.baselines.plain_server", model / "1") as plain:
                peak = throughput(light, plain, 1024, 0.5 if quick else 1)
                yield peak
                if not quick:
                    yield throughput(light, plain, 128, 1)

            shown = {
                f"{name}, history of {history:,}": (name, history)
                for name in DEPLOYMENTS
                for history in (1024, 128)
            }
            flat = {"parallel, history of 128": 1 / 1.1}
            forms = {label: (DEPLOYMENTS[name], size) for label, (name, size) in shown.items()}
            yield Row("p50, one call at a time", "ms", back_to_back(light, CANDIDATES, forms), flat)

            rate = peak.median("Light, prepare and rank") / 2
            curves = latencies(light, (128, 1024) if quick else HISTORIES, rate, 2)
            for percentile, targets in ((50, flat), (99, {"10 ms": 1})):
                rates = {
                    label: [1 / np.percentile(each, percentile) for each in curves[key]]
                    for label, key in shown.items()
                }
                rates |= {"10 ms": [100]} if "10 ms" in targets else {}
                yield Row(f"p{percentile} at {rate:.0f} requests/s", "ms", rates, targets)
            if not quick:
                plot(curves, rate)
            if find_spec("deepctr"):
                yield against_deepctr(light)
