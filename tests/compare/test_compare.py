import json

from light import job
from light.cli.compare import main
from light.compare.variants import MODELS, obstacle, variants
from light.train import simulate


def test_models_are_compared_over_seeds(tmp_path, capsys):
    flags = ["--models", "logistic", "coarse", "--seeds", "2", "--epochs", "1"]
    main([str(simulate(tmp_path, 1500, 500)), *flags, "--json", str(tmp_path / "runs.json")])
    runs = json.loads((tmp_path / "runs.json").read_text())
    assert {name: len(trials) for name, trials in runs.items()} == {"logistic": 2, "coarse": 2}
    assert all(0.55 < trial["auc"] < 0.75 for trials in runs.values() for trial in trials)
    first, second = (trial["auc"] for trial in runs["coarse"])
    assert first != second
    assert f"{(first + second) / 2:.4f} ±" in capsys.readouterr().out


def test_ablations_take_one_thing_away(tmp_path):
    full = job.load(simulate(tmp_path, 1, 1))
    jobs = variants(full, MODELS, ablate=True)
    assert jobs["pcdf"] == full
    assert jobs["pcdf, no long history"].length("liked_item") == full.model.short
    assert set(full.features) - set(jobs["pcdf, no organic results"].features) == {
        "organic_item",
        "organic_category",
    }
    full.model.category = None
    assert [model for model in MODELS if obstacle(full, model)] == ["sim"]
