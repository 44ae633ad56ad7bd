"""Following several feeds: in one source or in several, and when one of them loses rows."""

from itertools import pairwise

import duckdb
import numpy as np
import pandas as pd
import pytest
from project import SOURCES, START, Project, at, cells

from monitor.core import scans
from monitor.source.loading import copying

SUMMARIES = ["cells", "scores", "delays", "labelling"]
DECISIONS = {"approve": "negative", "review": "positive", "decline": "positive"}
PREDICTIONS = {"decisions": DECISIONS, "action": "action", "holdout": "holdout", "score": "score"}
FEEDS = [
    {"name": "reviews", "covers": "review", "sequence": "step", "maturity": "2d"},
    {"name": "chargebacks", "label": None, "unlabelled": "negative"},
    {"name": "audits", "time": None},
    {"name": "judge", "proxy": True},
]


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    monkeypatch.setattr(scans, "LARGE_DAY", 0)


def payments(rng, n, days):
    """Gives the tables. Each row has `arrives`: when it lands. Chargebacks do so each midnight."""

    def after(times, days):
        return times + pd.to_timedelta(rng.integers(1, days * 86400, len(times)), "s")

    made = pd.DataFrame({"id": range(n), "time": after(pd.Series([START] * n), days)})
    made["predicted"] = rng.choice(list(DECISIONS), n)
    made["action"] = made["predicted"].mask(rng.random(n) < 0.1, "decline")
    made = made.assign(holdout=rng.random(n) < 0.1, score=rng.integers(0, 9, n) / 8)
    tables = {"predictions": made.assign(arrives=made["time"])}
    shares = {"reviews": (0.3, 1), "chargebacks": (0.1, 6), "audits": (0.01, 1), "judge": (0.5, 1)}
    for name, (share, delay) in shares.items():
        some = made.sample(frac=share, replace=True, random_state=rng).reset_index(drop=True)
        told = pd.DataFrame({"id": some["id"], "labelled_at": after(some["time"], delay)})
        told = told.assign(label=rng.integers(0, 2, len(told)), step=range(len(told)))
        tables[name] = told.assign(arrives=told["labelled_at"])
    tables["chargebacks"]["arrives"] = tables["chargebacks"]["arrives"].dt.ceil("D")
    tables["audits"] = tables["audits"].drop_duplicates("id")
    return tables


def winners(tables):
    """Counts the predictions by their decision and winning label, with pandas."""
    true = [tables["reviews"], tables["chargebacks"].assign(label=1), tables["audits"]]
    labels = pd.concat(feed.sort_values(["labelled_at", "step"]) for feed in true)
    made = tables["predictions"]
    actual = made["id"].map(
        labels.groupby("id")["label"].last().map(["negative", "positive"].__getitem__)
    )
    return made.groupby([made["predicted"].map(DECISIONS), actual.fillna("")]).size().to_dict()


class Team:
    """A project whose tables may be elsewhere: `homes` has the project that holds each of those."""

    def __init__(self, project, **homes):
        self.project, self.homes = project, homes
        self.configure(project)

    def configure(self, project, **more):
        def place(name):
            if not (home := self.homes.get(name)):
                return {}
            if home.url:
                return {"source": home.url, "table": name, "file": None}
            return {"file": str(home.folder / home.file(name)), "table": None}

        project.configure(PREDICTIONS, [feed | place(feed["name"]) for feed in FEEDS], **more)

    def run(self, tables, now):
        for name, table in tables.items():
            self.homes.get(name, self.project).write(name, table[table["arrives"] <= now])
        return self.project.run(now).output

    def assert_equal_to_a_full_pass(self, now):
        project = self.project
        fresh = Project(project.folder / "fresh", project.kind, project.url)
        fresh.folder, fresh.url, fresh.path = project.folder, project.url, project.folder / "f.yaml"
        self.configure(fresh, top={"store": "sqlite:///fresh.db"})
        fresh.run(now)
        for name in SUMMARIES:
            found, expected = (x.summary(name) for x in (project, fresh))
            pd.testing.assert_frame_equal(found, expected)


def follow(team, seed):
    rng = np.random.default_rng(seed)
    tables = payments(rng, 1500, days=8)
    for hours in (0, 2, 13, 15):  # the third pass is the first after a load of chargebacks
        team.run(tables, now := at(6, 12 + hours))
    seen = {name: table[table["arrives"] <= now] for name, table in tables.items()}
    found = team.project.summary("cells").groupby(["predicted", "actual"])["n"].sum()
    assert found.to_dict() == winners(seen)
    team.assert_equal_to_a_full_pass(now)
    return tables, now


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=[pytest.mark.slow] * (kind != "postgres"))
        for kind in dict.fromkeys([*SOURCES, "delta"])
    ],
)
def test_adding_the_new_rows_of_several_feeds_equals_a_full_pass(on, kind, as_if_large):
    follow(Team(on(kind)), seed=1)


@pytest.mark.parametrize(
    ("kind", "elsewhere"),
    [
        ("postgres", {"chargebacks": "csv", "judge": "sqlite"}),
        pytest.param("parquet", {"reviews": "postgres"}, marks=pytest.mark.slow),
        pytest.param("mariadb", {"chargebacks": "delta", "audits": "csv"}, marks=pytest.mark.slow),
        pytest.param("sqlite", {"reviews": "mariadb", "judge": "parquet"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_feeds_may_be_in_other_sources(on, kind, elsewhere, as_if_large):
    homes = {name: on(other) for name, other in elsewhere.items()}
    team = Team(on(kind), **homes)
    follow(team, seed=2)
    assert "FROM" in team.project.command("check", "--sql").output


def test_a_file_of_labels_beside_a_duckdb_file(tmp_path):
    project = Project(tmp_path, "csv", f"duckdb:///{tmp_path}/log.duckdb")
    with duckdb.connect(tmp_path / "log.duckdb") as database:
        time = "TIMESTAMPTZ '2025-03-03 23:30:00-02' AS time"
        database.sql(
            f"CREATE TABLE predictions AS SELECT range AS id, {time}, 1 AS predicted FROM range(3)"
        )
    (tmp_path / "labels.csv").write_text("id,label\n0,1\n1,1\n2,0\n")
    project.configure(labels={"table": None, "file": "labels.csv", "time": None})
    project.run()
    [day] = project.show()
    assert (day["start"][:10], cells(day)) == ("2025-03-04", (0, 1, 0, 2))


@pytest.mark.parametrize("as_id", [int, pytest.param("pay-{}".format, marks=pytest.mark.slow)])
def test_a_new_label_in_a_file_fetches_few_predictions(on, as_id, as_if_large, monkeypatch):
    project = on("postgres")
    n = 20_000
    made = pd.DataFrame({"id": map(as_id, range(n)), "predicted": 0})
    project.write("predictions", made.assign(time=pd.date_range(START, at(40), periods=n)))
    file = {"table": None, "file": "chargebacks.csv", "label": None}
    project.configure(labels=file | {"unlabelled": "negative", "maturity": "45d"})
    told = pd.DataFrame({"id": map(as_id, (7, 3000, 9000)), "labelled_at": at(40, minutes=12)})
    told.loc[0, "labelled_at"] = at(30)
    told[:1].to_csv(project.folder / "chargebacks.csv", index=False)
    project.run(at(40, minutes=11))

    sizes, add = [], copying._Copy.add
    monkeypatch.setattr(copying._Copy, "add", lambda x, b: sizes.append(len(b.rows)) or add(x, b))
    told.to_csv(project.folder / "chargebacks.csv", index=False)
    project.run(at(40, minutes=13))
    assert project.total()["fn"] == 3
    assert 0 < sum(sizes) < 100


@pytest.mark.slow
def test_a_nightly_load_that_is_dated_back_is_soon_added_without_recounts(project, as_if_large):
    team, tables = Team(project), payments(np.random.default_rng(3), 6000, days=12)
    tables["judge"], tables["audits"] = tables["judge"][:50], tables["audits"][:0]
    tables["reviews"], tables["chargebacks"] = tables["reviews"][:300], tables["chargebacks"][:150]
    said = []
    for day in (8, 9, 10):
        team.run(tables, at(day, 23, minutes=58))
        said.append(team.run(tables, now := at(day + 1, minutes=1)))
    assert "late_labels" in said[0]
    assert "late_labels" not in said[-1]
    team.assert_equal_to_a_full_pass(now)


# Losing rows


@pytest.fixture(params=["small", pytest.param("large", marks=pytest.mark.slow)])
def shop(request, project):
    """Ten days, each with 100 reviews, 50 verdicts of a judge and 2 chargebacks."""
    if request.param == "large":
        request.getfixturevalue("as_if_large")
    made = pd.DataFrame({"id": range(2000), "predicted": [1, 0] * 1000})
    made["time"] = [at(i // 200, 10, seconds=i % 200) for i in made["id"]]
    told = made[["id"]].assign(label=1, labelled_at=made["time"] + pd.Timedelta(hours=1))
    project.tables = {"reviews": told[::2], "chargebacks": told[1::100], "judge": told[::4]}
    for name, table in (project.tables | {"predictions": made}).items():
        project.write(name, table)
    project.configure(labels=[{"name": name, "maturity": "3d"} for name in project.tables])
    project.model["labels"][-1]["proxy"] = True
    project.save({"m": project.model})
    project.run(at(10))
    return project


def of_feed(project, name):
    """Gives the number of the feed's labels in each day's counts."""
    found = project.summary("cells")
    return (found["n"] * found["route"].str.contains(name)).groupby(found["day"]).sum().tolist()


def held(project):
    return [day["held_days"] for day in project.show()]


def test_a_small_feed_that_is_emptied_and_loaded_again_loses_nothing(shop):
    chargebacks = shop.tables["chargebacks"]
    for day, left in ((11, chargebacks[:0]), (12, chargebacks[:5])):
        shop.write("chargebacks", left)
        assert "days held" in shop.run(at(day)).output
        assert of_feed(shop, "chargebacks") == [2] * 10
    shop.write("chargebacks", chargebacks)
    shop.run(at(13))
    assert (held(shop), of_feed(shop, "chargebacks")) == ([0] * 10, [2] * 10)


def test_the_purge_of_a_small_feed_holds_its_days_but_a_withdrawal_does_not(shop):
    shop.write("chargebacks", shop.tables["chargebacks"][4:].drop(1401))
    shop.run(at(11))
    assert held(shop) == [1, 1] + [0] * 8
    assert of_feed(shop, "chargebacks") == [2] * 7 + [1, 2, 2]


def test_a_purged_proxy_is_kept_on_final_days_and_never_keeps_out_a_true_label(shop):
    shop.write("judge", shop.tables["judge"][-50:])
    assert "labels[judge] has lost 100 labels" in shop.run(at(11)).output
    assert (held(shop), of_feed(shop, "judge")) == ([1] * 7 + [0] * 3, [50] * 7 + [0, 0, 50])

    late = pd.DataFrame({"id": [3, 1403], "label": 1, "labelled_at": at(11, 1)})
    shop.write("chargebacks", pd.concat([shop.tables["chargebacks"], late]))
    shop.run(at(12))
    assert of_feed(shop, "chargebacks") == [3] + [2] * 6 + [3, 2, 2]


def test_a_label_that_moves_to_another_feed_or_changes_is_seen(shop):
    reviews, chargebacks = shop.tables["reviews"], shop.tables["chargebacks"]
    shop.write("reviews", reviews[:-1].assign(label=lambda x: (x["id"] != 0).astype(int)))
    shop.write("chargebacks", pd.concat([chargebacks, reviews[-1:]]))
    shop.run(at(11))
    assert (of_feed(shop, "reviews")[-1], of_feed(shop, "chargebacks")[-1]) == (99, 3)
    assert shop.total()["fp"] == 1


def test_folders_of_several_feeds_are_followed_by_file(on):
    """Two feeds share a folder, and a third is a column of the predictions' own files."""
    project, tables = on("csv"), payments(np.random.default_rng(4), 600, days=6)
    made = tables["predictions"].assign(audit=lambda x: (x["id"] % 2).where(x["id"] % 50 < 2))
    told = pd.concat(tables[name].assign(kind=name) for name in ("reviews", "chargebacks"))
    for folder in ("log", "told"):
        (project.folder / folder).mkdir()
    places = [{"file": "told", "where": f"kind = '{x}'"} for x in ("reviews", "chargebacks")]
    places += [{"file": "log", "label": "audit"}, {}]
    feeds = [feed | place for feed, place in zip(FEEDS, places, strict=True)]
    project.configure(PREDICTIONS | {"file": "log"}, feeds)
    project.write("judge", tables["judge"])
    for start, end in pairwise([0, 2, 4, 6, 14]):
        for folder, table in (("log", made), ("told", told)):
            new = table[table["arrives"].between(at(start), at(end), "right")]
            if len(new):
                new.to_csv(project.folder / folder / f"{end}.csv", index=False)
        project.run(at(end))
    audits = made[made["audit"].notna()]
    audits = audits.assign(label=audits["audit"], labelled_at=START, step=0)
    found = project.summary("cells")
    assert found.groupby(["predicted", "actual"])["n"].sum().to_dict() == winners(
        tables | {"audits": audits.astype({"label": int})}
    )
    project.run(at(14), "--full")
    pd.testing.assert_frame_equal(project.summary("cells"), found)
