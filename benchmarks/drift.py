"""`python -m benchmarks.drift`: on a drifting log, the AUC of what is served and of a frozen model.

The log is the simulator's. Items' appeal wanders a little every hour, one hour arrives with its
labels flipped, and later the whole catalogue's appeal changes at once.
"""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from matplotlib.figure import Figure

import light.job
from benchmarks.harness import DOCS
from light.cli.command import start_tensorflow
from light.export import versions
from light.job.inference.ranking import auc
from light.logs import simulator

PLOT = DOCS / "drift.png"
APPEAL = 1.2  # the spread of items' logits
WANDER = 0.15  # the part of it that is drawn anew each hour


@dataclass(frozen=True)
class Story:
    hours: int = 40
    warm_up: int = 8
    """The hours that are there at the start. The frozen model is the version made from them."""
    flipped: int = 13
    upheaval: int = 20
    requests: int = 5_000


class Hour(NamedTuple):
    """AUCs on the hour's true labels, of the models as they were before it."""

    hour: int
    best: float | None
    served: float | None
    frozen: float | None
    version: int
    set_aside: bool


def play(story: Story, folder: Path, **sections: dict[str, object]) -> list[Hour]:
    """Scores each hour with the two exports, and then hands it to the follower."""
    import tensorflow as tf

    from light.online.run import following
    from light.online.scoring import batches, score_export

    (folder / "log").mkdir()
    (folder / "job.yaml").write_text(simulator.JOB)
    data = {"train": str(folder / "log"), "eval": None}
    job = light.job.load(folder / "job.yaml", {"data": data, **sections})
    world, hours, exports = simulator.World(), [], {}
    world.quality = world.random.normal(0, APPEAL, simulator.ITEMS)
    with following(job, folder / "run") as follower:
        for hour in range(story.hours):
            new = 1.0 if hour == story.upheaval else WANDER
            fresh = world.random.normal(0, APPEAL, simulator.ITEMS)
            world.quality = np.sqrt(1 - new**2) * world.quality + new * fresh
            rows = world.requests(story.requests, hour * story.requests)
            labels, path = rows["clicked"].to_numpy(), folder / "log" / f"{hour:03}.parquet"
            pq.write_table(rows, path)
            if hour == story.warm_up - 1:
                follower.poll()
            if hour < story.warm_up:
                continue
            version = versions.current(folder / "run" / "model")
            assert version
            if (number := versions.number(version)) not in exports:
                exports[number] = tf.saved_model.load(version)
            served, frozen = (
                auc(labels, score_export(job, exports[n], batches(job, str(path))).scores)
                for n in (number, 1)
            )
            if hour == story.flipped:
                flipped = pc.subtract(1, rows["clicked"])
                pq.write_table(rows.drop_columns("clicked").append_column("clicked", flipped), path)
            os.utime(path, (3600 * hour,) * 2)  # or the hours would be parts of one delivery
            before = follower.progress.set_aside
            follower.poll()
            best = auc(labels, rows["probability"].to_numpy())
            set_aside = follower.progress.set_aside > before
            hours.append(Hour(hour, best, served, frozen, number, set_aside))
    return hours


def plot(story: Story, hours: list[Hour]) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    times, best, served, frozen, *_ = zip(*hours, strict=True)
    axes.plot(times, best, label="best possible", color="0.3", linestyle=":")
    axes.plot(times, served, label="served with --follow")
    axes.plot(times, frozen, label="frozen")
    for hour in hours:
        if hour.set_aside:
            axes.axvspan(hour.hour - 0.5, hour.hour + 0.5, color="0.92", linewidth=0)
    for time, text in ((story.flipped, "labels flipped"), (story.upheaval, "tastes change")):
        axes.text(time, 0.03, text, ha="center", transform=axes.get_xaxis_transform())
    axes.set(xlabel="hour (grey: its file was set aside)", ylabel="AUC on the hour's true labels")
    axes.margins(y=0.12)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(PLOT, dpi=110)


def main() -> None:
    start_tensorflow()
    story = Story()
    with tempfile.TemporaryDirectory() as folder:
        hours = play(story, Path(folder), model={"kind": "coarse"})
    print("hour   best served frozen version")
    for hour, best, served, frozen, version, set_aside in hours:
        note = " set aside" * set_aside
        print(f"{hour:4} {best:6.3f} {served:6.3f} {frozen:6.3f} {version:7}{note}")
    plot(story, hours)


if __name__ == "__main__":
    main()
