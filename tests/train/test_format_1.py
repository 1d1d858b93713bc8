"""The migration of format 1's state.json."""

import base64
import hashlib
import json

import pytest
import tensorflow as tf

from light.errors import InputError
from light.logs.shards import FINISHED, UNSTARTED
from light.models import Architecture
from light.train import checkpoints, format_1
from light.train.checkpoints import Checkpoints
from light.train.optimizer import Rates
from light.train.trainer import Trainer
from tests.train.test_checkpoints import At, terminate
from tests.train.test_loop import assert_same_variables

HASHED = {"user": {"group": "user", "kind": "id", "buckets": 1009}}


def as_format_1(path, **changes):
    """Rewrites the state of a checkpoint as that format had it, and returns it as it was."""
    state = checkpoints.read_state(path)
    now, current = state.model_dump(mode="json"), state.current_pass
    files = repr([(file.url, file.size) for file in state.setup.listing.files])
    plan = {key: now["setup"][key] for key in ("run", "rows", "batch_size", "held_back", "columns")}
    plan |= {"files": hashlib.sha256(files.encode()).hexdigest(), "forgets": True}
    del plan["columns"]["not_integers"], now["epochs"][0]["valid"]["clicks"]
    now["job"]["model"]["id_dropout"] = None
    now["job"]["train"] |= {"learning_rate": None, "table_learning_rate": None}
    old = {key: now[key] for key in ("job", "steps", "examples", "seconds", "epochs", "following")}
    old |= {
        "plan": plan,
        "positions": [base64.urlsafe_b64encode(shard).decode() for shard in current.shards],
        "epoch_rows": current.rows,
        "epoch_loss": current.total_loss,
        "ledger": now["seen_files"],
        **changes,
    }
    content = {"format": 1, "sha256": checkpoints._digest(old), "state": old}
    (path / "state.json").write_text(json.dumps(content))
    return state


@pytest.fixture
def job(small_job, tmp_path):
    (tmp_path / "log").mkdir()
    for part, rows in enumerate([301, 212]):
        small_job.write(f"log/{part}", rows, seed=part)
    valid = small_job.write("valid", 300, seed=9)
    return small_job(data={"train": str(tmp_path / "log"), "valid": valid}, features=HASHED)


@pytest.fixture
def stopped(job, fit, tmp_path):
    """A checkpoint from the middle of the second epoch."""
    with pytest.raises(SystemExit):
        fit(job, reporter=At(12, terminate))
    return tmp_path / "out/checkpoints/2"


def test_the_state_comes_over_whole_whatever_the_defaults_are_now(stopped, monkeypatch):
    expected = as_format_1(stopped)
    monkeypatch.setattr(Rates, "dense", 0.5)
    monkeypatch.setattr(Architecture, "heads", 1)
    state = checkpoints.read_state(stopped)
    assert state.epochs[0].valid.auc == expected.epochs[0].valid.auc
    others = {"epochs": True, "setup": {"listing", "format_1_digest"}}
    assert (state.layers, expected.layers) == (None, {})  # format 1 did not note them
    expected.layers = None
    assert state.model_dump(exclude=others) == expected.model_dump(exclude=others)


def test_the_three_marks_of_a_position(stopped):
    newest = (stopped / "state.json").read_text()
    as_format_1(stopped, positions=["", None])
    assert checkpoints.read_state(stopped).current_pass.shards == [UNSTARTED, FINISHED]
    (stopped / "state.json").write_text(newest)
    as_format_1(stopped, positions=[])
    assert checkpoints.read_state(stopped).is_between_epochs


def test_a_run_finds_its_files_by_their_digest(job, stopped, fit, small_job, tmp_path):
    unbroken = fit(job, "unbroken")
    step = Trainer(job, Checkpoints(stopped.parent)).start().step
    numbered = list(format_1.numbered_variables(step).values())
    tf.train.Checkpoint(variables={str(n): each for n, each in enumerate(numbered)}).write(
        str(stopped / "variables")
    )
    as_format_1(stopped)
    (tmp_path / "log/1").rename(tmp_path / "away")
    with pytest.raises(InputError, match="removed or rewritten"):
        fit(job)
    (tmp_path / "away").rename(tmp_path / "log/1")
    small_job.write("log/00", 99)
    assert_same_variables(fit(job), unbroken)
