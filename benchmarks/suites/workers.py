"""Two workers of one core each, beside one and beside TensorFlow's own strategy, at one global
batch size. From the cost of the second worker it projects that of more."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import ALL_CORES, Row, race
from benchmarks.residents import Resident, living
from benchmarks.steps import BATCH
from benchmarks.suites import pcdf
from benchmarks.trainer import Pass, coarse_job
from benchmarks.workloads import CACHE, COARSE, LABEL
from light import job as jobs
from light.logs.simulator import simulate
from light.workers import Placement, rendezvous

CORES = 2
LOOPBACK = "127.0.0.1"
TRAINER = "benchmarks.trainer:trainer"
ONE, TWO, MIRRORED = "one worker", "Light, two workers", "MultiWorkerMirroredStrategy"


def long_job(batches: int) -> jobs.Job:
    """The pcdf suite's requests, whose histories are up to 1,024 long, in two files."""
    folder, features = CACHE / f"long-histories-{batches}", pcdf.ARCHITECTURE.features
    if not (folder / "part-1").exists():
        folder.mkdir(parents=True, exist_ok=True)
        tables = []
        for batch in pcdf.requests(BATCH // pcdf.ADS, batches):
            requests = np.arange(BATCH) // pcdf.ADS
            columns = {"request": requests + len(tables) * BATCH, LABEL: batch[LABEL].numpy()}
            for feature in features:
                values = pa.array(list(batch[feature.name].numpy()))
                columns[feature.name] = values if feature.group == "ad" else values.take(requests)
            tables.append(pa.table(columns))
        for index in (0, 1):
            pq.write_table(pa.concat_tables(tables[index::2]), folder / f"part-{index}", BATCH)
    fields = {
        f.name: {"group": f.group}
        | ({"like": f.like} if f.like else {"kind": "id", "buckets": f.buckets})
        for f in features
    }
    data = {"train": str(folder), "label": LABEL, "request": "request"}
    return jobs.validate({"data": data, "features": fields, "model": {"category": "category"}})


def simulated_job(requests: int) -> jobs.Job:
    folder = CACHE / f"simulated-{requests}"
    if not (folder / "job.yaml").exists():
        simulate(folder, requests, 1)
    return jobs.load(folder / "job.yaml")


def mirrored_workers(files: list[str]) -> list[Resident]:
    with socket.create_server((LOOPBACK, 0)) as one, socket.create_server((LOOPBACK, 0)) as other:
        ports = [server.getsockname()[1] for server in (one, other)]
    factory = "benchmarks.baselines.mirrored:worker"
    return [Resident(factory, (files, ports, r, BATCH), ALL_CORES[r]) for r in range(2)]


def compare(work: str, job: jobs.Job, targets: dict[str, float]) -> Iterator[Row]:
    with ExitStack() as stack:
        port = stack.enter_context(rendezvous.serving(LOOPBACK))
        places = [
            Placement("gloo", r, 2, r, 2).gloo_variables(LOOPBACK, port, "lo") for r in (0, 1)
        ]
        pair = [Resident(TRAINER, (job,), *where) for where in zip(ALL_CORES, places, strict=False)]
        two = stack.enter_context(living(*pair))
        one = stack.enter_context(living(Resident(TRAINER, (job,), ALL_CORES[0])))
        contenders = {TWO: lambda: two.run()[0].rows, ONE: lambda: one.run()[0].rows}
        # Its server listens on every interface, so it runs only where loopback is the only one.
        if MIRRORED in targets and set(rendezvous.interfaces()) == {"lo"}:
            mirrored = stack.enter_context(living(*mirrored_workers(job.data.train)))
            contenders[MIRRORED] = lambda: mirrored.run()[0]
        row = race(work, "rows", contenders, targets)
    yield from with_projections(row, two.results)


def with_projections(row: Row, passes: list[Pass]) -> Iterator[Row]:
    """With each worker keeping its batch, a step of n workers is taken to last

        alone + waiting + (n - 1) * (transfer + applying)

    so each further worker costs every other what the second did: its rows, to receive and apply.
    """
    kind, steps = row.work, passes[0].steps
    seconds = np.array([[step.communication_seconds for step in each.steps] for each in passes])
    transfer = seconds.min(axis=0).mean()  # the slower worker of a step waits for nobody
    waiting = seconds.mean() - transfer
    rows = passes[0].rows / len(steps) / 2
    alone, pair = rows / row.median(ONE), 2 * rows / row.median(TWO)
    applying = max(pair - alone - waiting - transfer, 0)
    megabytes = np.mean([step.communication_bytes for step in steps]) / 1e6
    row.work = (
        f"{kind}; ms a step: alone {alone * 1e3:.1f}, waiting {waiting * 1e3:.1f}, "
        f"transfer {transfer * 1e3:.1f} ({megabytes:.2f} MB), applying {applying * 1e3:.1f}"
    )
    yield row
    for count in (8, 64):
        rate = count * rows / (alone + waiting + (count - 1) * (transfer + applying))
        rates = {f"{count} workers": [rate], ONE: row.rates[ONE]}
        yield Row(f"{kind}, PROJECTED and not run", "rows", rates, {})


def run(quick: bool) -> Iterator[Row]:
    job = long_job(4 if quick else 24)
    for batch in (BATCH, 2 * BATCH):
        job.train.batch_size = batch
        yield from compare(f"pcdf, long histories, {batch:,} rows", job, {ONE: 1.7})
    yield from compare("pcdf, simulated log", simulated_job(4_000 if quick else 12_000), {ONE: 1.7})
    yield from compare("coarse", coarse_job(COARSE.files()[: 4 if quick else None]), {MIRRORED: 3})
