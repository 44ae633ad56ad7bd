"""Sampling weights, amounts, and rows that are not independent."""

import numpy as np
import pandas as pd
import pytest
from project import at, matrix, pick, rows
from sklearn import metrics

from monitor.metrics.intervals import wilson

SIZES = {"weight": "weight", "amount": "amount"}


def interval(share, rows):
    return pytest.approx(np.ravel(wilson(np.array(share), np.array(1.0 * rows))))


def test_weights_and_amounts_are_those_of_scikit_learn(each_source):
    rng, n = np.random.default_rng(0), 600
    made = pd.DataFrame({"id": range(n), "time": at(), "score": rng.random(n).round(2)})
    made = made.assign(weight=rng.choice([1, 2.5, 20], n), amount=rng.lognormal(3, 1, n).round(2))
    y, flag = rng.random(n) < made["score"], made["score"] >= 0.5
    keys = SIZES | {
        "predicted": None,
        "score": "score",
        "segments": ["shop"],
        "strata": ["shop"],
        "entity": "shop",
    }
    each_source.configure(keys, costs={"false_positive": 4, "false_negative": "amount"})
    each_source.write("predictions", made.assign(shop=made["id"] % 2))
    each_source.write("labels", {"id": range(n), "label": y * 1, "labelled_at": at(9)})
    each_source.run(at(20))

    window, weight, money = each_source.total(), made["weight"], made["weight"] * made["amount"]
    by_row, by_amount = (
        metrics.confusion_matrix(y, flag, sample_weight=w) for w in (weight, money)
    )
    expected = {
        "precision": metrics.precision_score(y, flag, sample_weight=weight),
        "recall": metrics.recall_score(y, flag, sample_weight=weight),
        "flag_rate": np.average(flag, weights=weight),
        "roc_auc": metrics.roc_auc_score(y, made["score"], sample_weight=weight),
        "average_precision": metrics.average_precision_score(
            y, made["score"], sample_weight=weight
        ),
        "brier": metrics.brier_score_loss(y, made["score"], sample_weight=weight),
        "precision_by_amount": metrics.precision_score(y, flag, sample_weight=money),
        "recall_by_amount": metrics.recall_score(y, flag, sample_weight=money),
        "cost": 4 * by_row[0, 1] + by_amount[1, 0],
    }
    assert {name: window[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert window["matrix"] == metrics.confusion_matrix(y, flag).tolist()
    assert list(window["amounts"].values()) == pytest.approx(by_amount.ravel())

    [day] = [row for row in each_source.view("history") if row["period"] == "day"]
    assert pick(day, "recall_by_amount", "fn_amount") == pytest.approx(
        (expected["recall_by_amount"], by_amount[1, 0])
    )
    assert each_source.gauges("recall_by_amount_ratio", window="28d") == [
        pytest.approx(expected["recall_by_amount"])
    ]

    def cost(threshold):
        flagged = made["score"] >= threshold
        return 4 * weight[flagged & ~y].sum() + money[~flagged & y].sum()

    best = each_source.listed("thresholds", "m")["lowest_cost"]
    assert best["cost"] == pytest.approx(min(map(cost, made["score"].unique())))


def test_intervals_rest_on_the_rows_and_not_on_their_weights(project):
    project.configure({"weight": "weight"})
    project.load(matrix(fp=20, tp=30, weight=1000))
    project.run()
    assert project.total()["intervals"]["precision"] == interval(0.6, 50)


@pytest.mark.parametrize("key", SIZES)
def test_an_unusable_size_is_reported_and_leaves_its_row_open(each_source, key):
    each_source.configure({key: "size"})
    bad = [rows(1, 1, 0, size=size) for size in (None, "-3", "n/a", "NaN", "1e400")]
    each_source.load(matrix(tp=10, fp=5, size="2"), *bad)
    assert f"predictions.{key} must be a number of 0 or more" in each_source.run().stderr
    assert each_source.gauges("skipped_rows", reason=f"unusable_{key}") == [5]
    window = each_source.total()
    assert window["fp"] == 10
    figure = {"weight": "precision", "amount": "precision_by_amount"}[key]
    assert window["waiting"][figure] == pytest.approx([0.5, 0.75])
    assert window["precision"] == (0.5 if key == "amount" else None)


@pytest.mark.parametrize("shared", ["id", "customer"])
def test_rows_of_one_day_that_share_an_id_or_an_entity_count_as_one_in_intervals(
    each_source, shared
):
    each_source.configure({"entity": "customer"} if shared == "customer" else {})
    made = pd.DataFrame({"id": range(500), "customer": np.arange(500) // 10, "predicted": 1})
    made = made.assign(time=at() + pd.to_timedelta(made["id"], "s"))
    made["id"] = made["customer"] if shared == "id" else made["id"]
    told = made.assign(label=(made["customer"] < 30) * 1, labelled_at=at(9)).drop_duplicates("id")
    each_source.write("predictions", made)
    each_source.write("labels", told)
    each_source.run()
    window = each_source.total()
    assert pick(window, "tp", "fp") == (300, 200)
    assert window["intervals"]["precision"] == interval(0.6, 50)


def test_the_report_prices_flags_by_their_amounts(project):
    project.configure(
        {"amount": "amount"},
        {"complete": True},
        costs={"false_positive": 5, "false_negative": "amount"},
    )
    project.load(matrix(tp=40, fp=60, tn=900, amount=20), matrix(fn=10, amount=120))
    project.run(at(8))
    project.command("report", "--out", project.folder / "report.html")
    text = (project.folder / "report.html").read_text()
    assert "It caught 80.0% of the positives." in text
    assert "It caught 40.0% of the positives&#39; amount." in text
    assert "false negative costing its amount and a false positive 5, its flags saved 500 " in text


@pytest.mark.parametrize("other_days", [0, 3])
def test_days_whose_weights_are_all_zero_have_no_figures(project, other_days):
    project.configure({"weight": "weight", "score": "score"}, {"complete": True})
    days = [(day, other_days if day else 0) for day in range(16)]
    sides = (({"tp": 20, "fp": 9}, 0.9), ({"fn": 9, "tn": 40}, 0.1))
    project.load(*(matrix(**n, score=x, time=at(d), weight=w) for d, w in days for n, x in sides))
    project.run(at(16))
    first, *_, last = project.show()
    assert pick(first, "tp", "precision", "brier") == (20, None, None)
    assert (last["precision"] is None) == (other_days == 0)
    assert bool(project.listed("thresholds", "m")["unsupported"]) == (other_days == 0)
    project.command("report", "--out", project.folder / "report.html")
    assert "Afterscore failed" not in (project.folder / "report.html").read_text()


def test_the_flag_rate_waits_for_unusable_weights(project):
    project.configure({"weight": "weight"})
    weights = [(1, 20, at(0)), (None, None, at(1))]
    project.load(
        *(matrix(tp=50, weight=a, time=t) + matrix(tn=50, weight=b, time=t) for a, b, t in weights)
    )
    project.run()
    known, unknown = project.show()
    assert known["flag_rate"] == pytest.approx(1 / 21)
    assert (unknown["flag_rate"], unknown["waiting"]["flag_rate"]) == (None, [0, 1])
