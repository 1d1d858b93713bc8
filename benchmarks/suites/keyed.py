"""The coarse step on keyed tables: against hashed ones, and against peers without collisions.

LIGHT_TFRA_PYTHON names a Python that has tensorflow-recommenders-addons.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec

import keras
import numpy as np
import tensorflow as tf

from benchmarks import steps
from benchmarks.baselines.weights import RATES, CoarseWeights
from benchmarks.harness import Row, Run, check_close, race
from benchmarks.suites.coarse import light_batches, torch_epoch
from benchmarks.workloads import BUCKETS, COARSE, LABEL, VARIED, Workload
from light.data.specs import KEYS
from light.models import ClickModel


def new_model(log: Workload, buckets: int) -> ClickModel:
    """With no buckets it is keyed. Its rows are zero, and its dense weights always the same."""
    keras.utils.set_random_seed(0)
    return ClickModel(steps.coarse(log, buckets))


def against_hashed(name: str, log: Workload, files: list[str], buckets: int) -> Row:
    def epoch(buckets: int) -> tuple[ClickModel, Run]:
        model, batches = new_model(log, buckets), light_batches(files, buckets or KEYS, log).cache()
        return model, steps.epoch(steps.light_step(model), batches)

    growing, first_pass = epoch(0)
    table = growing.encoder.tables["keyed"]
    with table.snapshot() as chunks:
        empty = list(chunks)
    contenders = {
        "keyed": epoch(0)[1],
        "hashed": epoch(buckets)[1],
        "keyed, from empty tables": lambda: table.load(empty) or first_pass(),
    }
    return race(f"the step alone, {name}", "rows", contenders, {"hashed": 0.85})


def against_peers(files: list[str]) -> Row:
    batches = light_batches(files, KEYS, VARIED).cache()
    listed, ours = list(batches), steps.light_step(new_model(VARIED, 0))
    weights = CoarseWeights.of(new_model(VARIED, BUCKETS), VARIED)
    losses = {"Light": steps.first_losses(ours, listed[0])}
    contenders = {"Light": steps.epoch(ours, batches)}
    if find_spec("torchrec"):
        from benchmarks.baselines.torch_step import managed_collisions

        # It admits new ids only at each interval, which is far faster when that is long.
        prompt, tuned = (managed_collisions(VARIED, weights, n) for n in (1, len(listed)))
        losses["TorchRec"] = steps.first_losses(prompt.step, prompt.prepare(listed[0]))
        contenders["TorchRec managed collisions"] = torch_epoch(tuned, listed)
    row = race("the step alone, peers", "rows", contenders)
    if python := os.environ.get("LIGHT_TFRA_PYTHON"):
        result = on_tfra(python, weights, listed)
        losses["TFRA"], row.rates["TFRA dynamic embeddings"] = result["losses"], result["rates"]
    check_close(losses, steps.TOLERANCE)
    row.targets = dict.fromkeys(list(row.rates)[1:], 3)
    return row


def on_tfra(python: str, weights: CoarseWeights, batches: list[steps.Batch]) -> dict[str, list]:
    def stacked(names: tuple[str, ...]) -> np.ndarray:
        return np.stack([tf.stack([batch[name] for name in names], 1) for batch in batches])

    arrays = {"keys": stacked(VARIED.ids), "numbers": stacked(VARIED.numbers), "dim": steps.DIM}
    arrays |= {
        "labels": stacked((LABEL,))[..., 0],
        "rates": [RATES.dense, RATES.table, RATES.damping],
    }
    for number, layer in enumerate(weights.layers):
        arrays |= {f"kernel_{number}": layer.kernel, f"bias_{number}": layer.bias}
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **arrays)
        command = [python, "-m", "benchmarks.baselines.tfra_step", file.name]
        return json.loads(subprocess.check_output(command).splitlines()[-1])


def run(quick: bool) -> Iterator[Row]:
    varied = VARIED.files("parquet")
    yield against_hashed("coarse", COARSE, COARSE.files()[: 2 if quick else None], BUCKETS)
    yield against_hashed("26 ids", VARIED, varied[: 1 if quick else None], 1_000_003)
    yield against_peers(varied[:1])
