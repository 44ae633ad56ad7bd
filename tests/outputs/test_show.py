import csv
import io
import re

import pytest
from project import at, matrix, pick, rows


def table(project, *options):
    """With columns one space apart."""
    return re.sub(" +", " ", project.command("show", "m", *options).stdout)


def test_a_single_window_in_full(project):
    project.load(matrix(tn=9830, fp=70, fn=20, tp=80))
    project.run()
    lines = table(project, "--by", "all").splitlines()
    for expected in [
        "10,000 predictions: 10,000 labelled, 0 pending, 0 unlabelled, 0 invalid",
        "actual \\ predicted negative positive total",
        "negative 9,830 70 9,900",
        "total 9,850 150 10,000",
        "positive 0.533 (0.454..0.611) 0.800 (0.711..0.867) 0.640 (0.568..0.706) 100",
        "accuracy 0.991 (0.989..0.993) against 0.990 for always saying the commonest class",
        "specificity 0.993 (0.991..0.994)",
        "MCC 0.649 (0.576..0.711)",
        "false-positive rate 0.0071 (0.0056..0.0089)",
    ]:
        assert expected in lines
    averages = [line.split()[0:7:6] for line in lines if " average " in line]
    assert averages == [["macro", "0.818"], ["micro", "0.991"], ["weighted", "0.992"]]


def test_the_table_says_why_a_figure_is_missing(project):
    project.load(matrix(tn=3), matrix(tp=1, time=at(1)), rows(2, 1, time=at(1)))
    project.run(at(2))
    text = table(project)
    assert "2025-03-03 provisional 3 0 3 0 0 0 undefined undefined 0.0000 0.0000" in text
    assert "2025-03-04 provisional 3 2 0 0 0 1 waiting 0.333..1.000 1.000 waiting" in text
    assert "undefined: the figure's denominator is zero" in text


def test_periods_and_an_exclusive_range(project):
    project.load(*(matrix(tp=1, time=at(day)) for day in range(-3, 40)))
    project.run(at(50))

    def spans(*options):
        return [(w["start"][5:10], w["end"][5:10], w["tp"]) for w in project.show(*options)]

    assert spans("month") == [("02-01", "03-01", 1), ("03-01", "04-01", 31), ("04-01", "05-01", 11)]
    assert spans("year") == [("01-01", "01-01", 43)]
    assert spans("all") == [("02-28", "04-12", 43)]
    assert spans("week", "--from", "2025-03-05", "--to", "2025-03-17") == [
        ("03-05", "03-10", 5),
        ("03-10", "03-17", 7),
    ]
    assert spans("day", "--from", "2030-01-01") == []


def test_each_segment_value_gets_every_window(project):
    project.configure(predictions={"segments": ["shop"]})
    project.load(matrix(tp=1, shop="a"), matrix(tp=2, shop="b", time=at(1)))
    project.run()
    windows = project.show("day", "--segment", "shop")
    assert [pick(w, "segment", "tp") for w in windows] == [("a", 1), ("b", 0), ("a", 0), ("b", 2)]


def test_empty_tables(project):
    project.load(matrix(tp=1, shop="a"))
    project.configure(predictions={"segments": ["shop"]})
    project.sql("DELETE FROM predictions", "DELETE FROM labels")
    project.run()
    assert project.show() == project.show("all", "--segment", "shop") == []
    assert "No stored predictions" in table(project)


def test_users_text_stays_text(project):
    values = ["-5", "=1+1", "[red]\x1b[2Jx", 'a,"b"']
    project.configure(predictions={"segments": ["shop"]})
    project.load(*(matrix(tn=1, shop=value) for value in values))
    project.run()
    output = project.command("show", "m", "--segment", "shop", "--format", "csv").stdout
    lines = list(csv.DictReader(io.StringIO(output)))
    assert [line["segment"] for line in lines] == ["-5", "'=1+1", *values[2:]]
    assert pick(lines[0], "tn", "precision", "accuracy") == ("1", "", "1.0")
    assert r"[red]\x1b[2Jx" in table(project, "--segment", "shop")
    assert [window["segment"] for window in project.show("day", "--segment", "shop")] == values


def test_csv_for_three_classes(project):
    project.configure(classes=["a", "b", "c"])
    project.load(rows(3, "a", "a"), rows(1, "a", "c"))
    project.run()
    [line] = csv.DictReader(io.StringIO(project.command("show", "m", "--format", "csv").stdout))
    assert pick(line, "actual_c_predicted_a", "precision_a", "support_c") == ("1", "0.75", "1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["n"], "the config has no model 'n'; choose from: m"),
        (["m", "--segment", "shops"], "did you mean 'shop'?"),
        (["m", "--segment", "shop", "--by", "hour"], "segments are counted by day"),
        (["m", "--model-version", "v9"], "choose from: (none)"),
        (["m", "--from", "2025-03-03", "--to", "2025-03-03"], "--to is exclusive"),
    ],
)
def test_bad_usage(project, arguments, message):
    project.configure(predictions={"segments": ["shop"]})
    project.load(matrix(tp=1, shop="a"))
    project.run()
    assert message in project.command("show", *arguments, exits=2).stderr
