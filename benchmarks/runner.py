"""Runs a suite in a process of its own, pinned to the cores that it asks for."""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

from pydantic import TypeAdapter

from benchmarks.harness import Row, pin
from light.cli.command import start_tensorflow

# These start a baseline's server that cannot be told to listen on loopback only.
OFFLINE = {"workers"}
_OWN_NETWORK = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]
_ROWS = TypeAdapter(list[Row])


def in_own_process(name: str, quick: bool) -> list[Row]:
    offline = name in OFFLINE and subprocess.call([*_OWN_NETWORK, "true"]) == 0
    with tempfile.NamedTemporaryFile() as result:
        command = [sys.executable, "-m", __name__, name, result.name, *["quick"] * quick]
        subprocess.check_call([*_OWN_NETWORK, *command] if offline else command)
        return _ROWS.validate_json(result.read())


def _run(name: str, result: str, quick: str = "") -> None:
    start_tensorflow()
    suite = importlib.import_module(f"benchmarks.suites.{name}")
    pin(getattr(suite, "CORES", 1))
    Path(result).write_bytes(_ROWS.dump_json(list(suite.run(bool(quick)))))


if __name__ == "__main__":
    _run(*sys.argv[1:])
