import shutil

import numpy as np
import pytest
import tensorflow as tf

from light.cli.serve import main
from light.export import versions
from light.serve.options import Options
from light.serve.refusals import Refusal
from light.serve.repository import Repository
from tests.serve.servers import Server, eventually

ROWS = "variables/variables.data-00001-of-00002"
DATA = "variables/variables.data-00000-of-00002"


def polled(folder):
    repository = Repository(Options(folder))
    repository.poll()
    return repository


def test_roll_out_and_roll_back_under_traffic(exports, folder, traffic):
    with Server(folder) as server, traffic(server) as version:
        eventually(lambda: version() == 1)
        shutil.copytree(exports / "2", folder / "2")
        eventually(lambda: version() == 2)
        eventually(lambda: not versions.is_loaded(folder / "1"))
        assert not versions.remove(folder / "2")

        main([str(folder), "--rollback"])
        eventually(lambda: version() == 1)
        eventually(lambda: not versions.is_loaded(folder / "2"))
    assert polled(folder).current.number == 1


def test_a_broken_version_is_not_served_until_it_is_mended(exports, folder):
    repository = polled(folder)
    shutil.copytree(exports / "2", folder / "2")
    damages = [
        ("saved_model.pb", lambda content: content[: len(content) // 2]),
        ("saved_model.pb", lambda content: b""),
        ("assets.extra/light.json", lambda content: content[:-5]),
        ("variables/variables.index", lambda content: content[:-5]),
        (DATA, lambda content: content[: len(content) // 2]),
        (ROWS, lambda content: content[:100] + bytes(len(content) - 100)),
        (DATA, lambda content: content[:1000] + bytes(len(content) - 1000)),
    ]
    for name, damage in damages:
        content = (folder / "2" / name).read_bytes()
        (folder / "2" / name).write_bytes(damage(content))
        repository.poll()
        assert repository.current.number == 1
        with pytest.raises(Refusal, match="Version 2 is not loaded: "):
            repository.get("light", 2)
        assert versions.number(versions.current(folder)) == 1
        (folder / "2" / name).write_bytes(content)
    repository.poll()
    assert repository.current.number == 2

    shutil.rmtree(folder)
    repository.poll()
    assert repository.current.number == 2


@pytest.mark.parametrize(
    "table", ["tables/bucket_weights/", "tables/row_weights/"], ids=["hashed", "keyed"]
)
def test_a_version_with_a_nan_in_a_table_is_not_served(folder, table):
    prefix = str(folder / "1/variables/variables")
    reader = tf.train.load_checkpoint(prefix)
    weights = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    weights[f"{table}.ATTRIBUTES/VARIABLE_VALUE"][80, 0] = np.nan
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=list(weights),
        shape_and_slices=[""] * len(weights),
        tensors=list(weights.values()),
    )
    with pytest.raises(Refusal, match="not finite"):
        polled(folder).get("light", 1)
