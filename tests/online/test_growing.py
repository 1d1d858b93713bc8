"""Files that are written in place, renamed or copied: each row is learnt once."""

import gzip
import io
import os
import shutil
import zlib
from pathlib import Path

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from light import job as jobs
from light.errors import InputError
from light.logs import batching
from light.online import intake
from light.online.file_trainer import FileTrainer
from light.online.run import following
from light.train import train
from light.train.preemption import Preempted
from tests.data.logs import example, write_records, write_table

pytestmark = pytest.mark.usefixtures("no_exports")


def text(rows, header=True, note=""):
    lines = [f"{r['request']},{r['item']},{r['x']!r},{note},{r['y']:d}\n" for r in rows.to_pylist()]
    return ("request,item,x,note,y\n" * header + "".join(lines)).encode()


def records(rows, folder):
    return write_records(folder / "records", map(example, rows.to_pylist())).read_bytes()


def parquet(rows):
    pq.write_table(rows, stream := io.BytesIO(), row_group_size=500)
    return stream.getvalue()


def in_format(rows, folder, format):
    return write_table(folder / format, rows.to_pydict(), format).read_bytes()


FORMATS = {
    "a.csv": lambda rows, _: text(rows),
    "titled.csv": lambda rows, _: b"Report of the day\n" + text(rows).replace(b"\n", b"\r\n"),
    "unended.tsv": lambda rows, _: text(rows).replace(b",", b"\t")[:-1],
    "quoted.csv": lambda rows, _: text(rows, note='"say ""hi"",\nor\n' + "not " * 20 + '"'),
    "a.csv.gz": lambda rows, _: gzip.compress(text(rows)[:-1]),
    "a.csv.zst": lambda rows, _: pa.compress(text(rows), "zstd", asbytes=True),
    "a.tfrecord": records,
    "a.gz": lambda rows, folder: gzip.compress(records(rows, folder)),
    "a.parquet": lambda rows, _: parquet(rows),
    "a.jsonl": lambda rows, folder: in_format(rows, folder, "jsonl"),
    "a.orc": lambda rows, folder: in_format(rows, folder, "orc"),
    "a.arrow": lambda rows, folder: in_format(rows, folder, "arrow"),
}
WITH_FOOTER = "a.parquet", "a.orc", "a.arrow"


def append(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


@pytest.fixture
def learnt(monkeypatch):
    """The `x` of each row in the files that the trainer is given."""
    seen, learn = [], FileTrainer.learn

    def spy(self, file, *arguments):
        learn(self, file, *arguments)
        job = self.state.job
        for batch in batching.read(job, [file], batching.feature_specs(job, ["x"]), batch_size=999):
            seen.extend(batch["x"].numpy())

    monkeypatch.setattr(FileTrainer, "learn", spy)
    return seen


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_written_slowly_is_learnt_whole(site, tmp_path, learnt, name):
    rows = site.rows(3001)
    data = FORMATS[name](rows, tmp_path)
    cuts = [0, 3, 30, 70, *sorted(np.random.default_rng(1).integers(99, len(data), 6)), len(data)]
    for steps in (range(6), range(6, 10)):  # with a restart between
        with site.follower() as run:
            for step in steps:
                append(site.log / name, data[cuts[step] : cuts[step + 1]])
                site.settle(run) if step % 3 == 0 else run.poll()
            if name != "a.csv.zst" and name not in WITH_FOOTER:
                assert learnt
    np.testing.assert_array_equal(sorted(learnt), np.sort(rows["x"].to_numpy().astype("float32")))
    metrics = site.metrics()
    assert (metrics["examples"], metrics["files_learnt"], metrics["files_set_aside"]) == (
        3001,
        1,
        0,
    )
    assert site.set_aside() == {} and len(run.state.seen_files) == 64


def test_rows_that_a_gzip_writer_flushes_are_learnt_at_the_next_poll(site, tmp_path):
    packer = zlib.compressobj(wbits=31)
    with site.follower() as run:
        for count in (1, 2, 3):
            data = packer.compress(records(site.rows(7001), tmp_path))
            append(site.log / "a", data + packer.flush(zlib.Z_SYNC_FLUSH))
            run.poll()
            assert run.state.examples == count * 7001
        append(site.log / "a", packer.flush() + gzip.compress(records(site.rows(301), tmp_path)))
        run.poll()
        assert (run.state.examples, run.progress.set_aside) == (3 * 7001 + 301, 0)


def test_a_last_line_that_goes_on_after_all_counts_once(site):
    data = text(site.rows(701))
    with site.follower() as run:
        for part in (data[:-1], b"\r\n", b"\n", text(site.rows(301), header=False)):
            append(site.log / "a.csv", part)
            site.settle(run)
        assert (run.state.examples, run.progress.set_aside) == (1002, 0)


def test_bad_rows_in_a_growing_file_hold_up_none_after_them(site):
    flipped = site.rows(y=lambda rows: ~rows["y"])
    with site.follower() as run:
        for part in (
            text(site.rows()),
            text(flipped, False),
            b"1,2\n",
            text(site.rows(301), False),
        ):
            append(site.log / "a.csv", part)
            run.poll()
        assert (run.state.examples, run.progress.set_aside) == (2301, 1)
        assert str(site.log / "a.csv") in site.set_aside()["a.csv"]


def test_a_file_that_stays_cut_is_reported(site, tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "STALE_POLLS", 7)
    append(site.log / "a", records(site.rows(701), tmp_path)[:-9])
    with site.follower() as run:
        site.settle(run)
        assert run.state.examples == 700 and "cut" in site.set_aside()["a"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_following_an_ordinary_run_knows_its_files_by_content(site, pack):
    append(site.log / "old/a.csv", pack(text(site.rows(30_001))))
    train(site.job(train={"epochs": 1, "batch_size": 2000}), site.output)
    (site.log / "old").rename(site.log / "new")
    append(site.log / "new/a.csv", pack(text(site.rows(701), header=False)))
    with site.follower(train={"batch_size": 2000}) as run:
        run.poll()
        assert run.state.examples == 30_702


def test_a_file_is_known_by_its_content(site):
    site.deliver("1/a")
    site.deliver("1/bad", site.rows(y=lambda rows: ~rows["y"]))
    append(site.log / "1/b.csv", data := text(site.rows(4001)))
    shutil.copytree(site.log / "1", site.log / "2")
    with site.follower() as run:
        run.poll()
        for old, new in zip("1345678", "3456789", strict=True):
            (site.log / old).rename(site.log / new)
            run.poll()
        for start in range(0, len(data), 30_011):  # a copy that takes its time
            append(site.log / "copy.csv", data[start : start + 30_011])
            site.settle(run)
        assert (run.state.examples, run.progress.set_aside) == (6001, 1)
        site.deliver("9/a")
        (site.log / "9/b.csv").write_bytes(text(site.rows(301)))
        run.poll()
        assert (run.state.examples, run.progress.learnt) == (8302, 4)


def test_a_file_that_is_renamed_while_it_is_learnt_is_finished(site):
    site.deliver("old/a", site.rows(1999))
    with site.follower() as run:
        site.at_step(run, 7, lambda: setattr(run.preemption, "requested", True))
        with pytest.raises(Preempted):
            run.poll()
    os.renames(site.log / "old/a", site.log / "new/b")
    with site.follower() as run:
        run.poll()
        assert (run.state.examples, run.progress.learnt, site.set_aside()) == (1999, 1, {})


def test_a_format_1_checkpoint_goes_on(site, tmp_path, monkeypatch):
    """Its run learnt `a`, set `b` aside and stopped 3 steps into `c`. Each file has 701 rows.

    It knew them by their paths, which lie under /proc/self/cwd so that they hold in any folder.
    """
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1-follow.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    job = jobs.load(site.output / "job.yaml")
    with following(job, site.output) as run:
        assert run.state.examples == 1001
        run.poll()
        assert (run.state.examples, run.progress.learnt, run.progress.set_aside) == (1402, 2, 1)
    (site.log / "c").rename(site.log / "d")
    site.deliver("a", site.rows(301))
    with following(job, site.output) as run:
        run.poll()
        assert (run.state.examples, run.progress.learnt, run.progress.set_aside) == (1703, 3, 1)


def test_a_delta_table_is_not_followed(site):
    deltalake.write_deltalake(
        site.log, site.rows(day=lambda rows: rows["item"] % 2), partition_by="day"
    )
    with site.follower() as run, pytest.raises(InputError, match="Delta format.*cannot follow"):
        run.poll()
