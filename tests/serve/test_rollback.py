import shutil

import pytest
import tensorflow as tf

from light.cli.serve import main
from light.data.stores import paths
from light.export import versions
from light.serve import rollback
from light.serve.options import Options
from light.serve.refusals import Refusal
from light.serve.repository import Repository
from light.serve.stages import Stages
from tests.serve.servers import Server, request


@pytest.fixture
def folder(folder, exports):
    shutil.copytree(exports / "2", folder / "2")
    return folder


def damage(version):
    (version / versions.INDEX).write_bytes(b"damaged")


def names(found):
    return list(map(paths.name, found))


def while_warming(monkeypatch, actions):
    """Calls an action, by version number, when that version is loaded but not yet swapped in."""
    warm = Stages.warm

    def act_and_warm(stages):
        actions.pop(stages.number, lambda: None)()
        warm(stages)

    monkeypatch.setattr(Stages, "warm", act_and_warm)


@pytest.mark.parametrize(("to", "target"), [(None, 1), (2, 2)])
def test_a_version_withdrawn_while_it_loads_never_answers(folder, monkeypatch, caplog, to, target):
    repository = Repository(Options(folder))
    repository.poll()
    shutil.copytree(folder / "2", folder / "3")

    def is_not_loaded():
        with pytest.raises(Refusal, match="not loaded"):
            repository.get("light", 3)

    while_warming(monkeypatch, {3: lambda: versions.roll_back(folder, to), 1: is_not_loaded})
    with caplog.at_level("INFO"):
        repository.poll()
    assert repository.current.number == target
    assert "Serving version 3" not in caplog.text
    is_not_loaded()
    assert not versions.is_loaded(folder / "3")


def test_a_replica_that_is_ahead_of_its_front_does_not_count(folder):
    replica = Repository(Options(folder, role="model"))
    shutil.copytree(folder / "2", folder / "3")
    replica.poll()
    assert versions.number(versions.current(folder)) == 3
    with versions.hold(folder / "2"):
        assert versions.roll_back(folder).name == "1"


def test_nothing_newer_starts_to_answer_while_the_target_is_checked(folder, monkeypatch):
    repository, seen = Repository(Options(folder)), []
    repository.poll()
    shutil.copytree(folder / "2", folder / "3")
    while_warming(monkeypatch, {1: lambda: seen.append(repository.poll() or repository.current)})
    assert "Version 1 loads" in next(rollback.roll_back(folder, None))
    assert [model.number for model in seen] == [2]


def test_success_is_reported_once_the_server_answers_with_the_target(folder, capsys):
    with Server(folder, "--poll", 2) as server:
        main([str(folder), "--rollback"])
        assert server.predict("", request())["version"] == 1
    assert "answers with version 1" in capsys.readouterr().out


def test_the_highest_number_is_the_targets_model(folder, expected, capsys):
    """That is the one which TensorFlow Serving takes."""
    main([str(folder), "--rollback"])
    assert "No `light serve` was seen" in capsys.readouterr().out
    assert names(paths.numbered(folder)) == ["1", "2", "3"]
    assert names(versions.servable(folder)) == ["1"]
    top, inputs = tf.saved_model.load(str(folder / "3")), request()
    assert top.signatures["serving_default"](**inputs)["score"].numpy() == expected(inputs, 1)


@pytest.mark.parametrize("to", [[], ["1"]])
def test_a_target_that_does_not_load_changes_nothing(folder, capsys, to):
    damage(folder / "1")
    shutil.copytree(folder / "2", folder / "3")
    with versions.hold(folder / "2"), pytest.raises(SystemExit, match="1"):
        main([str(folder), "--rollback", *to])
    out, error = capsys.readouterr()
    assert not out and "Nothing was rolled back.\nVersion 1 does not load" in error
    assert names(versions.servable(folder)) == names(paths.numbered(folder)) == ["1", "2", "3"]


def test_a_broken_version_in_between_is_named_and_passed_over(folder, capsys):
    shutil.copytree(folder / "2", folder / "3")
    damage(folder / "2")
    main([str(folder), "--rollback"])
    assert "Version 2 does not load" in capsys.readouterr().out
    assert names(versions.servable(folder)) == ["1"]


def test_a_server_that_does_not_follow_is_an_error(folder, capsys, monkeypatch):
    monkeypatch.setattr(rollback, "WAIT_SECONDS", -1000)
    with versions.hold(folder / "2"), pytest.raises(SystemExit, match="1"):
        main([str(folder), "--rollback"])
    out, error = capsys.readouterr()
    assert "Rolled back" not in out
    assert "a server still answers with version 2" in error
