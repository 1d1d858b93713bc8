"""`light evaluate`"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

import light.data
from light.cli.command import plain_errors, start_tensorflow
from light.data.stores import atomic
from light.errors import InputError
from light.evaluate.plot import FORMATS, draw_calibration
from light.evaluate.tables import tables
from light.export import versions

_OPTIONS = ("by", "importance", "label", "request", "user", "weight", "negative_rate")
_WIDTH = 240  # so that no figure is cut short


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "light evaluate",
        "light evaluate MODEL [OTHER] --data FILES [--by COLUMN] [--importance] [--json FILE]",
        "Measures an exported model on a log, or two against each other.",
    )
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a run's folder, its model/, or one version")
    add("other", type=Path, nargs="?", metavar="OTHER", help="a model to set it against")
    add("--data", nargs="+", action="extend", required=True, metavar="FILES", help="the log")
    add("--by", nargs="+", action="extend", default=[], metavar="COLUMN", help="also by its values")
    add("--importance", action="store_true", help="also what each feature is worth")
    add("--json", type=Path, metavar="FILE", help="write all figures here")
    add("--plot", type=Path, metavar="FILE.png", help="draw the calibration curve")
    add = parser.add_argument_group("the log").add_argument
    for role in ("label", "request", "user"):
        add(f"--{role}", metavar="COLUMN", help="default: as in training")
    add("--weight", metavar="COLUMN", help="default: each row counts once")
    add("--negative-rate", type=float, default=1, metavar="SHARE", help="of non-clicks it has kept")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    flags = parse(arguments)
    with plain_errors():
        _check(flags)
        start_tensorflow()
        from light.cli.progress import Bar
        from light.evaluate.report import evaluate

        options = {name: getattr(flags, name) for name in _OPTIONS}
        with Bar() as bar:
            report = evaluate(flags.model, flags.data, flags.other, **options, progress=bar.advance)
        console = Console(width=_WIDTH, highlight=False, markup=False, emoji=False)
        for each in tables(report):
            console.print(each)
        if flags.json:
            atomic.write_text(flags.json.expanduser(), json.dumps(report, indent=2) + "\n")
        if flags.plot:
            draw_calibration(report, flags.plot.expanduser())


def _check(flags: argparse.Namespace) -> None:
    """Finds the mistakes that need no TensorFlow, and those that would show only at the end."""
    for model in filter(None, (flags.model, flags.other)):
        versions.newest(model.expanduser())
    if flags.plot and flags.plot.suffix[1:].lower() not in FORMATS:
        raise InputError(f"--plot: {flags.plot} must end in one of .{', .'.join(FORMATS)}.")
    log = {Path(file.url).resolve() for file in light.data.list_files(flags.data)}
    for flag in ("json", "plot"):
        if (path := getattr(flags, flag)) and (path.is_dir() or path.resolve() in log):
            raise InputError(f"--{flag} must name a file to write, other than {path}.")
