from html.parser import HTMLParser

import tensorflow as tf

from light.profile import ops
from light.profile.advice import advise
from light.profile.findings import Findings, GpuUse, Setting
from light.profile.report import page


def findings(**gpu):
    return Findings(
        setting=Setting(
            kind="pcdf", files=8, format="tfrecord", readers=4, batch_size=2048, workers=1, cores=8
        ),
        step={"waiting for input": 6, "tables": 1, "dense layers": 2, "communication": 0},
        reader={"fetch": 1, "inflate": 2, "parse": 3, "hash": 9},
        fetched_bytes=600,
        busy_cores=7.5,
        timeline=[(0.5, 1e5), (1.5, 1.1e5)],
        gpu=GpuUse(uuid="GPU-1", mebibytes=80_000, **gpu),
    )


def test_an_idle_card_with_room_gets_a_second_trainer():
    advice = " ".join(advise(findings(busy=0.35, peak_mebibytes=20_000, fallen_back=["Unique"])))
    assert "more than its 8 cores" in advice
    assert "second trainer on it, each with --gpu-memory 40%" in advice
    assert "fell back to the CPU: Unique" in advice
    for use in {"busy": 0.9, "peak_mebibytes": 20_000}, {"busy": 0.3, "peak_mebibytes": 50_000}:
        assert "second trainer" not in " ".join(advise(findings(**use)))


def test_the_page_stands_alone_and_keeps_names_as_text():
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page(findings(busy=None, peak_mebibytes=1), "<script src=x>.yaml"))
    assert [tag for tag, _ in tags].count("svg") == 3
    assert not any(tag == "script" or {"src", "href"} & found.keys() for tag, found in tags)


def test_placement_is_read_from_the_running_function():
    function = tf.function(lambda x: tf.unique(x * 2).y)
    assert ops.ops_on("CPU:0", lambda: function(tf.constant([1.0]))) == ["Mul", "Unique"]
