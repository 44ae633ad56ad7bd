"""What the snapshot says."""

import re
from datetime import UTC
from pathlib import Path

from project import at, matrix, rows

from monitor.outputs.prometheus.names import HELP


def stamp(moment):
    return moment.replace(tzinfo=UTC).timestamp()


def test_each_ratio_describes_the_newest_span_that_settles_it(project):
    project.configure(labels={"maturity": "10d", "unlabelled": "negative_if_unflagged"})
    made = [
        matrix(fp=1 + 2 * (day >= 59), tp=1, time=at(day))
        + rows(20, 0, time=at(day))
        + rows(1, 0, 1, time=at(day), delay=5)
        for day in range(60)
    ]
    project.load(*made)
    project.run(at(59, 12))

    def gauge(name, **labels):
        [value] = project.gauges(name, model="m", **{"window": "1d"} | labels)
        return value

    assert (gauge("precision_ratio"), gauge("precision_ratio", window="7d")) == (1 / 4, 7 / 16)
    assert gauge("settled_until_timestamp_seconds", figure="precision") == stamp(at(59, 12))
    assert (gauge("recall_ratio"), gauge("support_rows", figure="recall")) == (0.5, 2)
    assert gauge("settled_until_timestamp_seconds", figure="recall") == stamp(at(49))
    assert gauge("lower_bound_ratio", figure="recall") == 1 / 22
    assert gauge("upper_bound_ratio", figure="recall") == 1
    assert gauge("matrix_rows", actual="negative", predicted="positive") == 3
    assert gauge("prediction_rows", state="pending") == 21
    assert gauge("label_coverage_ratio", predicted="positive") == 1
    assert project.gauges("label_clock_timestamp_seconds") == [stamp(at(59))]


def test_an_undefined_ratio_is_absent_and_not_an_older_number(project):
    project.load(matrix(tp=5), matrix(tn=5, time=at(3)))
    project.run(at(3, 12))
    assert project.gauges("precision_ratio", window="1d") == []
    assert project.gauges("precision_ratio", window="7d") == [1]


def test_a_waiting_figure_looks_past_a_quiet_weekend(project):
    project.load(matrix(tp=1, fn=1, time=at(4)), rows(9, 0, time=at(7)))
    project.run(at(7, 12))
    assert project.gauges("recall_ratio", window="1d") == [0.5]


def test_a_segment_value_that_has_gone_quiet_has_no_series(project):
    project.configure(predictions={"segments": ["shop"]})
    project.load(matrix(tp=1, shop="closed"), matrix(tp=1, fp=3, shop="open", time=at(27)))
    project.run(at(27, 12))
    assert project.gauges("segment_precision_ratio", window="28d") == [1, 0.25]
    project.run(at(28, 12))
    assert project.gauges("segment_precision_ratio", window="28d") == [0.25]
    assert project.gauges("segment_prediction_rows", value="closed") == []


def test_only_the_largest_segment_values_get_series(project):
    project.configure(predictions={"segments": ["shop"]})
    project.load(*(matrix(tp=1 + (shop >= 3), shop=shop) for shop in range(103)))
    project.run(at(1))
    assert project.gauges("segment_support_rows", figure="precision", window="7d") == [2] * 100
    assert project.gauges("segment_values_omitted") == [3]


def test_more_than_two_classes(project):
    project.configure(classes=["a", "b", "c"])
    project.load(rows(3, "a", "a"), rows(1, "a", "c"))
    project.run(at(1))
    assert project.gauges("class_precision_ratio", window="7d") == [0.75]
    assert project.gauges("class_recall_ratio", window="7d", **{"class": "c"}) == [0]
    assert project.gauges("precision_ratio") == []


def test_the_docs_list_every_metric():
    page = (Path(__file__).parents[1] / "docs" / "metrics.md").read_text()
    listed = set(re.findall(r"^\| `afterscore_(\w+)`", page, re.MULTILINE))
    scoped = {f"{scope}_{name}" for scope in ("class", "segment") for name in listed}
    assert listed <= HELP.keys() <= listed | scoped
