"""The default command on a million Criteo-shaped rows, with each network that the manual shows."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import DOCS, Row
from benchmarks.suites import defaults
from benchmarks.workloads import CRITEO, Workload

CORES = 2
NETWORKS = {"the perceptron": None, "DCN-V2": "DcnV2", "DeepFM": "DeepFm"}
SHOWN = (
    ("the whole command", "s"),
    ("training", "thousand rows a second"),
    ("epochs until it stopped", "epochs"),
    ("held-back rows", "% AUC"),
    ("peak memory", "GB"),
    ("`light predict`, the whole command", "s"),
)


def measure(log: Workload, network: str | None) -> dict[tuple[str, str], float]:
    if network is None:
        return defaults.measure(log)
    section = (DOCS / "models.md").read_text().partition("## Your own network")[2]
    source = re.findall("```python\n(.*?)```", section, re.S)[0]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "networks.py")).write_text(f"{source}layers['network'] = {network}()")
        return defaults.measure(log, "--layers", str(file))


def run(quick: bool) -> Iterator[Row]:
    log = replace(defaults.QUICK if quick else CRITEO, parts=4)
    results = {name: measure(log, network) for name, network in NETWORKS.items()}
    for work, unit in SHOWN:
        amounts = {name: [float(figures[work, unit])] for name, figures in results.items()}
        yield Row(work, unit, amounts, {}, ascending=True, amounts=True)
