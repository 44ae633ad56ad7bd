"""Advice and cases where the config says who gets a label, against the payments' true outcomes."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from payments_team import SETTLED, page, team
from project import at, pick, report

import afterscore

COSTS = {"false_positive": 20, "false_negative": "amount", "review": 2}
PAIR = ("review_threshold", "decline_threshold")


@pytest.fixture(scope="module")
def with_holdout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holdout")
    return team(folder, holdout=True, judge=True, as_of=at(80, 13), costs=COSTS)


@pytest.fixture(scope="module")
def assuming(tmp_path_factory):
    return team(tmp_path_factory.mktemp("assume"), assume={"decline": 0.95}, costs=COSTS)


def true_cost(made, review, decline):
    score, y = made["score"], made["y"]
    missed = made["amount"][y & (score < review)].sum()
    return missed + 20 * (~y & (score >= decline)).sum() + 2 * score.between(review, decline).sum()


def changed(project, **keys):
    project.save({"m": project.model | keys})


def as_csv(project, *arguments):
    return list(csv.DictReader(io.StringIO(project.command(*arguments, "--format", "csv").stdout)))


def test_with_a_holdout_advice_is_near_the_truth(with_holdout):
    project, made = with_holdout
    advice = project.listed("thresholds", "m", *SETTLED)
    assert pick(advice, "cautions", "assumed_rows", "current") == ([], 0, None)
    assert pick(advice["live"], *PAIR) == pytest.approx((0.5, 0.839), abs=0.002)
    for choice in pick(advice, "live", "lowest_cost"):
        assert choice["cost"] == pytest.approx(true_cost(made, *pick(choice, *PAIR)), rel=0.15)
    grid = np.linspace(0, 1, 21)
    least = min(true_cost(made, low, high) for low in grid for high in grid if low <= high)
    assert true_cost(made, *pick(advice, *PAIR)) < 1.1 * least

    table = pd.DataFrame(project.listed("calibrate", "m", *SETTLED)["table"])
    chance = np.interp(made["score"], table["score"], table["probability"])
    for _, own in made.assign(chance=chance).groupby("decision"):
        assert own["chance"].mean() == pytest.approx(own["y"].mean(), abs=0.05)


def test_declines_that_can_never_be_known_get_no_advice_but_a_remedy(tmp_path):
    project, _ = team(tmp_path, costs=COSTS)
    remedy = "the “decline” rows. A holdout (`predictions.holdout`) or `assume` would make"
    for options in ([], ["--segment", "country"]):
        assert remedy in project.listed("thresholds", "m", *options)["unsupported"]
    assert remedy in " ".join(project.command("calibrate", "m", exits=1).output.split())
    assert project.gauges("advised_threshold") == []


def test_days_before_a_feed_began_are_left_out(with_holdout):
    project, _ = with_holdout
    reviews, chargebacks, judge = project.model["labels"]
    changed(project, labels=[reviews, chargebacks | {"since": "2025-03-17"}, judge])
    try:
        advice = project.listed("thresholds", "m", *SETTLED)
    finally:
        changed(project)
    assert pick(advice, "unsupported", "from") == (None, "2025-03-17")


def test_advice_that_rests_on_an_assumption_says_so_everywhere(assuming):
    project, made = assuming
    rows = (made["action"] == "decline").sum()
    advice = project.listed("thresholds", "m", *SETTLED)
    assert pick(advice, "assumed_rows", "saving_is_clear") == (rows, False)
    assert "assumed: 95% of the “decline” rows" in advice["cautions"][0]
    cost = true_cost(made, *pick(advice, *PAIR))
    flagged = made["score"] >= advice["review_threshold"]
    truth = {
        "cost": cost,
        "saving": true_cost(made, *pick(advice["live"], *PAIR)) - cost,
        "precision": made["y"][flagged].mean(),
        "recall": flagged[made["y"]].mean(),
    }
    for name, value in truth.items():
        low, high = advice["without_assumption"][name]
        assert low <= value <= high, name

    for command in ("thresholds", "calibrate"):
        assert {x["assumed_rows"] for x in as_csv(project, command, "m", *SETTLED)} == {str(rows)}
        by_value = as_csv(project, command, "m", *SETTLED, "--segment", "country")
        assert sum({x["segment"]: int(x["assumed_rows"]) for x in by_value}.values()) == rows
        assert "numbers are assumed" in project.command(command, "m").stdout
        frame = getattr(afterscore.open(project.path), command)("m", end=SETTLED[1])
        assert set(frame["assumed_rows"]) == {frame.attrs["assumed_rows"]} == {rows}
    assert "most outcomes are assumed" in project.command("calibrate", "m").stdout
    assert "Without the assumption, the choice for the lowest cost has" in report(project)
    assert "rows are as assumed" in page(project)
    assert project.gauges("advised_assumed_rows")[0] >= rows


def test_a_threshold_among_assumed_outcomes_comes_with_a_caution(assuming):
    project, _ = assuming
    changed(project, costs=COSTS | {"false_positive": 400, "false_negative": 10})
    try:
        advice = project.listed("thresholds", "m", *SETTLED, "--capacity", 3)
    finally:
        changed(project)
    assert advice["review_threshold"] > 0.86
    assert any(
        "lies among scores whose outcomes are mostly assumed" in x for x in advice["cautions"]
    )


@pytest.mark.parametrize("of", ["model", "action", "judge"])
def test_there_are_as_many_cases_as_show_counts_and_all_are_true(with_holdout, of):
    project, made = with_holdout
    opened = afterscore.open(project.path)
    flags = made["judge"] if of == "judge" else made[{"model": "decision"}.get(of, of)] != "approve"
    whole = project.total("--of", of)
    for cell in ("tn", "fp", "fn", "tp"):
        found = opened.cases("m", cell, of=of)
        assert len(found) == found.attrs["stored"] == whole[cell]
        own = found.astype({"id": int}).merge(made, on="id", suffixes=("", "_true"))
        assert set(own["y"]) == {cell in ("fn", "tp")}
        assert set(flags[own["id"]]) == {cell in ("fp", "tp")}
        assert list(own["action"]) == list(own["action_true"])
        assert list(own["holdout"]) == list(own["is_holdout"])
        assert list(own["proxy_judge"] == "positive") == list(own["judge"])
        feed = np.select([own["action"] == "review", own["y"]], ["reviews", "chargebacks"], "")
        assert list(own["feed"].fillna("")) == list(feed)
    french = project.show("all", "--of", of, "--segment", "country")[1]
    found = opened.cases("m", "fp", of=of, segment=f"country={french['segment']}")
    assert len(found) == french["fp"]


def test_assumed_outcomes_are_no_cases(assuming):
    project, _ = assuming
    for cell in ("fp", "tp"):
        found = project.listed("cases", "m", "--cell", cell)
        assert len(found) == project.total()[cell]
        assert "decline" not in {case["action"] for case in found}
    assert "--of" in project.command("cases", "m", "--cell", "fp", "--of", "x", exits=2).output
