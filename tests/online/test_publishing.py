import os
import subprocess
import sys

import pyarrow.csv as pacsv
import pytest

from benchmarks import drift
from light.export import manifest, versions
from light.online import publisher
from light.online.publisher import Publisher
from tests.tables.snapshots import scaled

VERSIONS = """
import ctypes, gc, pathlib, sys
import pyarrow.parquet as pq, tensorflow
import light.job
from light.logs import simulator
from light.online import follower, run

libc, folder, world = ctypes.CDLL(None), pathlib.Path(sys.argv[1]), simulator.World()
class Heap(ctypes.Structure):
    _fields_ = [("n", ctypes.c_size_t * 10)]
libc.mallinfo2.restype = Heap
(folder / "log").mkdir()
(folder / "job.yaml").write_text(simulator.JOB)
job = light.job.load(folder / "job.yaml", {"data": {"train": str(folder / "log"), "eval": None}})
follower.is_no_worse = lambda *_: True
with run.following(job, folder / "run") as following:
    for hour in range(7):
        pq.write_table(world.requests(600 + hour, 1000 * hour), folder / "log" / str(hour))
        following.poll()
        gc.collect()
        heap = libc.mallinfo2().n
        print("heap", heap[4] + heap[7])  # the bytes in use
"""


def test_only_weights_that_are_no_worse_are_published(site, messages):
    with site.follower() as run:

        def arrive(name, rows=None):
            site.deliver(name, rows)
            run.poll()
            return site.versions()

        assert arrive("a", site.rows(600)) == [1]
        assert arrive("b", site.rows(6000)) == [1]  # nothing newer than version 1 to compare
        assert arrive("c", site.rows(y=lambda rows: ~rows["y"])) == [1]
        assert "stays" not in messages()
        assert arrive("d") == [1, 2]
        metrics = site.metrics()
        assert (metrics["model"], metrics["measured_on"]) == ("model/2", "recent")

        # Weights can go wrong in ways that no file shows.
        table = run.step.tables["keyed"]
        with table.snapshot() as chunks:
            names, *sound = chunks
        table.load([names, *(scaled(chunk, -1) for chunk in sound)])
        assert arrive("e", site.rows(500)) == [1, 2]
        assert "Version 2 stays" in messages()

        # Half of what it knew of items is still more than version 1 knows.
        table.load([names, *(scaled(chunk, 0.5) for chunk in sound)])
        versions.roll_back(site.output / "model")
        assert arrive("f") == [1, 2, 3]
        assert versions.is_rolled_back(site.output / "model/2")

        (site.output / "model/3" / versions.GRAPH).write_bytes(b"damaged")
        candidates = Publisher(site.output / "model", 5).measure_candidates(
            [str(site.log / "f")], lambda: None
        )
        assert list(candidates) == ["1"]


def test_pruning_spares_what_is_served_and_the_way_back(tmp_path):
    def add(*numbers):
        for number in numbers:
            for part in (
                versions.GRAPH,
                versions.INDEX,
                "variables/variables.data-0",
                manifest.PATH,
            ):
                (tmp_path / str(number) / part).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / str(number) / part).touch()

    def pruned():
        Publisher(tmp_path, keep=1).prune()
        return sorted(int(path.name) for path in tmp_path.iterdir())

    add(1, 2, 3, 4, 5, 6)
    with versions.hold(tmp_path / "1"), versions.hold(tmp_path / "4"):
        assert pruned() == [1, 3, 4, 6]
    add(7, 8)
    versions.roll_back(tmp_path, to=4)
    assert pruned() == [3, 4, 8]
    add(9)
    assert pruned() == [4, 9]


def test_the_served_auc_recovers_while_a_frozen_model_falls(tmp_path):
    story = drift.Story(hours=15, warm_up=3, flipped=3, upheaval=5, requests=2000)
    model = {"kind": "coarse", "dim": 4, "hidden": [16], "short": 2}
    hours = drift.play(story, tmp_path, model=model, follow={"patience": 1})
    first, last = hours[0], hours[-1]
    assert [hour.hour for hour in hours if hour.set_aside] == [story.flipped, story.upheaval]
    assert last.frozen < first.frozen - 0.1
    assert last.served > first.served - 0.03


def test_a_renamed_folder_vouches_for_nothing(site):
    site.deliver("old/a")
    with site.follower() as run:
        run.poll()
        site.deliver("old/b")
        run.poll()
        (site.log / "old").rename(site.log / "new")
        site.settle(run)
        assert (site.versions(), run.state.examples) == ([1], 4000)


def test_the_rows_of_a_growing_file_add_up_to_vouch(site):
    site.log.mkdir()
    with site.follower() as run, pacsv.CSVWriter(site.log / "a", site.rows(0).schema) as writer:
        for count, published in ((301, [1]), (6001, [1]), (499, [1]), (499, [1]), (499, [1, 2])):
            writer.write_table(site.rows(count))
            run.poll()
            assert site.versions() == published
        assert site.metrics()["rows"] == 3 * 499


def test_publishing_is_tried_again_after_the_store_fails(site, messages, monkeypatch):
    site.deliver("a", site.rows(600))
    evaluated = site.deliver(".eval")
    with site.follower(data={"eval": str(evaluated)}) as run:
        evaluated.unlink()
        (site.output / "model").touch()  # nothing can be put there
        run.poll()
        assert "tried again" in messages()
        (site.output / "model").unlink()
        run.poll()
        assert site.versions() == [1]
        site.deliver("b", site.rows(6000))
        run.poll()

        (site.output / "checkpoints").rename(site.output / "away")
        (site.output / "checkpoints").touch()
        site.deliver("c")
        with monkeypatch.context() as outage:
            outage.setattr(publisher, "save", lambda *_: os.stat("/dev/null/store"))
            site.settle(run)
        assert (site.versions(), run.state.examples) == ([1], 6600)
        (site.output / "checkpoints").unlink()
        (site.output / "away").rename(site.output / "checkpoints")
        run.poll()
        assert (site.versions(), site.metrics()["examples"]) == ([1, 2], 8600)


@pytest.mark.parametrize("moment", ["save", "_load"])
def test_a_file_may_be_deleted_during_publishing(site, monkeypatch, moment):
    real, doomed = getattr(publisher, moment), []

    def delete_first(*arguments):
        while doomed:
            doomed.pop().unlink()
        return real(*arguments)

    monkeypatch.setattr(publisher, moment, delete_first)
    with site.follower() as run:
        for name in "abcd":
            path = site.deliver(name)
            if name == ("a" if moment == "save" else "c"):
                doomed.append(path)
            run.poll()
        assert not doomed and site.versions() == [1, 2]


def test_memory_does_not_grow_with_versions(tmp_path):
    """oneDNN is on, as it is by default, and histories give each batch a shape of its own."""
    command = [sys.executable, "-c", VERSIONS, tmp_path]
    output = subprocess.check_output(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"})
    *_, before, _, _, after = (int(line[5:]) for line in output.split(b"\n") if line[:4] == b"heap")
    assert after - before < 30 << 20
