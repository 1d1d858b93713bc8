from benchmarks import drift
from light.exports import manifest, versions
from light.train.online.publisher import Publisher


def test_only_weights_that_are_no_worse_are_published(site, capsys):
    with site.follower() as run:

        def arrive(name, rows=None):
            site.deliver(name, rows)
            run.poll()
            return site.versions()

        assert arrive("a", site.rows(600)) == [1]
        assert arrive("b", site.rows(6000)) == [1]  # nothing newer than version 1 to compare
        assert arrive("c", site.rows(y=lambda rows: ~rows["y"])) == [1]
        assert "stays" not in capsys.readouterr().out
        assert arrive("d") == [1, 2]
        metrics = site.metrics()
        assert (metrics["model"], metrics["measured_on"]) == ("model/2", "recent")

        # Weights can go wrong in ways that no file shows.
        table = run.step.model.encoder.table
        sound = table.numpy()
        table.assign(-sound)
        assert arrive("e", site.rows(500)) == [1, 2]
        assert "Version 2 stays" in capsys.readouterr().out

        # Half of what it knew of items is still more than version 1 knows.
        table.assign(sound / 2)
        versions.roll_back(site.output / "model")
        assert arrive("f") == [1, 2, 3]
        assert versions.is_rolled_back(site.output / "model/2")

        (site.output / "model/3" / versions.GRAPH).write_bytes(b"damaged")
        rivals = Publisher(site.output / "model", 5).measure_rivals(
            [str(site.log / "f")], lambda: None
        )
        assert list(rivals) == ["1"]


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
