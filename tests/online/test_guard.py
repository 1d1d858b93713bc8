import numpy as np
import pytest

from light.job.inference.ranking import auc
from light.online import deliveries, guard
from light.train.following import Case, Origin, Piece, Progress, Reading

USUAL, FLIPPED = Reading(10_000, 0.1, 0.75), Reading(10_000, 0.9, 0.25)


def judge(progress, reading, delivery, patience):
    """The reason to set the file aside, if there is one, once no more of its delivery comes."""
    case = Case(Piece("file", 1, 1), reading, Origin(delivery, 0))
    verdict = guard.judge(progress, case, patience)
    guard.end_doubt(progress)
    return verdict.reason if verdict.collapsed else None


def admitted(readings, deliveries=None):
    progress = Progress(usual=[USUAL])
    names = deliveries or map(str, range(len(readings)))
    return [judge(progress, r, name, 3) is None for r, name in zip(readings, names, strict=True)]


@pytest.mark.parametrize(
    ("reading", "sign"),
    [
        (Reading(10_000, 0.1, 0.25), "AUC is 0.250"),
        (Reading(10_000, 0.1, 0.5), "AUC is 0.500"),
        (Reading(10_000, 0.0, None), "click rate is 0.00%"),
        (Reading(10_000, 1.0, None), "click rate is 100.00%"),
        (Reading(10_000, 0.02, 0.75), "click rate is 2.00%"),
    ],
)
def test_a_collapse_is_named(reading, sign):
    assert sign in judge(Progress(usual=[USUAL]), reading, "file", 3)


def test_a_worse_file_or_a_tiny_one_is_no_collapse():
    assert all(admitted([Reading(1e6, 0.15, 0.68), Reading(8, 0.0, None), Reading(10, 0.1, 0.3)]))


def test_a_rare_click_in_a_few_rows_is_no_collapse():
    progress = Progress(usual=[Reading(1e6, 0.0005, 0.75)])
    assert judge(progress, Reading(1, 1.0, None), "a", 3) is None
    assert judge(progress, Reading(9, 2 / 9, 0.8), "a", 3) is None


def test_a_collapse_that_lasts_becomes_normal():
    assert admitted([FLIPPED] * 6) == [False] * 3 + [True] * 3


def test_lost_labels_and_a_collapse_of_another_kind_do_not():
    assert not any(admitted([Reading(10_000, 0.0, None)] * 9))
    changed = Reading(10_000, 0.1, 0.52)
    assert admitted([changed] * 3 + [FLIPPED, changed]) == [False] * 4 + [True]


def test_a_sound_file_renews_patience_but_one_too_small_to_tell_does_not():
    assert admitted([FLIPPED, USUAL] * 6) == [False, True] * 6
    assert admitted([FLIPPED, Reading(4, 0.25, 0.3)] * 4)[::2] == [False] * 3 + [True]


def test_the_files_of_one_delivery_count_as_one():
    assert not any(admitted([FLIPPED] * 10, "aaaaabbbbb"))


@pytest.mark.parametrize("rows", [20, 200, 5000])
def test_chance_seldom_sets_a_sound_file_aside(rows):
    random, progress, alarms = np.random.default_rng(rows), Progress(), 0
    for file in range(500):
        scores = random.normal(size=rows)
        labels = random.random(rows) < 1 / (1 + np.exp(3 - scores))
        reading = Reading(rows, labels.mean(), auc(labels, scores))
        alarms += judge(progress, reading, str(file), 3) is not None
    assert alarms <= 2


def count(names, seconds_apart=1):
    origins = [Origin(deliveries.label(n), i * seconds_apart) for i, n in enumerate(names)]
    return len(set(deliveries.numbers(origins)))


@pytest.mark.parametrize(
    "name",
    [
        "/log/dt=2027-01-02/part-{0:05}-{0}c9e-77{0}.c000.snappy.parquet",
        "/log/2027-01-02T05-part-{}.csv",
        "/log/clicks-{:05}-of-00020",
        "/log/{:06}_0",
        "/log/day=3/site={}/rows",
        "/log/07/shard-{}/rows",
        "/log/events.17000000{:02}123",
    ],
)
def test_the_parts_of_a_delivery(name):
    names = [name.format(index) for index in range(20)]
    assert count(names) == count(names, 60) == 1
    assert count(names, 3600) == 20


@pytest.mark.parametrize(
    "name",
    [
        "/log/dt=2027-01-0{}/p",
        "/log/0{}/p",
        "/log/2027010{}.csv",
        "/log/hour-{}",
        "/log/d{}-part-0",
    ],
)
def test_a_backlog_that_was_copied_at_once_is_told_apart_by_its_names(name):
    assert count([name.format(day) for day in range(1, 8)], 0) == 7


def test_a_stream_that_never_pauses_is_many_deliveries():
    assert count(["/log/a"] * 180, 60) == 6
