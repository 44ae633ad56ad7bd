"""What a score or a log may mean besides the usual: low is positive, and flags alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.project import Project, at, cells, matrix, pick, report, rows

COSTS = {"false_positive": 4, "false_negative": 20}


def scored(project, turn, days=12, each=120, **more):
    """Writes rows whose chance of being positive is `risk`, and whose `score` is `turn` of that."""
    rng = np.random.default_rng(3)
    n = days * each
    risk = rng.beta(0.7, 1.6, n).round(2)
    times = pd.Series([at(i // each, hours=i % 20) for i in range(n)])
    frame = pd.DataFrame({"id": range(n), "time": times, "risk": risk, "score": turn(risk)})
    frame = frame.assign(shop=rng.choice(["a", "b"], n), **{k: f(risk) for k, f in more.items()})
    project.write("predictions", frame)
    label = (rng.random(n) < risk).astype(int)
    project.write(
        "labels", {"id": range(n), "label": label, "labelled_at": times + pd.Timedelta("1D")}
    )
    return frame.assign(label=label)


@pytest.mark.parametrize(("kind", "top"), [("probability", 1), ("percent", 100), ("raw", 7)])
def test_a_low_score_can_mean_positive(tmp_path, kind, top):
    project = Project(tmp_path)
    frame = scored(project, lambda risk: (top * (1 - risk)).round(6))
    keys = {"predicted": None, "score": "score", "score_kind": kind, "score_of": "negative"}
    threshold = round(0.3 * top, 6)
    project.configure(keys, {"complete": True}, threshold=threshold, costs=COSTS)
    project.run()

    def cells_at(threshold):
        return tuple(metrics.confusion_matrix(frame.label, frame.score <= threshold).ravel())

    window = project.total()
    assert cells(window) == cells_at(threshold)
    assert window["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(frame.label, frame.risk), abs=1e-3
    )
    if kind != "raw":
        assert window["brier"] == pytest.approx(metrics.brier_score_loss(frame.label, frame.risk))
        assert window["calibration_error"] < 0.05

    advice = project.listed("thresholds", "m")
    assert advice["live"]["threshold"] == threshold
    for choice in (advice["lowest_cost"], advice["youden"], *advice["sweep"][::15]):
        assert cells(choice) == cells_at(choice["threshold"])
    assert project.gauges("advised_threshold", goal="youden") == [advice["youden"]["threshold"]]

    for method in ("platt", "isotonic"):
        table = pd.DataFrame(project.listed("calibrate", "m", "--method", method)["table"])
        found = np.interp([0.2 * top, 0.8 * top], table.score, table.probability)
        assert found == pytest.approx([0.8, 0.2], abs=0.1)
    scores = [case["score"] for case in project.listed("cases", "m", "--cell", "fp")]
    assert scores[0] == frame.score[frame.label == 0].min()
    assert scores == sorted(scores)


def test_two_thresholds_on_a_low_score_mirror_those_on_a_high_one(tmp_path):
    def advice(score, score_of):
        project = Project(tmp_path / score_of)
        bands = lambda risk: np.select([risk >= 0.8, risk >= 0.4], ["red", "amber"], "green")  # noqa: E731
        scored(project, lambda risk: (1 - risk).round(2), predicted=bands)
        decisions = {"red": "positive", "amber": "positive", "green": "negative"}
        keys = {"score": score, "score_of": score_of, "decisions": decisions, "segments": "shop"}
        costs = COSTS | {"review": 1}
        project.configure(keys, {"complete": True}, costs=costs, review_capacity=25)
        project.run()
        by_shop = project.listed("thresholds", "m", "--segment", "shop")["segments"]
        whole = project.listed("thresholds", "m")
        return project, [whole["live"], whole["lowest_cost"], *by_shop]

    (_, high), (project, low) = advice("risk", "positive"), advice("score", "negative")
    for own, other in zip(low, high, strict=True):
        assert own["cost"] == pytest.approx(other["cost"])
        for key in ("review_threshold", "decline_threshold"):
            assert own[key] == pytest.approx(1 - other[key], abs=0.011)
    assert "Reviewing at or under 0." in project.command("thresholds", "m").stdout
    assert "Reviewing at or under 0." in report(project, "--week", "2025-03-10")


@pytest.mark.parametrize("predicted", [None, "predicted"])
def test_a_score_that_runs_the_wrong_way_gets_a_word_and_no_figures(tmp_path, predicted):
    project = Project(tmp_path)
    scored(project, lambda risk: 1 - risk, predicted=lambda risk: (risk >= 0.4).astype(int))
    project.configure({"predicted": predicted, "score": "score"}, {"complete": True})
    for result in (project.run(), project.command("show", "m"), project.command("check", exits=1)):
        assert "score_of: negative" in result.output
    assert pick(project.total(), "roc_auc", "brier") == (None, None)

    project.configure(
        {"predicted": predicted, "score": "risk", "score_of": "negative"}, {"complete": True}
    )
    assert "Remove score_of: negative" in project.run().output
    project.configure(
        {"predicted": predicted, "score": "score", "score_of": "positive"}, {"complete": True}
    )
    project.run()
    assert project.total()["roc_auc"] < 0.3


@pytest.mark.parametrize(("kind", "top"), [("probability", 1), ("percent", 100)])
def test_a_score_that_was_rounded_past_an_end_is_at_that_end(project, kind, top):
    project.configure({"predicted": None, "score": "p", "score_kind": kind}, {"complete": True})
    groups = [(3, 1, 1.00001), (4, 0, -0.00001), (1, 0, 0.6), (2, 1, 1.02), (1, 0, -0.5)]
    project.load(*(rows(n, 0, label, p=p * top) for n, label, p in groups))
    project.run()
    window = project.total()
    assert (cells(window), window["invalid"]) == ((4, 1, 0, 3), 3)
    assert window["brier"] == pytest.approx(0.36 / 8)


def test_a_log_of_flags_alone_has_a_precision_and_nothing_that_needs_other_rows(tmp_path):
    project = Project(tmp_path)
    days = [matrix(tp=40 - day % 3, fp=10, time=at(day, 9), v="ab"[day % 2]) for day in range(50)]
    project.load(*days)
    project.configure({"model_version": "v"}, {"maturity": "1d"})
    assert "only_flags: true" in project.run(at(50)).output
    assert "only_flags: true" in project.command("show", "m").output

    keys = {"predicted": None, "only_flags": True, "model_version": "v"}
    project.configure(keys, {"maturity": "1d"}, costs=COSTS)
    project.run(at(50))
    window = project.total()
    assert (cells(window), window["precision"]) == ((0, 500, 0, 1951), 1951 / 2451)
    unknown = ["recall", "f1", "base_rate", "flag_rate", "specificity", "accuracy", "cohen_kappa"]
    assert pick(window, *unknown, "cost") == (None,) * 8
    assert set(unknown) <= set(window["unknowable"])
    assert not any(project.gauges(f"{name}_ratio") for name in unknown)
    assert {row["recall"] for row in project.view("history")} == {None}
    assert "holds nothing but flags" in project.command("show", "m").output
    text = report(project)
    assert "holds nothing but flags" in text
    assert "Recall normally" not in text
    assert list(project.listed("compare", "m", "a", "b")["differences"]) == ["precision"]
    assert {x["alert"] for x in project.listed("detectors")} == {"PrecisionDrop"}
    assert not project.listed("alerts")

    project.load(*days, *(matrix(tp=15, fp=35, time=at(day, 9), v="a") for day in (50, 51)))
    project.run(at(52))
    assert {x["alert"] for x in project.listed("alerts")} == {"PrecisionDrop"}
    assert project.listed("backtest", "m", "--as-of", at(52).isoformat())
