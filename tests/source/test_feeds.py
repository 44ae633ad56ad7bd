"""Several tables of labels: each is read by its own keys, on every source."""

import pandas as pd
import pytest
from project import at, cells

import afterscore
from monitor.core.routes import Route
from monitor.errors import UsageError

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
    project.command("backtest", "m")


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
