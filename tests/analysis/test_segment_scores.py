"""Ranking, thresholds and calibration by segment, against scikit-learn and pandas."""

import sys
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from project import at, matrix
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    roc_auc_score,
)

import afterscore


def scored(n, seed=0, days=4):
    """Each country's scores rank differently well, and those of BR are too high."""
    rng = np.random.default_rng(seed)
    country = rng.choice(["US", "BR", "DE"], n, p=[0.6, 0.3, 0.1])
    label = rng.random(n) < 0.1
    apart = pd.Series(country).map({"US": 3, "BR": 2, "DE": 1})
    logit = rng.normal(-2 + apart * label + 1.5 * (country == "BR"), 1.2)
    rows = pd.DataFrame({"id": range(n), "country": country, "score": 1 / (1 + np.exp(-logit))})
    rows["time"] = [at(day, 10) for day in rng.integers(0, days, n).tolist()]
    return rows.assign(v=rng.choice(["v1", "v2"], n), label=label.astype(int), labelled_at=at(days))


def load_scored(project, rows, predictions=(), **model):
    project.write("predictions", rows.drop(columns=["label", "labelled_at"]))
    project.write("labels", rows[["id", "label", "labelled_at"]].dropna())
    keys = {"predicted": None, "score": "score", "segments": ["country"], "model_version": "v"}
    project.configure(keys | dict(predictions), {"complete": True}, **model)
    project.run(at(60))


@pytest.mark.parametrize(("segment", "column"), [("country", "country"), ("model_version", "v")])
def test_score_figures_by_segment_are_scikit_learns(each_source, segment, column):
    load_scored(each_source, rows := scored(4000))
    windows = each_source.show("all", "--segment", segment)
    assert len(windows) == rows[column].nunique()
    for window in windows:
        own = rows[rows[column] == window["segment"]]
        pair = own["label"], own["score"]
        assert window["roc_auc"] == pytest.approx(roc_auc_score(*pair), abs=1e-3)
        assert window["average_precision"] == pytest.approx(
            average_precision_score(*pair), abs=1e-3
        )
        assert window["brier"] == pytest.approx(brier_score_loss(*pair))


def test_each_days_window_has_its_own_values_scores(project):
    load_scored(project, rows := scored(4000))
    for window in project.show("day", "--segment", "country", "--model-version", "v2"):
        own = rows[(rows["country"] == window["segment"]) & (rows["v"] == "v2")]
        own = own[own["time"].astype(str).str[:10] == window["start"][:10]]
        assert window["brier"] == pytest.approx(brier_score_loss(own["label"], own["score"]))


def test_scores_by_segment_allow_for_labels_that_follow_the_score_in_one_country(project):
    rows, rng = scored(60_000), np.random.default_rng(1)
    chance = np.where((rows["country"] == "BR") & (rows["score"] < 0.3), 0.2, 1)
    load_scored(project, rows.assign(label=rows["label"].where(rng.random(len(rows)) < chance)))
    for window in project.show("all", "--segment", "country"):
        own = rows[rows["country"] == window["segment"]]
        assert window["roc_auc"] == pytest.approx(
            roc_auc_score(own["label"], own["score"]), abs=0.01
        )


def test_scores_of_three_classes_by_segment(project):
    rng, n = np.random.default_rng(0), 3000
    label = rng.integers(0, 3, n)
    scores = np.exp(rng.normal(np.eye(3)[label], 1))
    scores /= scores.sum(1, keepdims=True)
    rows = scored(n).assign(
        label=np.array(list("abc"))[label], **dict(zip("abc", scores.T, strict=True))
    )
    load_scored(
        project, rows, {"score": None, "scores": {c: c for c in "abc"}}, classes=list("abc")
    )
    for window in project.show("all", "--segment", "country"):
        own = (rows["country"] == window["segment"]).to_numpy()
        expected = roc_auc_score(label[own], scores[own], multi_class="ovr")
        assert window["roc_auc"] == pytest.approx(expected, abs=1e-3)


def test_a_value_whose_scores_were_not_kept_on_some_day_has_no_score_figures(project):
    def day(number, small):
        shops = (matrix(1, 0, 0, 2, shop=f"s{i}", time=at(number)) for i in range(250))
        rows = [*chain(*shops), *matrix(1, 0, 0, small, shop="small", time=at(number))]
        return [row | {"score": 0.2 + 0.6 * row["predicted"]} for row in rows]

    project.load(day(0, small=9), day(1, small=1))
    project.configure({"score": "score", "segments": ["shop"]})
    project.run()
    days = [w for w in project.show("day", "--segment", "shop") if w["segment"] == "small"]
    assert [window["roc_auc"] for window in days] == [1, None]
    whole = {w["segment"]: w["roc_auc"] for w in project.show("all", "--segment", "shop")}
    assert (whole["small"], whole["s0"]) == (None, 1)


def test_values_are_limited_even_if_the_first_rows_have_few(each_source):
    shops = ["big"] * 2500 + [f"s{i:04}" for i in range(1200)]
    load_scored(each_source, scored(len(shops), days=1).assign(country=shops))
    sizes = {
        w["segment"]: w["predictions"] for w in each_source.show("all", "--segment", "country")
    }
    assert (len(sizes), sizes["big"], sizes["(other)"]) == (1001, 2500, 201)


def test_a_day_with_too_many_groups_does_without_scores_by_segment(project, monkeypatch):
    monkeypatch.setattr(sys.modules["monitor.source.recount"], "_MOST_GROUPS", 1500)
    load_scored(project, rows := scored(3000, days=1))
    assert project.total()["brier"] == pytest.approx(brier_score_loss(rows["label"], rows["score"]))
    windows = project.show("all", "--segment", "country")
    assert {window["brier"] for window in windows} == {None}
    assert sum(window["predictions"] for window in windows) == len(rows)


COSTS = {"false_positive": 1, "false_negative": 8}


def cost_of(rows, threshold):
    flagged = rows["score"] >= threshold
    return (flagged & (rows["label"] == 0)).sum() + 8 * (~flagged & (rows["label"] == 1)).sum()


def test_thresholds_by_segment_are_chosen_on_earlier_days_and_priced_on_later_ones(on):
    rows, project = scored(30_000, days=6), on("parquet")
    rows.loc[:29, "country"] = "LI"
    load_scored(project, rows, costs=COSTS)
    found = project.listed("thresholds", "m", "--segment", "country")
    assert (found["fitted_on"]["to"], found["tested_on"]["days"]) == ("2025-03-07", 2)
    earlier, later = rows[rows["time"] < at(4)], rows[rows["time"] >= at(4)]

    def is_nearly_the_best(own, threshold):
        return cost_of(own, threshold) <= 1.02 * min(cost_of(own, t / 200) for t in range(201))

    assert is_nearly_the_best(earlier, found["one_for_all"])
    assert found["cost_of_one_for_all"] == cost_of(later, found["one_for_all"])
    for own in found["segments"]:
        before, after, every = (x[x["country"] == own["segment"]] for x in (earlier, later, rows))
        assert own["cost"] == cost_of(after, own["threshold"])
        if own["segment"] == "LI":
            assert (own["threshold"], own["roc_auc"]) == (found["one_for_all"], None)
            assert "it takes 10 scored positives" in own["unsupported"]
        else:
            assert is_nearly_the_best(before, own["threshold"])
            assert own["brier"] == pytest.approx(brier_score_loss(every["label"], every["score"]))
    costs = [own["cost"] for own in found["segments"]]
    assert found["saving"] == found["cost_of_one_for_all"] - sum(costs) > 0
    assert found["saving_is_clear"] == (not found["cautions"])

    assert (
        "less than one threshold of"
        in project.command("thresholds", "m", "--segment", "country").stdout
    )
    frame = afterscore.open(project.path).thresholds("m", segment="country")
    assert (list(frame["cost"]), frame.attrs["saving"]) == (costs, found["saving"])


def test_thresholds_for_segments_that_do_not_differ_save_nothing_clear(on):
    rows, project = scored(20_000, days=6).assign(v="v1"), on("parquet")
    load_scored(project, rows.assign(country=rows["id"] % 20), costs=COSTS)
    found = project.listed("thresholds", "m", "--segment", "country")
    assert found["cautions"] == []
    assert found["saving"] < 0
    assert not found["saving_is_clear"]


def test_one_value_gets_the_whole_advice_and_a_correction_of_its_own(on):
    rows, project = scored(20_000, days=6).assign(v="v1"), on("parquet")
    load_scored(project, rows, costs=COSTS, review_capacity=5)
    own = rows[rows["country"] == "BR"]
    advice = project.listed("thresholds", "m", "--segment", "country=BR")
    for goal in ("live", "lowest_cost"):
        assert advice[goal]["cost"] == cost_of(own, advice[goal]["threshold"])
    assert advice["capacity"] is None  # the config's is for all countries together

    found = project.listed("calibrate", "m", "--segment", "country=BR")
    table, later = pd.DataFrame(found["table"]), own[own["time"] >= at(4)]
    corrected = np.interp(later["score"], table["score"], table["probability"])
    assert found["brier_after"] == pytest.approx(
        brier_score_loss(later["label"], corrected), rel=0.01
    )
    assert found["brier_before"] == pytest.approx(brier_score_loss(later["label"], later["score"]))
    each = afterscore.open(project.path).calibrate("m", segment="country")
    assert list(each.loc[each["segment"] == "BR", "probability"]) == list(table["probability"])
    assert "BR       clear" in project.command("calibrate", "m", "--segment", "country").stdout
    said = project.command("calibrate", "m", "--segment", "country=BZ", exits=2).stderr
    assert "no stored prediction has country=BZ" in said


def test_a_value_with_no_amounts_is_not_advised_to_flag_nothing(on):
    rows, project = scored(10_000, days=6), on("parquet")
    rows["amount"] = np.where((rows["country"] == "DE") & (rows["id"] % 2 == 0), np.nan, 8)
    load_scored(project, rows, {"amount": "amount"}, costs=COSTS | {"false_negative": "amount"})
    found = project.listed("thresholds", "m", "--segment", "country")
    [own] = (own for own in found["segments"] if own["unsupported"])
    assert (own["segment"], own["threshold"]) == ("DE", found["one_for_all"])
    assert "of the rows have none" in own["unsupported"]
