"""The `light` command. `light train` and `python -m light.train` are the same code."""

import argparse
import sys
from importlib import import_module

import light

COMMANDS = {
    "train": "train a click model and export it",
    "compare": "train several models on one job, side by side",
    "tune": "search for better settings of a job",
    "predict": "score a log with an exported model",
    "evaluate": "measure an exported model on a log, or two against each other",
    "serve": "serve exported models, or roll one back",
    "profile": "find a job's bottleneck",
    "kube": "print a Volcano Job for a training run",
    "horovod": "build Horovod for this environment",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "light",
        description="Fast input, training and serving for click models on TensorFlow.",
        epilog="`light COMMAND --help` shows a command's flags.",
    )
    parser.add_argument("--version", action="version", version=f"light {light.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    command = parser.parse_args(sys.argv[1:2]).command
    import_module(f"light.cli.{command}").main(sys.argv[2:])
