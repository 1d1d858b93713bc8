"""`light horovod`"""

import argparse
from collections.abc import Sequence

from light.cli.command import plain_errors
from light.horovod.wheel import install

DESCRIPTION = """Builds Horovod for the TensorFlow in this environment, and installs it. The wheel
is cached, and installed only if it loads. MPI is used if it is found. HOROVOD_* variables are
passed on to the build, but NCCL is not offered: gradients travel through host memory."""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("light horovod", description=DESCRIPTION)
    parser.add_argument("--rebuild", action="store_true", help="do not use the cached wheel")
    flags = parser.parse_args(arguments)
    with plain_errors():
        install(flags.rebuild)
