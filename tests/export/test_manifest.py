import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from light import job as jobs
from light.errors import InputError
from light.export.describing import describe_job
from light.export.manifest import PATH, Manifest
from light.export.skew import request_inputs
from light.logs.columns import Columns
from light.predict import predict
from light.serve.options import Options
from light.serve.refusals import Deadline
from light.serve.repository import Repository


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1.tar.xz", tmp_path)
    return tmp_path


@pytest.fixture
def export(stored):
    """The stored export, with a manifest of today's format."""
    version = stored / "run/model/1"
    (version / PATH).write_text(Manifest.read(version).model_dump_json())
    return version


def edit(export, change):
    fields = json.loads((export / PATH).read_text())
    change(fields)
    (export / PATH).write_text(json.dumps(fields))


def assert_served_as_stored(stored):
    repository = Repository(Options(stored / "run/model"))
    repository.poll()
    model = repository.get("light", 1)
    manifest, rows = Manifest.read(stored / "run/model/1"), pq.read_table(stored / "rows.parquet")
    manifest.job = jobs.load(stored / "run/job.yaml")
    scores = [
        model.predict(model.signature(""), inputs, Deadline.after(60))["score"]
        for inputs in request_inputs(manifest, rows, range(0, 41, 4))
    ]
    expected = pq.read_table(stored / "scores.parquet")["score"]
    np.testing.assert_allclose(np.concatenate(scores), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["pcdf", "din"])
def test_format_1_becomes_what_is_written_today(stored, kind):
    def vary(fields):
        fields["job"]["model"]["kind"] = kind
        fields["job"]["features"]["liked_item"]["length"] = 9

    version = stored / "run/model/1"
    edit(version, vary)
    old = json.loads((version / PATH).read_text())
    job, columns = jobs.validate(old["job"]), Columns(text=["query"], complete=list(old["inputs"]))
    today, migrated = describe_job(job, columns, old["run"], old["epoch"]), Manifest.read(version)
    assert migrated.model_dump(exclude={"training"}) == today.model_dump(exclude={"training"})
    assert (migrated.job.features, migrated.job.model) == (job.features, job.model)
    assert "/logs/" not in migrated.model_dump_json()


def test_new_keys_at_every_level_stop_neither_the_server_nor_predict(stored, export):
    def add_keys(fields):
        job = fields["training"]
        sections = [fields, job, job["data"], job["model"], job["train"]]
        for section in [*sections, *fields["inputs"].values(), *job["features"].values()]:
            section["from_a_later_release"] = {"a": 1}

    edit(export, add_keys)
    assert_served_as_stored(stored)
    predict(export, stored / "rows.parquet", stored / "again.parquet")
    now, then = (pq.read_table(stored / f"{name}.parquet")["score"] for name in ("again", "scores"))
    np.testing.assert_allclose(now, then, atol=1e-5)


def test_a_job_that_this_release_cannot_read_is_still_served(stored, export):
    edit(export, lambda fields: fields["training"]["model"].update(kind="later"))
    assert_served_as_stored(stored)
    with pytest.raises(InputError, match=r"model\.kind.*upgrade"):
        predict(export, stored / "rows.parquet", stored / "again.parquet")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields.update(format=3, inputs=[]), "written by a newer Light"),
        (lambda fields: fields["inputs"]["price"].pop("group"), r"json: inputs\.price\.group"),
        (lambda fields: fields.clear(), "it has no key 'format'"),
    ],
)
def test_a_manifest_that_cannot_be_used_gives_its_cause(export, change, message):
    edit(export, change)
    with pytest.raises(InputError, match=message):
        Manifest.read(export)


def test_the_server_loads_an_export_without_the_job_schema(stored):
    code = """
import pathlib, sys
sys.modules["light.job"] = None
from light.serve.server import Options, Service
service = Service(Options(pathlib.Path(sys.argv[1])))
service.repository.poll()
assert service.ready
"""
    subprocess.run([sys.executable, "-c", code, stored / "run/model"], check=True)
