import pytest

from light.data.stores import paths
from light.errors import InputError
from light.export import versions

FILES = ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]
FILES += ["assets.extra/light.json"]


def add(folder, name, files=FILES):
    for file in files:
        (folder / name / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / name / file).touch()


@pytest.fixture
def folder(tmp_path):
    for name in ("1", "2", "10"):
        add(tmp_path, name)
    return tmp_path


def test_lists_only_numbered_folders_with_all_their_files(folder):
    add(folder, "11", FILES[:-1])
    add(folder, ".12.partial")
    assert list(map(paths.name, versions.complete(folder))) == ["1", "2", "10"]
    assert versions.number(versions.current(folder)) == 10
    assert versions.current(folder / "absent") is None


def test_rolls_back_step_by_step_and_forward_again(folder):
    assert versions.roll_back(folder).name == "2"
    assert versions.roll_back(folder).name == "1"
    with pytest.raises(InputError, match="no earlier version"):
        versions.roll_back(folder)
    with pytest.raises(InputError, match="no complete version 7. It has: 1, 2, 10"):
        versions.roll_back(folder, to=7)
    versions.roll_back(folder, to=10)
    add(folder, "11")
    assert list(map(paths.name, versions.servable(folder))) == ["1", "10", "11"]


def test_a_loaded_version_is_the_current_one_and_is_not_removed(folder):
    with versions.hold(folder / "2"):
        assert versions.number(versions.current(folder)) == 2
        assert not versions.remove(folder / "2")
        assert versions.roll_back(folder).name == "1"
    assert versions.remove(folder / "2")
    assert sorted(path.name for path in folder.iterdir()) == ["1", "10"]


def test_a_version_that_is_loading_is_kept_but_is_not_the_current_one(folder):
    with versions.hold(folder / "2"), versions.reserve(folder / "10"):
        assert versions.number(versions.current(folder)) == 2
        assert not versions.remove(folder / "10")
        assert versions.roll_back(folder).name == "1"


def test_asking_twice_before_the_server_follows_goes_back_one_step(folder):
    with versions.hold(folder / "10"):
        assert [versions.roll_back(folder).name for _ in range(2)] == ["2", "2"]


def test_a_version_that_is_half_copied_is_withdrawn_too(folder):
    add(folder, "11", FILES[:1])
    versions.roll_back(folder)
    add(folder, "11")
    assert versions.number(versions.current(folder)) == 2


def test_the_copy_at_the_top_is_made_once_and_shares_weights_but_no_locks(folder):
    assert versions.copy_to_top(folder / "10") is None
    target = versions.roll_back(folder)
    assert versions.copy_to_top(target) == versions.copy_to_top(target) == folder / "11"
    assert (folder / "11" / FILES[2]).samefile(target / FILES[2])
    assert versions.current(folder) == str(target)
    with versions.hold(target), versions.reserve(target):
        assert not versions.is_loaded(folder / "11")
    assert versions.copy_to_top(versions.roll_back(folder, to=10)) == folder / "12"
    assert sorted(path.name for path in folder.iterdir()) == ["1", "10", "11", "12", "2"]
