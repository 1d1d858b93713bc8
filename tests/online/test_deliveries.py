"""Bad deliveries, real changes, long faults and bad beginnings, with no settings."""

import numpy as np
import pyarrow as pa
import pytest

from light.logs.scoring import score
from light.online.scoring import batches


def lost_clicks(site, count=701):
    return site.rows(count, y=lambda rows: rows["y"] & (np.arange(count) % 10 == 0))


def flipped(site, count=701):
    return site.rows(count, y=lambda rows: ~rows["y"])


def auc_on_new_rows(site, run):
    path = str(site.deliver(".unseen"))
    with run.step.averaged():
        return score(run.job, run.trainer.scorer, batches(run.job, path)).metrics(run.job).auc


@pytest.mark.parametrize(
    ("name", "trickles", "bad"),
    [
        ("hour={}/part-{:02}", False, lost_clicks),
        ("h{}-part-{:02}", True, flipped),
        ("{}{:02}", True, lost_clicks),
        ("h{}-part-{:02}", True, lambda site: lost_clicks(site, 11)),
    ],
)
def test_a_bad_delivery_of_many_parts_is_never_learnt(site, no_exports, name, trickles, bad):
    with site.follower() as run:
        for part in range(2):
            site.deliver(name.format(1, part), site.rows(1999))
        run.poll()
        for part in range(20):
            site.deliver(name.format(2, part), bad(site))
            if trickles:
                run.poll()
        run.poll()
    with site.follower() as run:
        site.deliver(name.format(3, 0), site.rows(1999))
        site.settle(run)
        assert (run.state.examples, len(site.set_aside())) == (3 * 1999, 20)


def test_a_change_in_a_backlog_is_learnt_whole_but_not_a_fault_within_it(site, no_exports):
    for day in range(1, 11):
        for part in range(2):
            rows = site.rows(701, y=lambda rows: rows["y"] | (np.arange(701) % 10 > 0))
            rows = site.rows(701) if day < 4 else rows if day == 5 else lost_clicks(site)
            site.deliver(f"2027-01-{day:02}/part-{part}", rows)
    with site.follower() as run:
        run.poll()
    metrics = site.metrics()
    assert (metrics["examples"], metrics["files_set_aside"]) == (18 * 701, 2)
    assert all("2027-01-05" in path.read_text() for path in site.output.glob("set-aside/*"))


@pytest.mark.parametrize("bad", [lost_clicks, flipped])
def test_after_a_long_fault_no_sound_file_is_set_aside(site, bad):
    with site.follower(follow={"patience": 1, "keep": 1}) as run:
        for hours, rows in (([0, 1], site.rows), (range(2, 8), lambda n: bad(site, n))):
            for hour in hours:
                site.deliver(f"p-{hour}", rows(2000), hour)
                if hour:
                    run.poll()
        assert (run.progress.learnt, site.versions()[0]) == (8, 1)  # it is kept, to go back to
        for hour in range(8, 14):
            site.deliver(f"p-{hour}", hour=hour)
        run.poll()
        assert (run.progress.learnt, site.set_aside()) == (14, {})
        assert auc_on_new_rows(site, run) > 0.8


def rare(site, count=2000):
    """About a quarter of the rows are clicks."""
    noise = np.random.default_rng(0).logistic(size=count)
    return site.rows(count, y=lambda rows: 2 * rows["x"] + noise > 2)


@pytest.mark.parametrize(
    "first",
    [
        lambda site: lost_clicks(site, 2000),
        lambda site: (t := rare(site)).set_column(3, "y", pa.array(~t["y"].to_numpy())),
        lambda site: site.rows(x=lambda rows: rows["x"] * 1e-9 + 1e3),
        lambda site: site.rows(x=lambda rows: rows["x"] * 1e9),
    ],
)
def test_an_untypical_first_file_spoils_nothing(site, no_exports, first):
    site.deliver("0", table := first(site))
    is_flipped = table["y"].to_numpy().mean() > 0.6
    with site.follower() as run:
        run.poll()
        for index in range(1, 7):
            site.deliver(str(index), rare(site) if is_flipped else site.rows())
            run.poll()
        assert (run.progress.learnt, site.set_aside()) == (7, {})
        assert auc_on_new_rows(site, run) > 0.8


def test_small_first_files_that_have_no_click_by_chance_are_learnt_later(site, no_exports):
    for name, every in (("a", 999), ("b", 999), ("c", 150)):
        site.deliver(name, site.rows(301, y=lambda rows, n=every: np.arange(1, 302) % n == 0))
    with site.follower() as run:
        site.settle(run)
        assert (run.state.examples, site.set_aside()) == (903, {})


def test_a_backlog_outvotes_a_bad_first_delivery(site, no_exports):
    for hour in range(3):
        for part in range(3):
            site.deliver(f"{hour}/{part}", site.rows(701) if hour else lost_clicks(site))
    with site.follower() as run:
        run.poll()
        assert (run.progress.learnt, run.progress.set_aside) == (6, 3)


def test_ids_that_the_first_file_lacks_may_be_strings(site):
    with site.follower() as run:
        site.deliver("0", site.rows(item=lambda rows: pa.nulls(2000, pa.int64())))
        run.poll()
        for name in "12":
            site.deliver(name, site.rows(item=lambda rows: [f"i{n}" for n in rows["item"]]))
            run.poll()
        assert run.state.setup.columns.text == ["item"] and len(site.versions()) > 1
