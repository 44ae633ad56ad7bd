"""Gaps between groups, against Fairlearn and SciPy."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from project import at, matrix, rows
from scipy.stats.contingency import relative_risk
from sklearn.metrics import precision_score

import afterscore
from monitor.metrics.compute import MetricColumn
from monitor.metrics.difference import rate_difference, rate_ratio
from monitor.metrics.intervals import wilson

FIGURES = {
    "flag_rate": fairlearn.selection_rate,
    "false_positive_rate": fairlearn.false_positive_rate,
    "recall": fairlearn.true_positive_rate,
    "precision": precision_score,
}


def listed(project, *options):
    found = project.listed("gaps", "m", "--segment", "group", *options)
    return {(row["segment"], row["figure"]): row for row in found}


@pytest.mark.parametrize("weight", [None, "w"])
def test_each_group_beside_the_rest_is_what_fairlearn_finds(each_source, weight):
    rng, n = np.random.default_rng(0), 1500
    group, label = rng.choice(["a", "b", "c"], n), rng.integers(0, 2, n)
    predicted = (rng.random(n) < 0.1 + 0.5 * label + 0.2 * (group == "a")).astype(int)
    w = rng.choice([1, 5], n) if weight else np.ones(n)
    made = {"id": range(n), "time": at(), "predicted": predicted, "group": group, "w": w}
    each_source.write("predictions", made)
    each_source.write("labels", {"id": range(n), "label": label, "labelled_at": at(1)})
    each_source.configure({"segments": ["group"], "weight": weight})
    each_source.run()

    found = listed(each_source)
    for name in "abc":
        frame = fairlearn.MetricFrame(
            metrics=FIGURES,
            y_true=label,
            y_pred=predicted,
            sensitive_features=np.where(group == name, "own", "rest"),
            sample_params={figure: {"sample_weight": w} for figure in FIGURES},
        )
        for figure, (own, rest) in frame.by_group.items():
            gap = found[name, figure]
            assert (gap["value"], gap["rest"]) == pytest.approx((own, rest))
            assert abs(gap["difference"]) == pytest.approx(frame.difference()[figure])
            assert min(gap["ratio"], 1 / gap["ratio"]) == pytest.approx(frame.ratio()[figure])
            assert gap["difference_low"] < own - rest < gap["difference_high"]
    if not weight:
        sides = predicted[group == "a"], predicted[group != "a"]
        interval = relative_risk(
            *(n for x in sides for n in (x.sum(), len(x)))
        ).confidence_interval()
        gap = found["a", "flag_rate"]
        assert (gap["ratio_low"], gap["ratio_high"]) == pytest.approx(tuple(interval), rel=0.01)


@pytest.mark.parametrize(("own", "rest"), [((40, 0.1), (2000, 0.02)), ((300, 0.6), (900, 0.7))])
def test_the_intervals_hold_the_truth_95_times_in_100(own, rest):
    rng = np.random.default_rng(0)

    def drawn(n, p):
        share, rows = rng.binomial(n, p, 5000) / n, np.full(5000, float(n))
        return MetricColumn(share, rows < 0, share, share, rows, *wilson(share, rows), rows < 0)

    pair = drawn(*own), drawn(*rest)
    for found, truth in (
        (rate_difference(*pair), own[1] - rest[1]),
        (rate_ratio(*pair), own[1] / rest[1]),
    ):
        assert (
            0.935 < np.mean((found.interval_low <= truth) & (truth <= found.interval_high)) < 0.97
        )


def test_gaps_wait_for_labels_and_by_default_leave_out_the_days_that_do(project):
    old = [*matrix(60, 40, 40, 60, group="a"), *matrix(90, 10, 40, 60, group="b")]
    young = [*matrix(fp=40, tp=40, time=at(20), group="a"), *rows(200, 0, time=at(20), group="a")]
    project.load(old, young, matrix(50, 50, 50, 50, time=at(20), group="b"))
    project.configure({"segments": ["group"]}, {"unlabelled": "negative_if_unflagged"})
    project.run(at(21))
    assert listed(project)["a", "false_positive_rate"]["difference"] == pytest.approx(0.3)
    assert "later days left out" in project.command("gaps", "m", "--segment", "group").stdout

    found = listed(project, "--from", "2025-03-20")
    recall = found["a", "recall"]
    assert (recall["waiting"], recall["difference"], recall["ratio"]) == (True, None, None)
    assert (recall["difference_low"], recall["difference_high"]) == pytest.approx(
        (1 / 6 - 0.5, 0.5)
    )
    assert found["b", "recall"]["waiting"]
    assert found["a", "precision"]["difference"] == 0
    frame = afterscore.open(project.path).gaps("m", "group", start="2025-03-20")
    pd.testing.assert_frame_equal(frame, pd.DataFrame(found.values()))


def test_a_small_group_is_marked_and_never_called_the_widest_gap(project):
    sizes = {
        "a": (50, 50, 50, 50),
        "b": (80, 20, 50, 50),
        "c": (60, 40, 50, 50),
        "tiny": (0, 3, 0, 0),
    }
    project.load(*(matrix(*cells, group=name) for name, cells in sizes.items()))
    project.configure({"segments": ["group"]})
    project.run()
    found = listed(project)
    assert {name for (name, _), gap in found.items() if gap["small"]} == {"tiny"}
    assert found["tiny", "recall"]["ratio"] is None
    text = project.command("gaps", "m", "--segment", "group").stdout
    assert "The widest gap: b." in text
    assert "gap: tiny" not in text


def test_with_more_classes_the_gaps_are_of_one_against_the_rest(project):
    project.load(
        rows(3, "x", "x", group="a"), rows(1, "y", "x", group="a"), rows(2, "z", "x", group="b")
    )
    project.configure({"segments": ["group"]}, classes=list("xyz"))
    project.run()
    assert listed(project, "--class", "x")["a", "recall"]["difference"] == 0.75
    assert "--class" in project.command("gaps", "m", "--segment", "group", exits=2).stderr


def test_the_days_after_a_version_was_retired_are_not_said_to_wait_for_labels(project):
    project.configure({"segments": ["group"], "model_version": "v"})
    for_each = ((day, group) for day in range(6) for group in "ab")
    project.load(*(matrix(9, 9, 9, 9, time=at(d), group=g, v=f"v{d // 3}") for d, g in for_each))
    project.run()
    said = project.command("gaps", "m", "--segment", "group", "--model-version", "v0").stdout
    assert "beside the rest" in said
    assert "still coming" not in said
