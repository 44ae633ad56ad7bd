"""What every output says of figures that can never be known, and of those that are assumed."""

import io
import json

import pandas as pd
import payments
import pytest
from payments_team import SETTLED, page, team
from project import ROOT, at, matrix, report, rows

import afterscore

WHY = "can never be known, because no label speaks for the “decline” rows. A holdout"
ASSUMED = "assumed: 90% of the “decline” rows"


@pytest.fixture(scope="module")
def neither(tmp_path_factory):
    return team(tmp_path_factory.mktemp("neither"))


@pytest.fixture(scope="module")
def assuming(tmp_path_factory):
    return team(tmp_path_factory.mktemp("assuming"), assume={"decline": 0.9})


def test_show_and_gaps_tell_what_never_comes_from_what_waits(neither):
    project, _ = neither
    final, *_, young = project.show("week")
    assert {"precision", "recall", "roc_auc"} <= set(final["unknowable"]) == set(final["waiting"])
    assert "precision" in young["unknowable"]
    assert "npv" in young["waiting"].keys() - young["unknowable"]
    assert "assumed_rows" not in final
    for command in (("show", "m", "--by", "week"), ("gaps", "m", "--segment", "country")):
        text = project.command(*command, *SETTLED).stdout
        assert WHY in text
        assert "No feed covers" not in text  # which would say the same again
        assert "unknowable 0." in text
        assert "waiting" not in text
        as_csv = project.command(*command, *SETTLED, "--format", "csv")
        assert WHY in as_csv.stderr
        assert pd.read_csv(io.StringIO(as_csv.stdout))["unknowable"].iloc[-1]
    frame = afterscore.open(project.path).windows("m", "week")
    assert frame["unknowable"][0].split() == final["unknowable"]


def test_gauges_views_pages_and_the_report_promise_no_such_figure(neither):
    project, _ = neither
    assert WHY in project.log
    assert project.gauges("unknowable", figure="precision", window="7d") == [1]
    assert project.gauges("unknowable", figure="flag_rate") == []
    assert all("precision" in row["unknowable"].split() for row in project.view("history"))
    assert WHY in page(project, "overview")
    for text in (page(project), report(project)):
        assert WHY in text
        assert "not known yet" not in text
        assert "await labels" not in text


def test_declines_that_never_get_a_label_in_one_table(project):
    decisions = {"approve": "negative", "review": "positive", "decline": "positive"}
    project.configure({"decisions": decisions}, {"unlabelled": "negative_if_unflagged"})
    project.load(
        *(
            rows(8, "review", 1, at(day))
            + rows(8, "review", 0, at(day))
            + rows(20, "decline", time=at(day))
            + rows(50, "approve", time=at(day))
            + rows(2, "approve", 1, at(day))
            for day in range(20)
        )
    )
    project.run(at(20))
    assert "precision" in project.show("week")[0]["unknowable"]
    text = project.command("show", "m", "--by", "week").stdout
    assert "no label speaks for some of the flags. A holdout" in text


def test_a_feed_that_began_later_is_named_as_the_cause(project):
    project.configure(labels={"unlabelled": "negative", "since": "2025-03-10"})
    project.load(rows(50, 0), rows(9, 1), matrix(tp=9, fn=3, time=at(8)), rows(1, 0, 1, at(25)))
    project.run()
    assert "precision" in project.show("week")[0]["unknowable"]
    text = project.command("show", "m", "--by", "week").stdout
    assert "labels has nothing from before 2025-03-10 (`since`). Only earlier labels" in text


def test_with_no_reviews_either_the_report_does_not_say_to_wait(project):
    project.configure(labels={"unlabelled": "negative", "covers": ["negative"]})
    made = (
        rows(40, 1, time=at(d)) + rows(60, 0, time=at(d)) + rows(2, 0, 1, at(d)) for d in range(28)
    )
    project.load(*made)
    project.run(at(28))
    text = report(project)
    assert "Too little evidence" in text
    assert "or `assume` would tell precision" in text
    assert "A later report" not in text


def test_assumed_figures_come_with_the_bounds_that_they_have_without(neither, assuming):
    project, made = assuming
    plain, found = neither[0].total(*SETTLED), project.total(*SETTLED)
    declined = made["action"] == "decline"
    outcome = made["y"].astype(float).mask(declined, 0.9)
    assert found["precision"] == pytest.approx(outcome[made["decision"] != "approve"].mean())
    assert found["assumed_rows"] == declined.sum()
    assert (found["waiting"], found["unknowable"]) == ({}, [])
    assert plain["waiting"].items() <= found["without_assumption"].items()
    assert found["without_assumption"]["roc_auc"] == [0, 1]
    assert "flag_rate" not in found["without_assumption"]
    low, high = found["without_assumption"]["precision"]
    assert low < payments.truth(made)["precision"] < high

    [row] = afterscore.open(project.path).windows("m", "all", end=SETTLED[1]).to_dict("records")
    assert row["precision_min_without_assumption"] == low
    assert row["assumed_rows"] == declined.sum()
    for command in (("show", "m", "--by", "all"), ("gaps", "m", "--segment", "country")):
        text = project.command(*command, *SETTLED).stdout
        assert ASSUMED in text
        assert "* [0." in text
        assert ASSUMED in project.command(*command, "--format", "csv").stderr
    gaps = ("gaps", "m", "--segment", "country", *SETTLED)
    own, other = (x.listed(*gaps)[-1] for x in (project, neither[0]))
    assert own["difference_max_without_assumption"] == other["difference_high"]


def test_gauges_and_views_say_what_is_assumed(neither, assuming):
    project, _ = assuming
    recall = {"figure": "recall", "window": "28d"}
    [until] = project.gauges("settled_until_timestamp_seconds", figure="roc_auc", window="7d")
    end = pd.Timestamp(until, unit="s")
    week = project.total("--from", (end - pd.Timedelta(days=7)).date(), "--to", end.date())
    assert project.gauges("assumed_rows", figure="roc_auc", window="7d") == [week["assumed_rows"]]
    [low], [high] = (
        project.gauges(f"{end}_bound_without_assumption", **recall) for end in ("lower", "upper")
    )
    assert 0.5 < low < project.gauges("recall_ratio", window="28d")[0] < high < 0.9
    assert project.gauges("segment_assumed_rows", **recall, value="DE")
    assert project.gauges("assumed_positive_ratio", action="decline") == [0.9]
    assert project.gauges("upper_bound_ratio") == neither[0].gauges("upper_bound_ratio")

    weeks = (row for row in project.view("history") if row["period"] == "week")
    row, shown = min(weeks, key=lambda row: row["day"]), project.show("week")[0]
    assert (row["assumed_rows"], row["unknowable"]) == (shown["assumed_rows"], "")
    bounds = [row[f"precision_{end}_without_assumption"] for end in ("min", "max")]
    assert bounds == pytest.approx(shown["without_assumption"]["precision"])


@pytest.mark.parametrize("kind", ["neither", "assuming"])
def test_the_history_dashboard_shades_what_labels_cannot_tell(request, neither, kind):
    dashboard = json.loads((ROOT / "deploy/grafana/dashboards/history.json").read_text())
    [panel] = (panel for panel in dashboard["panels"] if panel["title"] == "Precision")
    query = panel["targets"][0]["rawSql"].partition("WHERE")[0] + "WHERE period = 'week' ORDER BY 1"
    with request.getfixturevalue(kind)[0].reading() as reader:
        *_, high, low = reader.connection.exec_driver_sql(query).first()
    assert [low, high] == pytest.approx(neither[0].show("week")[0]["waiting"]["precision"])


def test_pages_and_the_verdict_say_what_is_assumed(assuming):
    project, _ = assuming
    assert ASSUMED in project.log
    verdict = report(project).partition("in detail")[0]  # which is all that mail and chat get
    for text in (page(project), page(project, "overview"), verdict):
        assert ASSUMED in text
        assert "% without that" in text
    served = json.loads(page(project, "windows", by="week"))
    assert served == project.show("week")


def test_an_assumption_raises_no_verdict(tmp_path):
    """By the assumption, precision is far under its target, and under what breaks even."""
    for name, keys in {"plain": {}, "assuming": {"assume": {"decline": 0}}}.items():
        keys |= {"costs": {"false_positive": 1, "false_negative": 1}, "min_precision": 0.4}
        project, _ = team(tmp_path / name, **keys)
        text = report(project, "--week", "2025-04-14").partition("in detail")[0]
        assert " m Steady " in text
        assert "What changed" not in text
    assert "is not worth its review queue, if the assumed outcomes are right" in text
    assert "Consider the threshold" not in text  # an assumed saving is never clear
    assert "That is if the outcomes of" in report(project, "--week", "2025-04-14")
    assert project.show("week")[6]["intervals"]["precision"][1] < 0.4
