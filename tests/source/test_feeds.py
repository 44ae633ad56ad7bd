"""Several tables of labels: each is read by its own keys, on every source."""

from datetime import UTC

import pandas as pd
import pytest
import sqlalchemy as sa
from project import at, cells

import afterscore
from monitor.config import load
from monitor.core.routes import Route
from monitor.errors import UsageError
from monitor.source import open_source
from monitor.source.arrivals import arrivals
from monitor.source.listing import missing_indexes

PAYMENTS = pd.DataFrame({"id": range(1, 9), "time": at(hours=10), "predicted": [1, 0] * 4})
TABLES = {
    "reviews": pd.DataFrame(
        [
            (1, "fraud", at(1), 9, 0),
            (1, "legit", at(1), 10, 0),  # the last in sequence
            (3, "fraud", at(1), 1, 1),  # the higher priority
            (3, "legit", at(2), 2, 0),
            (5, "legit", at(9), 1, 5),  # newer than its chargeback, but in an earlier feed
            (7, "escalated", at(1), 1, 0),
            (2, "legit", at(1), 1, 0),
        ],
        columns=["id", "verdict", "labelled_at", "step", "seniority"],
    ),
    "chargebacks": pd.DataFrame(
        {"payment": ["5", "4", "6", "x9"], "day": "06/03/2025", "won": [0, 0, 1, 0]}
    ),
    "judge": pd.DataFrame({"id": [1, 7, 8], "label": [1, 1, 0]}),
}
FEEDS = [
    {
        "name": "reviews",
        "label": "verdict",
        "values": {"fraud": "positive", "legit": "negative"},
        "ignore": "escalated",
        "sequence": "step",
        "priority": "seniority",
    },
    {
        "name": "chargebacks",
        "id": "payment",
        "time": "day",
        "time_format": "%d/%m/%Y",
        "label": None,
        "where": "won = 0",
        "unlabelled": "negative",
    },
    {"name": "judge", "time": None, "proxy": True},
]


def labelled(project):
    """Counts the predictions by their class, their winning label, and the feeds that have one."""
    found = {}
    for row in project.summary("cells").itertuples():
        feeds = " ".join(sorted(Route.read(row.route).labels))
        key = row.predicted, row.actual, feeds
        found[key] = found.get(key, 0) + row.n
    return found


def write(project, feeds=FEEDS, **tables):
    for name, frame in ({"predictions": PAYMENTS} | TABLES | tables).items():
        project.write(name, frame)
    project.configure(labels=feeds)
    return project


def test_each_feed_is_read_by_its_own_keys_and_a_later_one_outranks(each_source):
    project = write(each_source)
    project.run()
    assert labelled(project) == {
        ("positive", "negative", "judge reviews"): 1,
        ("positive", "positive", "reviews"): 1,
        ("positive", "positive", "chargebacks reviews"): 1,
        ("positive", "", "judge"): 1,
        ("negative", "negative", "reviews"): 1,
        ("negative", "positive", "chargebacks"): 1,
        ("negative", "", ""): 1,
        ("negative", "", "judge"): 1,
    }

    # A backtest sees each label come, takes none away before it came, and ends with the same.
    untimed = FEEDS[0] | {"time": None}
    for feeds in (FEEDS, [untimed, *FEEDS[1:]]):
        project.configure(labels=feeds)
        with open_source(load(project.path).model("m")) as source:
            moves = arrivals(source, [at().date()], at(30).replace(tzinfo=UTC).timestamp())
        sides = ("actual", "previous")
        gained, lost = (moves.pivot_table("n", "known_at", side, "sum") for side in sides)
        so_far = gained.sub(lost, fill_value=0).fillna(0).cumsum()
        assert so_far.min(axis=None) == 0
        assert so_far.iloc[-1].to_dict() == {-1: 3, 0: 2, 1: 3}


def test_each_feed_is_looked_up_by_its_own_indexes(on_postgres):
    ids = TABLES["chargebacks"].assign(payment=range(4))
    project = write(on_postgres, chargebacks=ids)
    with open_source(load(project.path).model("m")) as source:
        indexes = list(missing_indexes(source))
    assert [index.partition(" ON ")[2] for index in indexes] == [
        *("predictions (id);", "predictions (time);", "reviews (id);", "reviews (labelled_at);"),
        *("chargebacks (payment);", "judge (id);"),
    ]
    project.sql(*indexes)
    statements = project.command("check", "--sql").stdout
    [new_rows] = (sql for sql in statements.split("\n--") if "ids that have new rows" in sql)
    assert new_rows.count("= any(array(") == 4


def in_memory(feeds):
    usual = {"id": "id", "label": "label", "time": "labelled_at"}
    usual |= {"maturity": "7d", "unlabelled": "sampled"}
    return {
        "predictions": {"id": "id", "time": "time", "predicted": "predicted"},
        "labels": [{k: v for k, v in (usual | feed).items() if v is not None} for feed in feeds],
    }


def test_frames_are_given_by_the_names_of_their_feeds(project):
    write(project).run()
    model = in_memory(FEEDS)
    [found] = afterscore.evaluate(PAYMENTS, TABLES, model, by="all", as_of=at(30)).to_dict(
        "records"
    )
    assert cells(found) == cells(project.total())

    for labels in (TABLES["reviews"], {"reviews": TABLES["reviews"]}):
        found = afterscore.evaluate(PAYMENTS, labels, in_memory(FEEDS[:1]), by="all")
        assert found[["tp", "fp"]].to_numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (TABLES["reviews"], "a DataFrame for each of: reviews, chargebacks, judge"),
        ({"reviews": TABLES["reviews"]}, "no DataFrame for the feed 'chargebacks'"),
        (TABLES | {"review": PAYMENTS}, "'review', and no feed has that name"),
        (TABLES | {"judge": [1]}, r"labels\[judge\] must be a pandas DataFrame"),
    ],
)
def test_frames_that_do_not_fit_the_feeds_are_refused(labels, message):
    with pytest.raises(UsageError, match=message):
        afterscore.evaluate(PAYMENTS, labels, in_memory(FEEDS))


@pytest.mark.parametrize(
    ("feed", "keys", "message"),
    [
        (1, {"id": "paymnt"}, "labels[chargebacks].id: chargebacks has no column 'paymnt'"),
        (1, {"time_format": None}, "labels[chargebacks].time: no value in 'day' of chargebacks"),
        (2, {"table": "nowhere"}, "cannot read labels[judge]"),
        (2, {"source": "sqlite:///no.db"}, "cannot connect to labels[judge].source"),
    ],
)
def test_an_error_names_its_feed(project, feed, keys, message):
    feeds = [own | keys if i == feed else own for i, own in enumerate(FEEDS)]
    assert message in write(project, feeds).run(exits=1).output


def test_each_unusable_value_is_named_with_its_column_and_feed(project):
    made = PAYMENTS.assign(done=["1", "held"] + ["0"] * 6, kept=["no"] * 7 + ["maybe"])
    write(
        project,
        predictions=made,
        reviews=TABLES["reviews"].replace("escalated", "unsure"),
        chargebacks=TABLES["chargebacks"].assign(payment=["005", "004", "006", "009"]),
        judge=pd.DataFrame({"id": [1, 3], "label": ["1", "dunno"]}),
    )
    project.configure({"action": "done", "holdout": "kept"}, FEEDS)
    said = " ".join(project.run(at(3, 1)).output.split())
    for part in (
        "'done' in predictions has 'held'",
        "'kept' in predictions has 'maybe'",
        "'verdict' in reviews has 'unsure'; list classes, map it in labels[reviews].values, or add "
        "it to labels[reviews].ignore",
        "'label' in judge has 'dunno'",
        "differ in leading zeros; make them alike in labels[chargebacks].query",
    ):
        assert part in said
    assert project.gauges("skipped_rows", reason="unknown_proxy_label") == [1]


def test_the_source_of_a_feed_is_a_secret_that_only_passes_need(on, monkeypatch):
    elsewhere, project = on("postgres"), on("sqlite")
    elsewhere.write("judge", TABLES["judge"])
    write(project, [*FEEDS[:2], FEEDS[2] | {"source": "${JUDGE_URL}"}])
    monkeypatch.setenv("JUDGE_URL", elsewhere.url)
    project.run()
    url = sa.make_url(elsewhere.url).set(database="none_hunter2", password="hunter2")
    monkeypatch.setenv("JUDGE_URL", url.render_as_string(hide_password=False))
    assert "hunter2" not in project.run(exits=None).output
    monkeypatch.delenv("JUDGE_URL")
    assert "labels.2.source: the environment variable JUDGE_URL" in project.run(exits=2).output
    assert project.total()["predictions"] == 8
    project.command("report", "--out", project.folder / "report.html")


def test_one_table_may_become_a_list_of_feeds_in_an_edit(project):
    write(project, FEEDS[0] | {"table": "reviews"}).run()
    project.configure(labels=FEEDS)
    project.run(at(31))
    assert project.total()["held_days"] == 0
    assert labelled(project)["positive", "positive", "chargebacks reviews"] == 1
