"""`light serve --rollback`: checks the target, withdraws what is later, and watches the servers."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from light.errors import InputError
from light.export import versions
from light.serve.options import Options
from light.serve.refusals import reason_of

WAIT_SECONDS = 60
"""For servers to notice. They also get two loads' time, since one may be under way."""
_LOOK_SECONDS = 0.1


def roll_back(
    folder: Path, to: int | None, start_tensorflow: Callable[[], None] = lambda: None
) -> Iterator[str]:
    """Yields a sentence for each thing that it has confirmed.

    `start_tensorflow` is called just before TensorFlow is imported to try the target.
    """
    targets, held_back = versions.targets(folder, to), []
    if served := versions.served(folder):
        # The check takes seconds, in which a version that is loading must not start to answer.
        newest = max(int(targets[0].name), int(served[-1].name))
        held_back = versions.withdraw_after(folder, newest)
    start = time.monotonic()
    try:
        start_tensorflow()
        target, faults = _first_that_loads(targets)
    except BaseException:
        for version in held_back:
            versions.restore(version)
        raise
    seconds = WAIT_SECONDS + 2 * (time.monotonic() - start)
    yield from faults

    versions.roll_back(folder, int(target.name))
    yield f"Version {target.name} loads, and all later versions are withdrawn."
    if copy := versions.copy_to_top(target):
        yield (
            f"TensorFlow Serving takes the highest number, so {copy} is a copy of it. "
            "If you run that server, its model status shows when it has switched."
        )
    if answering := _wait_for_servers(target, seconds):
        yield f"Rolled back: each `light serve` in sight answers with version {answering}."
    else:
        yield "No `light serve` was seen answering from this folder."


def _first_that_loads(targets: list[Path]) -> tuple[Path, list[str]]:
    """Also returns why each one before it does not."""
    from light.serve.stages import Stages

    faults: list[str] = []
    for version in targets:
        try:
            Stages(version, Options(version.parent)).warm()
            return version, faults
        except Exception as error:  # damage shows up in many ways
            faults.append(f"Version {version.name} does not load: {reason_of(error)}.")
    raise InputError("\n".join(["Nothing was rolled back.", *faults]))


def _wait_for_servers(target: Path, seconds: float) -> str:
    """Names the versions that answer in the end: the target, or one published meanwhile."""
    folder, give_up = target.parent, time.monotonic() + seconds
    while wrong := [
        version.name
        for version in versions.served(folder)
        if versions.is_rolled_back(version) or int(version.name) < int(target.name)
    ]:
        if time.monotonic() > give_up:
            raise InputError(
                f"After {seconds:.0f} s, a server still answers with version {', '.join(wrong)}. "
                "It may poll seldom, or its log may say why it cannot load "
                f"version {target.name}. To wait again, run --rollback {target.name}."
            )
        time.sleep(_LOOK_SECONDS)
    return " or ".join(version.name for version in versions.served(folder))
