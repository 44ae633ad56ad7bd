"""Bands, crossed columns and versions as segments, against pandas."""

import numpy as np
import pandas as pd
import pytest
from project import at, cells, matrix
from sklearn.metrics import (
    confusion_matrix,
)

AMOUNT = {"column": "amount", "bands": [-0.5, 10, 100]}
BANDS = ["<-0.5", "-0.5 to <10", "10 to <100", ">=100"]


def by_value(project, segment, *options):
    return {w["segment"]: cells(w) for w in project.show("all", "--segment", segment, *options)}


def test_bands_and_crossings_equal_a_pandas_groupby(each_source):
    rng, n = np.random.default_rng(0), 600
    rows = pd.DataFrame(
        {
            "id": range(n),
            "time": [at(day, 10) for day in rng.integers(0, 3, n).tolist()],
            "predicted": rng.integers(0, 2, n),
            "country": rng.choice(["US", "BR", None], n),
            "channel": rng.choice(["web", "app"], n),
            "amount": rng.choice([-3, -0.5, 0, 9.99, 10, 99, 100, 1e12, np.nan], n),
            "v": rng.choice(["v1", "v2"], n),
        }
    )
    labels = rows[["id"]].assign(label=rng.integers(0, 2, n), labelled_at=at(4))
    each_source.write("predictions", rows)
    each_source.write("labels", labels)
    segments = ["country", ["country", "channel"], AMOUNT, ["channel", "amount"]]
    each_source.configure({"segments": segments, "model_version": "v"})
    each_source.run()

    band = pd.cut(rows["amount"], [-np.inf, *AMOUNT["bands"], np.inf], right=False, labels=BANDS)
    band, country = (x.astype(object).fillna("(none)") for x in (band, rows["country"]))
    values = {
        "country": country,
        "country+channel": country + "+" + rows["channel"],
        "amount": band,
        "channel+amount": rows["channel"] + "+" + band,
        "model_version": rows["v"],
    }
    for segment, value in values.items():
        expected = {
            name: tuple(confusion_matrix(own["label"], own["predicted"]).ravel())
            for name, own in rows.merge(labels).groupby(value)
        }
        assert by_value(each_source, segment) == expected
    assert list(by_value(each_source, "amount")) == [*BANDS, "(none)"]


def test_a_plus_in_a_value_cannot_merge_two_combinations(each_source):
    pairs = [("a+b", "c"), ("a", "b+c"), ("a\\", "+c")]
    each_source.load(*(matrix(tp=n + 1, x=x, y=y) for n, (x, y) in enumerate(pairs)))
    each_source.configure({"segments": [["x", "y"]]})
    each_source.run()
    found = {value: own[3] for value, own in by_value(each_source, "x+y").items()}
    assert found == {r"a\+b+c": 1, r"a+b\+c": 2, r"a\\+\+c": 3}


def test_text_in_a_banded_column_is_a_number_missing_or_named_as_neither(each_source):
    texts = [" 12.5 ", "12,5", "1e3", "NA", "", "NaN", "ten", "1,000"]
    each_source.load(*(matrix(tp=1, amount=text) for text in texts))
    each_source.configure({"segments": [AMOUNT]})
    assert "'amount' has bands, but 2 of its values are no number" in each_source.run().stderr
    found = {value: own[3] for value, own in by_value(each_source, "amount").items()}
    assert found == {"10 to <100": 2, ">=100": 1, "(none)": 3, "(not a number)": 2}


def test_other_bands_recount_the_days(project):
    project.load(matrix(tp=1, amount=5), matrix(fp=1, amount=50))
    for edge, expected in ((10, ["<10", ">=10"]), (99, ["<99"])):
        project.configure({"segments": [{"column": "amount", "bands": [edge]}]})
        project.run()
        assert list(by_value(project, "amount")) == expected


def test_versions_as_a_segment_add_up_to_the_model_and_leave_shadows_out(project):
    project.load(matrix(1, 2, 3, 4, v="a"), matrix(4, 3, 2, 1, v="b"), matrix(tp=9, v="next"))
    project.configure({"model_version": "v"}, shadow_versions=["next"])
    project.run()
    assert by_value(project, "model_version") == {"a": (1, 2, 3, 4), "b": (4, 3, 2, 1)}
    hours = project.show("hour", "--segment", "model_version")
    assert [cells(window) for window in hours] == [(1, 2, 3, 4), (4, 3, 2, 1)]
    said = project.command("show", "m", "--segment", "model_version").stderr
    assert "next is a shadow" in said


def test_a_cross_keeps_the_weights_of_uneven_labelling(project):
    """Each cell of one country gets a tenth of its labels, so both countries are alike."""
    for_day = lambda day: [  # noqa: E731
        *matrix(100, 50, 50, 100, time=at(day), country="US", channel="web"),
        *matrix(10, 5, 5, 10, time=at(day), country="BR", channel="web"),
        *(
            row | {"label": None}
            for row in matrix(90, 45, 45, 90, time=at(day), country="BR", channel="web")
        ),
    ]
    project.load(*map(for_day, range(3)), matrix(tp=1, time=at(20), country="US", channel="web"))
    project.configure(
        {"segments": [["country", "channel"]]}, costs={"false_positive": 1, "false_negative": 1}
    )
    project.run()
    windows = project.show("all", "--segment", "country+channel", "--to", "2025-03-10")
    assert [window["cost"] for window in windows] == pytest.approx([300, 300])


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ([{"column": "a", "bands": [10, 1]}], "from low to high"),
        ([{"column": "a", "bands": ["ten"]}], "valid number"),
        ([{"column": "a", "band": [1]}], "did you mean 'bands'"),
        ([{"column": "a", "bands": list(range(100))}], "at most 99"),
        ([["a", "b"], ["b", "a"]], "names a column twice"),
        ([["a", "a"]], "names a column twice"),
        (["a+b", ["a", "b"]], "names a column twice"),
        ([{"column": "a", "bands": [1]}, ["b", {"column": "a", "bands": [2]}]], "two different"),
        ([[]], "at least 1"),
    ],
)
def test_a_bad_segment_is_refused_with_its_cause(project, segments, message):
    project.configure({"segments": segments})
    assert message in project.run(exits=2).stderr
