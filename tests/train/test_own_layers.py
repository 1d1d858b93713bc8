"""A job with the user's network: from its file to the export, and back by `light.train.load`."""

import json
import random
import shutil
import sys
from types import SimpleNamespace

import keras
import numpy as np
import pyarrow.parquet as pq
import pytest

import light
from light.cli import compare, profile
from light.cli.train import main
from light.errors import InputError
from light.export.manifest import Manifest
from light.export.skew import request_inputs
from light.serve.options import Options
from light.serve.refusals import Deadline
from light.serve.repository import Repository
from light.train import load, train
from light.train.checkpoints import Checkpoints
from light.train.layers import make_layers
from light.train.loop import Loop
from light.train.preemption import Preempted
from light.train.trainer import Trainer
from tests.models import networks
from tests.models.networks import Dcn, DeepFm
from tests.stored.runs import scores_of
from tests.weights import assert_same
from tests.workers.runs import StopAt

FILE = networks.__file__


@pytest.fixture(scope="module")
def own(run, tmp_path_factory):
    """PCDF with a network, on the log that has every kind of column."""
    output = tmp_path_factory.mktemp("own")
    main([*run.command, "--epochs", "1", "--layers", FILE, "--output", str(output)])
    rows = run.folder / "eval.parquet"
    return SimpleNamespace(output=output, rows=rows, scores=scores_of(output, rows))


def test_the_export_needs_none_of_the_users_code(run, own):
    assert json.loads((own.output / "metrics.json").read_text())["auc"] > 0.55
    graph = (own.output / "model/1/saved_model.pb").read_bytes()
    assert b"feature_cross" in graph and b"Light" not in graph and b"PyFunc" not in graph
    for file in "job.yaml", "model/1/assets.extra/light.json":
        assert "networks" not in (own.output / file).read_text()
    repository = Repository(Options(own.output / "model"))
    repository.poll()
    model = repository.get("light", 1)
    [inputs] = request_inputs(Manifest.read(own.output / "model/1"), run.eval[:4], [0, 4])
    served = model.predict(model.signature(""), inputs, Deadline.after(60))["score"]
    np.testing.assert_allclose(served, own.scores[:4], atol=1e-5)


def test_a_loaded_model_scores_as_the_export(run, own, capfd):
    states = random.getstate(), list(sys.path)
    model = load(own.output, FILE)
    assert isinstance(model, keras.Model) and type(model.network).__name__ == "Dcn"
    table = run.eval[:41]
    for rows in own.rows, table, table.to_pydict(), table.to_pylist():
        scores = model.score(rows)
        assert len(scores) == (600 if rows is own.rows else 41)
        np.testing.assert_allclose(scores, own.scores[: len(scores)], atol=1e-5)
    assert (random.getstate(), sys.path) == states
    assert capfd.readouterr() == ("", "")
    assert model.score(table[:0]).shape == (0,)
    with pytest.raises(InputError, match='^The table has no column "item_id"'):
        model.score(table.drop_columns("item_id"))


def test_a_run_without_an_export_is_loaded_from_its_checkpoint(own, tmp_path):
    shutil.copytree(own.output / "checkpoints", tmp_path / "checkpoints")
    scores = load(tmp_path, networks.layers).score(own.rows)
    np.testing.assert_allclose(scores, own.scores, atol=1e-5)
    with pytest.raises(InputError, match="no export and no checkpoint"):
        load(tmp_path / "nothing")


def test_embeddings_are_what_the_network_gets(small_job, tmp_path):
    """A user's and an item's dot product must give back the export's scores."""

    def product(vectors):
        assert list(vectors) == ["user", "item", "x"]
        return keras.ops.sum(vectors["user"] * vectors["item"], axis=1)

    layers = {"network": keras.layers.Lambda(product)}
    job = small_job(601, features={"x": {"group": "ad", "kind": "number", "both": True}})
    train(job, tmp_path / "out", layers)
    model, log = load(tmp_path / "out/model", layers), pq.read_table(job.data.train[0])
    users, items = model.embeddings("user", log["user"]), model.embeddings("item", log["item"])
    logits = np.sum(users * items, axis=1) + model.prior.numpy()
    exported = scores_of(tmp_path / "out", job.data.train[0])
    np.testing.assert_allclose(1 / (1 + np.exp(-logits)), exported, atol=1e-5)

    seven, text, unknown, missing = model.embeddings("user", [7, "7", 2**70, None])
    np.testing.assert_equal([seven, text, unknown], [users[14], seven, missing])
    assert (seven != missing).all()
    assert model.embeddings("x", np.arange(3)).shape == (3, 4)
    assert model.embeddings("user", []).shape == (0, 4)
    with pytest.raises(InputError, match="one flat list"):
        model.embeddings("user", np.ones((2, 2), int))
    with pytest.raises(InputError, match='no id feature "usr". Did you mean "user"'):
        model.embeddings("usr", [1])


OTHERS = [
    (None, r'it has a layer "network" \(Dcn\), and none was given'),
    (lambda: {"network": DeepFm()}, r'weight 1 of the layer "network" was .* \(DeepFm\)'),
    (lambda: {"network": Dcn(units=5)}, r"was \[\d+, 6\] \(Dcn\), and is now \[\d+, 5\]"),
    (lambda: {"network": Dcn(activation="tanh")}, "computes something other than the run's"),
    (lambda: {"network": Dcn(), "mid": keras.layers.ReLU()}, 'it has no layer "mid"'),
]


def test_other_layers_are_refused_with_the_cause(small_job, tmp_path):
    job, output = small_job(301), tmp_path / "out"
    train(job, output, FILE)
    ways = [
        lambda layers: load(output, layers),
        lambda layers: train(job, output, layers),
        lambda layers: train(job, tmp_path / "next", layers, init_from=output),
    ]
    for layers, cause in OTHERS:
        for way in ways:
            with pytest.raises(InputError, match=f"(?s){cause}.*--layers FILE.py"):
                way(layers)
    more = small_job(301, train={"epochs": 3})
    assert train(more, output, {"network": Dcn(dropout=0.3)})["model"] == "model/2"


def test_a_network_resumes_bit_for_bit(small_job, tmp_path):
    def fit(name, stop_at=None):
        checkpoints = Checkpoints(tmp_path / name)
        with Trainer(small_job(601), checkpoints, layers=FILE).start() as trainer:
            trainer.reporter = StopAt(stop_at, trainer.preemption)
            Loop(trainer).run()
        return trainer.step

    with pytest.raises(Preempted):
        fit("broken", 13)
    assert_same(fit("broken"), fit("unbroken"))


def test_the_tables_of_a_network_with_many_features_learn_more_slowly(small_job):
    def rate(count, layers, **keys):
        numbers = {f"x{n}": {"group": "ad", "kind": "number"} for n in range(count - 3)}
        job = small_job(10, features=numbers, train=keys)
        return Trainer(job, layers=layers).job.train.table_learning_rate

    assert [rate(count, FILE) for count in (3, 15, 40)] == [0.05, 0.02, 0.01]
    assert (rate(40, None), rate(40, FILE, table_learning_rate=0.2)) == (0.05, 0.2)


@pytest.mark.parametrize(
    "source",
    [
        "import keras\nlayers = {'network': keras.layers.Dense(3), 'mid': None}",
        "import keras\ndef layers():\n    return {'network': keras.layers.Dense(3)}",
        "from keras import layers\nnetwork = layers.Dense(3)",
        "def network():\n    from my_neighbour import Dense\n    return Dense(3)",
    ],
)
def test_a_file_gives_new_layers_that_follow_the_seed(tmp_path, monkeypatch, source):
    monkeypatch.delitem(sys.modules, "my_neighbour", raising=False)
    (tmp_path / "my_neighbour.py").write_text("from keras.layers import Dense")
    (file := tmp_path / "mine.py").write_text(source)
    made = [make_layers(file, seed) for seed in (1, 1, 2)]
    assert [list(layers) for layers in made] == [["network"]] * 3
    first, again, other = (layers["network"](np.ones((1, 2))).numpy() for layers in made)
    assert (first == again).all() and (first != other).all()
    assert made[0]["network"] is not made[1]["network"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "Cannot read the layers in"),
        ("\0\xff", "mine.py"),
        ("x = 1\nlayers = {", "mine.py, line 2: reading"),
        ("\nimport nowhere", "mine.py, line 2: the file failed with ModuleNotFoundError"),
        ("def layers():\n    1 / 0", "mine.py, line 2: making the layers failed with ZeroDivision"),
        ("x = 1", "mine.py must define `layers`"),
        ("layers = [1]", "mine.py: layers must be a dict"),
        ("layers = {'netwrk': None}", 'Did you mean "network"'),
        ("layers = {'network': len}", "must be a Keras layer"),
        ("import keras\nlayers = {'mid': keras.layers.ReLU}", "is a class. Make one: ReLU()"),
        (
            "import keras\nnetwork = keras.layers.Lambda(\n    lambda v: v['nope'])",
            'mine.py, line 3: the layer "network" failed with KeyError: nope',
        ),
    ],
)
def test_mistakes_in_the_file_are_told_plainly(small_job, tmp_path, capsys, source, message):
    (job := tmp_path / "job.yaml").write_text(light.job.dump(small_job(100)))
    if source:
        (tmp_path / "mine.py").write_text(source, "latin-1")
    with pytest.raises(SystemExit):
        main([str(job), "--layers", str(tmp_path / "mine.py"), "--output", str(tmp_path / "out")])
    told = capsys.readouterr().err
    assert message in told and "Traceback" not in told and "\x1b" not in told


def test_compare_and_profile_take_the_file(small_job, tmp_path):
    (job := tmp_path / "job.yaml").write_text(light.job.dump(small_job(601)))
    (file := tmp_path / "mine.py").write_text(
        "import keras\n"
        "blind = keras.layers.Lambda(lambda vectors: 0 * vectors['x'])\n"
        "layers = {'network': blind, 'pre': keras.layers.ReLU()}"
    )
    flags = [str(job), "--json", str(result := tmp_path / "result.json")]
    models = ["--models", "logistic", "coarse", "--seeds", "2", "--eval", str(tmp_path / "train")]
    compare.main([*flags, "--layers", str(file), *models])
    aucs = {name: [t["auc"] for t in runs] for name, runs in json.loads(result.read_text()).items()}
    assert aucs["coarse"] == [0.5, 0.5] and min(aucs["logistic"]) > 0.6
    page = str(tmp_path / "page.html")
    profile.main([*flags, "--layers", FILE, "--seconds", "1", "--output", page])
    assert json.loads(result.read_text())["setting"]["has_network"]
