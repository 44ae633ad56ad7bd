"""init and check."""

import os
import pty
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from project import Project, at, cells, matrix, pick, rows
from traffic import simulate

from monitor.config import load
from monitor.core.calendar import DAY
from monitor.simulate.cards import Traffic


def init(project, *options, exits=0):
    places = [project.url] if project.url else sorted(project.folder.glob("*.csv"), reverse=True)
    return project.command("init", *places, "--name", "m", "--force", *options, exits=exits)


def test_init_on_reviews_and_chargebacks_in_one_table_gives_their_matrices(project):
    traffic, end = Traffic(per_day=150, base_rate=0.05), 20_100 * DAY
    made, told = simulate(traffic, 20_000 * DAY, end, np.random.default_rng(1), with_inputs=True)
    for name, table, time in (("predictions", made, "scored_at"), ("labels", told, "labelled_at")):
        known = table[table[time] <= end]
        project.write(name, known.assign(**{time: pd.to_datetime(known[time].round(), unit="s")}))
    assert "other rows do, 0 of them negative" in init(project).stdout
    model = load(project.path).model("m")
    assert model.feeds[0].unlabelled == "negative_if_unflagged"
    assert list(model.predictions.segments) == ["country", "channel", "merchant_category"]
    assert 33 * DAY <= model.feeds[0].maturity <= 45 * DAY
    assert model.min_precision == {}

    project.command("run")
    truth = pd.read_sql(
        "SELECT coalesce(is_fraud, 0) AS y, decision, count(*) AS n FROM predictions"
        " LEFT JOIN labels USING (txn_id) WHERE scored_at < '2024-11-01'"
        " GROUP BY 1, 2 ORDER BY 1, 2",
        project.url,
    )
    assert list(cells(project.total("--to", "2024-11-01"))) == truth["n"].tolist()


def test_init_reads_named_classes_placeholders_and_foreign_keys(each_source):
    project, n = each_source, 60
    made = {"id": range(n), "created_ms": 1741000000000, "risk_score": [90, 10, 10] * 20}
    project.write("predictions", made | {"decision": ["spam", "ham", "ham"] * 20})
    verdicts = ["spam", "ham", "pending", "ham"] * 15
    project.write(
        "labels",
        {"id": range(n), "mail_id": range(n)[::-1], "verdict": verdicts[::-1], "at": at(1)},
    )
    model = load(project.path).model("m")
    places = (
        [project.model["source"]] if project.url else [model.predictions.file, model.feeds[0].file]
    )
    if project.kind == "redshift":  # its driver lists tables from a catalog that PostgreSQL lacks
        places += ["--predictions", "predictions", "--labels", "labels"]
    project.command("init", *places, "--name", "m", "--force")
    assert load(project.path).model("m").predictions.score_kind == "percent"
    project.run()
    assert pick(project.total(), "classes", "matrix") == (["ham", "spam"], [[20, 10], [10, 5]])


def test_init_never_guesses_day_and_month_or_replaces_a_file(tmp_path):
    project = Project(tmp_path, "csv")
    project.write("predictions", {"id": [1, 2], "time": "03/04/2025", "score": [0.9, 0.1]})
    project.write("labels", {"id": [1], "ordered_at": at(40)})
    before = project.path.read_text()
    assert "use --force" in project.command("init", "a.csv", "b.csv", exits=2).stderr
    assert "give --time-format" in init(project, exits=2).stderr
    assert project.path.read_text() == before
    init(project, "--time-format", "%d/%m/%Y", "--min-precision", "0.4", "--maturity", "1d")
    assert load(project.path).model("m").alerting.min_precision == {"positive": 0.4}
    project.run(at(50))
    assert cells(project.total()) == (1, 0, 0, 1)


@pytest.mark.parametrize("spelling", ["test:s3cret@{}", "test@{}?password=s3cret"])
def test_init_writes_no_password(on_postgres, monkeypatch, spelling):
    on_postgres.load(matrix(9, 9, 9, 9))
    url = "postgresql://" + spelling.format(on_postgres.url.partition("@")[2])
    said = on_postgres.command("init", url, "--name", "m", "--force").output
    assert "s3cret" not in said + on_postgres.path.read_text()
    monkeypatch.setenv("M_DB_URL", url)
    on_postgres.run()
    assert cells(on_postgres.total()) == (9, 9, 9, 9)


def test_init_asks_at_a_terminal(project):
    project.load(matrix(30, 30, 30, 30))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\nmine\n" + b"\n" * 20)
    command = [sys.executable, "-m", "monitor", "init", project.url]
    done = subprocess.run(
        command, stdin=terminal, cwd=project.folder, capture_output=True, text=True
    )
    os.close(keyboard), os.close(terminal)
    assert "Replace afterscore.yaml?" in done.stderr
    assert load(project.path).model("mine").alerting.min_precision == {"positive": 0.35}


def test_check_lists_every_config_error_at_once(project):
    wrong = project.model | {"classes": [1, 1], "shadow_versions": "v2"}
    typo = {"predictons": {}, "labels": project.model["labels"] | {"maturity": "soon"}}
    project.save({"a": wrong, "b": typo | {"source": "${NOT_SET}"}})
    said = project.command("check", exits=2).stderr.splitlines()[1:]
    assert [line.strip().partition(": ")[0] for line in said] == [
        *("models.b.source", "models.a", "models.a", "models.b.labels.maturity"),
        "models.b.predictons",
    ]
    assert "did you mean 'predictions'?" in said[-1]


def test_check_lists_every_missing_column_and_writes_nothing(project):
    project.load(matrix(tp=1))
    project.configure({"score": "scor", "segments": ["shop"]}, {"time": "labeled_at"})
    assert project.command("check", exits=1).stdout.count("has no column") == 3
    assert not (project.folder / "afterscore.db").exists()


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        ((["ab", "cd"], ["AB", "CD"]), "differ in letter case"),
        ((["ab", "cd"], [" ab", "cd "]), "differ in surrounding spaces"),
        (([7, 8], ["007", "008"]), "differ in leading zeros"),
        (([7, 8], ["x", "y"]), "does not match 'id' in"),
    ],
)
def test_check_says_why_ids_never_match(each_source, ids, cause):
    each_source.write("predictions", {"id": ids[0], "time": at(), "predicted": 1})
    each_source.write("labels", {"id": ids[1], "label": 1, "labelled_at": at(1)})
    assert cause in each_source.command("check", exits=1).stdout


def test_the_indexes_that_check_advises_can_be_made_and_satisfy_it(each_dialect):
    each_dialect.load([row | {"id": f"t{row['id']}"} for row in matrix(5, 5, 5, 5)])
    advice = each_dialect.command("check").stdout
    statements = [line.strip() for line in advice.splitlines() if "CREATE INDEX" in line]
    assert len(statements) == 4
    each_dialect.sql(*statements)
    assert "CREATE INDEX" not in each_dialect.command("check").stdout
    each_dialect.run()
    assert cells(each_dialect.total()) == (5, 5, 5, 5)


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_the_sql_that_check_prints_runs_as_it_stands(on, kind):
    project = on(kind)
    project.configure({"score": "score", "segments": "shop"})
    project.load(matrix(tp=3, score=0.9, shop="a"))
    listing = project.command("check", "--sql", "--as-of", at(1, 12).isoformat()).stdout
    statements = listing.split(";\n")[:-1]
    assert len(statements) == 6
    assert any(row.summary == 0 and row.n == 3 for row in project.sql(*statements))


@pytest.mark.parametrize(("rule", "wait"), [("negative", "7 d"), ("negative_if_unflagged", "2 h")])
def test_check_says_how_late_a_page_can_be(project, rule, wait):
    project.configure(labels={"unlabelled": rule})
    wrong = {"label": None if rule == "negative" else 0}
    days = (rows(75, 1, 1, at(d)) + rows(75, 1, time=at(d), **wrong) for d in range(12))
    project.load(*days, rows(1, 0, 1, delay=30))
    said = project.command("check").stdout
    assert f"150 judged flags a day, and {wait} for its labels" in said
    project.command("run")
    with project.reading() as reader:
        assert f"exports about {len(reader.snapshot())} series" in said


@pytest.mark.parametrize(
    ("made", "told", "options", "outcome"),
    [
        (
            {},
            {"disposition": ["fraud", "legit", "legit", "legit"]},
            ["--positive", "fraud"],
            (5, 10, 0, 5),
        ),
        ({}, {"label_source": "ops", "is_fraud": [1, 0, 0, 0]}, [], (5, 10, 0, 5)),
        ({"intl_flag": [0, 0, 0, 1]}, {"label": [1, 0, 0, 0], "reviewer_id": 3}, [], (5, 10, 0, 5)),
        ({}, {"status": ["won", "lost", "won", "won"]}, [], "give --label"),
        (
            {"decision": ["decline", "review", "ok", "ok"]},
            {"label": [1, 0, 0, 0]},
            [],
            (10, 5, 0, 5),
        ),
        (
            {"decision": ["decline", "watch", "ok", "ok"]},
            {"label": [1, 0, 0, 0]},
            [],
            "give --flagged",
        ),
        (
            {"decision": ["decline", "ok", "ok", "ok"]},
            {"label": [1, 0, 0, 0]},
            ["--flagged", "decline"],
            (15, 0, 0, 5),
        ),
    ],
)
def test_init_guesses_right_or_asks(project, made, told, options, outcome):
    def table(columns):
        return {k: v * 5 if isinstance(v, list) else v for k, v in columns.items()}

    project.write(
        "predictions", table({"id": range(20), "at": at(), "score": [0.9, 0.8, 0.7, 0.1]} | made)
    )
    project.write("labels", table({"txn_id": range(20), "txn_date": at(), "at": at(5)} | told))
    if isinstance(outcome, str):
        assert outcome in init(project, *options, exits=2).stderr
        return
    init(project, *options)
    project.run()
    assert (cells(project.total()), load(project.path).model("m").feeds[0].time) == (outcome, "at")


def test_check_warns_of_figures_that_suggest_a_wrong_column(project):
    project.configure({"score": "score", "score_of": "positive"})
    project.load(rows(60, 1, 1, score=0.1), rows(60, 0, 0, score=0.9))
    said = project.command("check").stdout
    assert "every 'positive' prediction is right" in said
    assert "high scores are less often 'positive'" in said


@pytest.mark.parametrize(
    ("name", "values", "weight"),
    [("sample_weight", (1, 20), True), ("weight", (1, 20), True), ("weight", (2.5, 70), False)],
)
def test_init_proposes_a_sampling_weight(project, name, values, weight):
    flags, others = ({name: value, "amount": 9.5} for value in values)
    project.load(matrix(fp=30, tp=30, **flags), matrix(tn=30, fn=3, **others))
    assert "# amount: amount" in init(project).stdout
    found = load(project.path).model("m").predictions
    assert (found.weight, list(found.segments)) == (name if weight else None, [])
