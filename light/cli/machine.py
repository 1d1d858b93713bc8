"""Starts the workers that a command's flags ask for, and gives each its card and its group."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from light import gpu, workers
from light.cli.command import say, start_tensorflow
from light.errors import InputError


def must_launch(flags: argparse.Namespace) -> bool:
    """Whether this process is to start workers, and is not one of them. Checks the flags."""
    own = workers.placement()
    if flags.gpu_memory is not None:
        gpu.Memory.parse(flags.gpu_memory)
    if own.launcher and flags.workers not in (None, own.size):
        raise InputError(
            f"--workers is {flags.workers}, but {own.size} were started. Leave it out."
        )
    return own.launcher is None and ((flags.workers or 1) > 1 or bool(flags.restarts))


def launch(module: str, flags: argparse.Namespace, arguments: list[str]) -> int:
    command = [sys.executable, "-m", module, *arguments]
    return workers.launch(command, flags.workers or 1, flags.restarts or 0)


@contextmanager
def joined(flags: argparse.Namespace) -> Iterator[workers.Group]:
    card = gpu.claim(flags.gpu_memory, start_tensorflow=start_tensorflow)
    if workers.placement().size > 1:
        start_tensorflow()  # or Horovod would import it, with all its messages
    group = workers.join()
    with group.together():
        if group.is_chief and card:
            say(f"Training on {card.uuid}.")
        elif group.is_chief and (flags.gpu_memory or flags.mixed_precision):
            say("There is no GPU, so --gpu-memory and --mixed-precision have no effect.")
        yield group
