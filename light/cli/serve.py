"""`light serve`"""

import argparse
import ctypes
import gc
import logging
import math
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from light.cli.command import plain_errors, say, start_tensorflow
from light.errors import InputError
from light.export import versions
from light.serve.options import Options
from light.serve.rollback import roll_back

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def main(arguments: Sequence[str] | None = None) -> None:
    flags = vars(_parser().parse_args(arguments))
    with plain_errors(messages=False):  # a server's log has times, and goes to stderr
        folder = _model_folder(flags.pop("folder"))
        if "rollback" in flags:
            for finding in roll_back(folder, flags["rollback"], start_tensorflow):
                say(finding)
            return
        options = Options(folder, **flags)
        if bool(options.replicas) != (options.role == "front"):
            raise InputError("--role front and --replicas go together.")
        if not versions.servable(folder):
            raise InputError(f"{folder} has no complete version that was not rolled back.")

        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # there is nothing to drain yet
        # oneDNN's ops build and keep a kernel for each shape, and every request has its own.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        start_tensorflow()
        from light.serve.server import serve

        logging.basicConfig(format="%(asctime)s %(message)s", force=True)
        logging.getLogger("light").setLevel(logging.INFO)
        _tune_process()
        serve(options, say)
        logging.shutdown()
        os._exit(0)  # without waiting for a version that is loading, or for unwanted states


def _tune_process() -> None:
    # A full collection of TensorFlow's modules would stop all requests for a long time.
    gc.freeze()
    # Loading a version is Python work, and a request waits this long each time it needs the GIL.
    sys.setswitchinterval(0.0005)
    # Left to itself, malloc comes to put tables on the heap, where each old version leaves a hole.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 2 << 20)
    mallopt(_M_TRIM_THRESHOLD, 16 << 20)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "light serve",
        description="Serves a model folder's newest version with TensorFlow Serving's protocol.",
        argument_default=argparse.SUPPRESS,
    )

    def option(flag: str, kind: Callable[[str], object], metavar: str, text: str) -> None:
        default = getattr(Options, flag.removeprefix("--").replace("-", "_"))
        text += "" if default is None else f" (default: {default})"
        parser.add_argument(flag, type=kind, metavar=metavar, help=text)

    add = parser.add_argument
    add("folder", type=Path, metavar="DIR/model", help="holds a folder for each version")
    add(
        "--rollback",
        nargs="?",
        type=int,
        metavar="VERSION",
        help="do not serve: send the folder's servers back to this version, or to the previous one",
    )
    option("--name", str, "NAME", "the model's name in requests")
    option("--host", str, "ADDRESS", "where to listen")
    option("--port", _port, "PORT", "for gRPC; 0 takes a free one")
    option("--rest-port", _port, "PORT", "for REST, health and metrics; 0 takes a free one")
    option("--poll", _seconds, "SECONDS", "between looks for a new version")
    option("--redis", str, "URL", "share the cache between servers, as in redis://host:6379")
    option("--redis-timeout", _seconds, "SECONDS", "the longest that a request waits for Redis")
    option("--cache-size", _count, "N", "states to keep in this process")
    option("--cache-ttl", _seconds, "SECONDS", "how long a state is kept")
    add("--role", choices=["all", "front", "model"], help="the half to run (default: all)")
    add(
        "--replicas",
        nargs="+",
        action="extend",
        metavar="HOST:PORT",
        help="the --role model servers that a front calls",
    )
    option("--part-size", _count, "N", "requests with more candidates are split")
    option("--max-candidates", _count, "N", "in one request")
    option("--max-body-mb", _count, "MB", "of one request")
    option("--max-requests", _count, "N", "under way at once; more are shed")
    option("--timeout", _seconds, "SECONDS", "the deadline, unless a request has an earlier one")
    option("--read-timeout", _seconds, "SECONDS", "to send REST's headers, or a gRPC message")
    option("--idle-timeout", _seconds, "SECONDS", "to take an answer; on REST, to ask again too")
    return parser


def _model_folder(folder: Path) -> Path:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    if (folder / versions.GRAPH).exists():
        raise InputError(f"{folder} is one version. Name the folder that holds the versions.")
    return folder / "model" if (folder / "model").is_dir() else folder


def _within(kind: type, least: float, most: float, what: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            raise argparse.ArgumentTypeError(f"{text} is not {what}")
        return value

    return parse


_port = _within(int, 0, 65535, "a port")
_count = _within(int, 1, 2**31 - 1, "a whole number above 0")
_seconds = _within(float, 0.001, 1e8, "a number of seconds, 0.001 or more")
