"""Where rows must be copied, a pass fetches few, and the counts are still right."""

import re
import sqlite3
import threading
import time
from datetime import UTC, timedelta

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from project import COPIED, FILES, SOURCES, Project, at, cells, matrix, pick, rows

from monitor.core import scans
from monitor.source import cancel_all, waiting_for_over
from monitor.source.loading import copying, remote_table
from monitor.source.loading.warehouse_connection import Warehouse

TODAY = 200
NOW = at(TODAY, 12)


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)


@pytest.fixture
def remote(tmp_path):
    """SQLite, read as a database that we know nothing of. Its driver does not stream."""
    return Project(tmp_path, "portable", f"sqlite:///{tmp_path}/source.db")


@pytest.fixture
def fetched(monkeypatch):
    """The number of rows in each batch that has been fetched."""
    sizes, add = [], copying._Copy.add
    monkeypatch.setattr(
        copying._Copy, "add", lambda copy, batch: sizes.append(len(batch.rows)) or add(copy, batch)
    )
    return sizes


def history(step=10):
    return {day: matrix(tp=20, time=at(day, 10)) for day in range(0, TODAY + 1, step)}


def later(project, **delay):
    return project.run(NOW + timedelta(**delay))


def traffic(days=TODAY, per_day=200, labelled=1.0):
    """Predictions, and labels up to 45 days later. Some of both are still to come at NOW."""
    rng, n = np.random.default_rng(0), days * per_day
    times = NOW + pd.to_timedelta(np.sort(rng.integers(-days * 86400, 7200, n)), "s")
    made = pd.DataFrame({"id": range(n), "time": times, "predicted": rng.integers(0, 2, n)})
    told = made.sample(frac=labelled, random_state=rng)
    delays = pd.to_timedelta(rng.integers(1, 45 * 86400, len(told)), "s")
    told = told.assign(label=rng.integers(0, 2, len(told)), labelled_at=told["time"] + delays)
    return made, told[["id", "label", "labelled_at"]]


def with_labels_for_45_days(made, told, *moments):
    """Moves 45 labels, each of another day, to just before each moment."""
    told = told.copy()
    for moment in moments:
        waiting = told[told["labelled_at"] > max(moments)]
        ages = (NOW - made["time"][waiting.index]).dt.days
        moved = waiting[ages >= 0].groupby(ages).head(1).index
        assert len(moved) >= 30
        told.loc[moved, "labelled_at"] = moment - timedelta(seconds=1)
    return told


def matrix_of(made, told, now):
    known = made[made["time"] <= now].merge(told[told["labelled_at"] <= now], on="id")
    return tuple(known.groupby(["label", "predicted"]).size())


@pytest.fixture
def statements():
    """The statements that have been sent to the source."""
    sent = []

    def keep(connection, cursor, statement, *_):
        if str(connection.engine.url).endswith("source.db"):
            sent.append(" ".join(statement.split()))

    sa.event.listen(sa.Engine, "before_cursor_execute", keep)
    yield sent
    sa.event.remove(sa.Engine, "before_cursor_execute", keep)


AS_TEXT = {"ids": lambda ids: ids.astype(str) + ".0"}
SHAPES = {
    "plain": {},
    "ids of two types": AS_TEXT,
    "two id columns": {"id": ["shop", "id"]},
    "one table": {"table": "predictions"},
    "epoch": {"time_format": "epoch_millis", "times": lambda t: t.dt.as_unit("ms").astype(int)},
    "offsets": {"times": lambda t: (t + timedelta(hours=9)).dt.strftime("%Y-%m-%dT%H:%M:%S+09:00")},
    "a zone": {"timezone": "Asia/Tokyo", "times": lambda t: t + timedelta(hours=9)},
    "instants": {"times": lambda t: t.dt.tz_localize("UTC")},
}


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        *(("sqlite", shape) for shape in list(SHAPES)[:6]),
        *(
            pytest.param(kind, shape, marks=pytest.mark.slow)
            for kind in SOURCES
            if kind in COPIED and kind not in FILES
            for shape in ("plain", "ids of two types", "a zone", "instants")
        ),
    ],
)
def test_a_pass_fetches_what_has_changed(on, remote, fetched, kind, shape):
    project, shape = remote if kind == "sqlite" else on(kind), SHAPES[shape].copy()
    spell, spell_ids = (shape.pop(key, lambda values: values) for key in ("times", "ids"))
    both = {key: value for key, value in shape.items() if key != "table"}
    project.configure(both, shape | {"maturity": "45d"})
    moments = [NOW + timedelta(minutes=5 * n) for n in range(3)]
    made, told = traffic(per_day=10 if kind == "snowflake" else 200)  # fakesnow writes slowly
    told = with_labels_for_45_days(made, told, *moments[1:])
    for now in moments:
        labels = told[told["labelled_at"] <= now]
        predictions = made[made["time"] <= now].assign(time=spell(made["time"]), shop="a")
        if "table" in shape:
            predictions = predictions.merge(labels, how="left", on="id")
        labels = labels.assign(labelled_at=spell(labels["labelled_at"]), id=spell_ids(labels["id"]))
        project.write("predictions", predictions)
        project.write("labels", labels.assign(shop="a"))
        fetched.clear()
        project.run(now)
        assert now == NOW or 60 <= sum(fetched) < 600
    assert cells(project.total()) == matrix_of(made, told, now)


def test_the_statements_are_few_and_plain_and_fetch_what_check_says(
    remote, fetched, statements, monkeypatch
):
    monkeypatch.setattr(Warehouse, "streams", True)
    made, told = traffic(days=120)
    remote.configure(labels={"maturity": "45d"}, top={"every": "30m"})
    remote.write("predictions", made[made["time"] <= NOW].assign(secret=1))
    remote.write("labels", told[told["labelled_at"] <= NOW])
    said = remote.command("check", "--as-of", NOW.isoformat()).stdout
    sizes = re.search(r"first pass fetches ([\d,]+) rows, and a later one about ([\d,]+)", said)
    first, usual = (int(n.replace(",", "")) for n in sizes.groups())
    fetched.clear()
    later(remote)
    assert sum(fetched) == first

    fetched.clear()
    for now in (NOW + timedelta(minutes=30 * n) for n in (1, 2, 3)):
        remote.write("predictions", made[made["time"] <= now].assign(secret=1))
        remote.write("labels", told[told["labelled_at"] <= now])
        statements.clear()
        remote.run(now)
        assert len(statements) <= 18
    assert sum(fetched) / 3 == pytest.approx(usual, rel=0.3)
    assert set(re.findall(r"(\w+)\(", " ".join(statements))) == {"count"}
    assert not any("secret" in statement for statement in statements)
    assert cells(remote.total()) == matrix_of(made, told, now)
    assert '"id" IN (SELECT "id"' in remote.command("check", "--sql").stdout


@pytest.mark.parametrize("table", ["labels", "predictions"])
def test_labels_with_no_time_cost_only_the_days_that_get_one(remote, fetched, table):
    remote.configure(labels={"table": table, "time": None})
    days = history(step=1)
    for day, delay in ((None, 0), (TODAY - 3, 1), (None, 2)):
        if day:
            days[day][0]["label"] = 0
        made = [row for rows in days.values() for row in rows]
        remote.write("predictions", made)
        remote.write("labels", made)
        fetched.clear()
        later(remote, seconds=delay)
        assert not delay or sum(fetched) <= (100 if day else 40)
    assert remote.show()[-4]["fp"] == 1


def test_the_cause_of_a_new_fault_is_looked_for_in_the_last_day(remote, fetched):
    remote.load(*history(step=1).values())
    later(remote)
    remote.sql(f"INSERT INTO predictions VALUES (-1, '{NOW}', 'maybe')")
    fetched.clear()
    assert "has 'maybe'" in later(remote, seconds=1).stderr
    assert sum(fetched) < 150


def test_rows_that_are_still_to_come_are_counted_and_not_fetched(remote, fetched):
    remote.load(*history(step=1).values())
    remote.run(at(100, 9))
    fetched.clear()
    remote.run(at(100, 9, seconds=1))
    assert sum(fetched) == 40
    for reason in ("prediction_in_future", "label_in_future"):
        assert remote.gauges("skipped_rows", reason=reason) == [101 * 20]
    remote.run(at(100, 12))
    assert remote.total()["tp"] == 101 * 20


def test_times_of_another_spelling_are_not_missed(remote):
    made = [row for day in history(step=1).values() for row in day]
    remote.load(made)
    later(remote)
    spellings = ["{:%Y-%m-%dT%H:%M:%S}", " {}", "{}Z", "{0:%Y-%m-%d} 01:{0:%M:%S}-11:00"]
    for i, spelling in enumerate(spellings, 1):
        time = spelling.format(NOW + timedelta(minutes=i))
        remote.sql(f"INSERT INTO predictions VALUES (-{i}, '{time}', 1)")
        remote.sql(f"INSERT INTO labels VALUES (-{i}, 0, '{time}')")
        later(remote, minutes=i)
        assert remote.total()["fp"] == i
    later(remote, hours=21)
    assert pick(remote.total(), "fp", "predictions", "held_days") == (4, len(made) + 4, 0)


@pytest.mark.parametrize("kind", ["portable", "delta"])
def test_late_labels_corrections_and_new_settings_reach_old_days(remote, kind):
    remote = Project(remote.folder, kind) if kind == "delta" else remote
    scored = {"predicted": None, "score": "score"}
    remote.configure(scored)
    days = {day: [row | {"score": 0.6} for row in made] for day, made in history().items()}
    days[20][0]["labelled_at"] = at(130)  # so labels may be 110 days late
    remote.load(*days.values())
    later(remote)

    def wrong_flags(**delay):
        remote.load(*days.values())
        later(remote, **delay)
        return [day for day, window in enumerate(remote.show()) if window["fp"]]

    for day in (50, 150, TODAY):
        days[day][0] |= {"label": 0, "labelled_at": NOW}
    assert wrong_flags(hours=1) == [50, 150, TODAY]

    del days[TODAY][1]  # a correction, which only earlier days can tell from a purge
    wrong_flags(hours=22)
    assert pick(remote.total(), "predictions", "held_days") == (419, 0)

    remote.configure(scored, threshold=0.7)
    later(remote, hours=23)
    assert (cells(remote.total()), remote.total()["held_days"]) == ((3, 0, 416, 0), 0)


def test_a_prediction_keeps_a_label_that_is_far_older(remote):
    days = history()
    remote.load(*days.values(), [days[100][0] | {"time": at(TODAY), "label": None}])
    for hours in (0, 1, 21):
        later(remote, hours=hours)
        assert pick(remote.show()[-1], "tp", "held_days") == (21, 0)


def test_one_table_keeps_a_label_from_an_earlier_row(remote, fetched):
    remote.configure({"table": "log"}, {"table": "log"})
    days = {day: made[:1] + rows(19, 0, time=at(day, 10)) for day, made in history().items()}
    rescored = days[150][0] | {"time": at(TODAY), "label": None, "labelled_at": None}
    remote.write("log", [rescored, *(row for made in days.values() for row in made)])
    later(remote)
    fetched.clear()
    later(remote, hours=1)
    assert (sum(fetched) < 70, remote.show()[-1]["tp"]) == (True, 2)


def test_a_day_with_no_usable_row_and_a_missing_column_fetch_nothing_more(remote, fetched):
    remote.load(*history().values(), [rows(1, 1, time=at(-5))[0] | {"id": None}])
    later(remote)
    fetched.clear()
    later(remote, seconds=1)
    assert fetched == [20, 20, 1]
    fetched.clear()
    remote.sql("ALTER TABLE labels RENAME label TO verdict")
    assert "has no column 'label'" in remote.run(at(TODAY, 14), exits=1).stderr
    assert sum(fetched) <= 40


def test_a_correction_long_after_the_last_batch_is_no_purge(remote):
    days = history(step=50)
    remote.load(*days.values())
    later(remote)
    del days[TODAY][0]
    remote.load(*days.values())
    later(remote, hours=1)
    assert pick(remote.total(), "tp", "held_days") == (99, 0)


@pytest.mark.parametrize("time", ["labelled_at", None])
def test_an_emptied_label_table_loses_nothing_and_its_return_frees_every_day(remote, time):
    scored = {"predicted": None, "score": "score"}
    remote.configure(scored, {"time": time})
    made = [matrix(tp=3, time=at(day, 10), score=0.6) for day in range(0, TODAY + 1, 4)]
    remote.load(*made)
    later(remote)
    remote.sql("DELETE FROM labels")
    remote.configure(scored, {"time": time}, threshold=0.7)
    for hours in (1, 2, 21):
        later(remote, hours=hours)
    assert remote.total()["labelled"] == 153
    remote.load(*made)
    for hours in (22, 42):
        later(remote, hours=hours)
    assert pick(remote.total(), "fn", "held_days") == (153, 0)


def test_labels_that_are_away_for_one_recheck_come_back_to_its_oldest_day(remote):
    days = history(step=1)
    remote.load(*days.values())
    later(remote)
    remote.load(*([made[0] | {"label": None}, *made[1:]] for made in days.values()))
    later(remote, hours=21)
    remote.load(*days.values())
    later(remote, hours=45)
    assert remote.total()["tp"] == 20 * len(days)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_any_history_ends_as_if_all_rows_had_been_read_on_every_pass(remote, monkeypatch, seed):
    rng, scored = np.random.default_rng(seed), {"predicted": None, "score": "score"}
    whole = Project(remote.folder / "whole", "elsewhere", remote.url)
    made = [
        rows(1, 1, rng.choice([0, 1, None]), at(day), rng.exponential(4), score=rng.random())[0]
        for day in rng.uniform(0, 170, 3000)
    ]
    now, retention, threshold = at(20), timedelta([999, 60, 120][seed]), 0.5
    for hours in [*rng.choice([1, 30, 300, 600], 14), 21, 21]:
        now += timedelta(hours=int(hours))
        is_stalled, is_reloading, is_retuned = rng.random(3) < [0.15, 0.15, 0.15 * (hours != 21)]
        labelled_until = now - timedelta(10) * bool(is_stalled and hours != 21)
        threshold = rng.random() if is_retuned else threshold
        del made[rng.integers(len(made))]
        remote.load(
            row if (row["labelled_at"] or now) < labelled_until else row | {"label": None}
            for row in made
            if now - retention < row["time"] < now
        )
        if is_reloading and hours != 21:
            remote.sql("DELETE FROM labels")
        for project, small in ((remote, 0), (whole, 10**6)):
            monkeypatch.setattr(scans, "SMALL_SOURCE", small)
            project.configure(scored, threshold=threshold, top={"timezone": "America/New_York"})
            project.run(now)
    # Changes to days before the last 92 may go unseen, but none of those days is lost.
    ours, theirs = ([(w["start"], *cells(w)) for w in p.show()] for p in (remote, whole))
    recent = (now - timedelta(55)).isoformat()
    assert [day for day in ours if day[0] > recent] == [day for day in theirs if day[0] > recent]
    assert len(ours) == len(theirs) > 100
    assert remote.total()["labelled"] == pytest.approx(whole.total()["labelled"], abs=16)


def test_purged_days_are_held(remote):
    days = history()
    remote.load(*days.values())
    later(remote)
    remote.load(*(made for day, made in days.items() if day > 150))
    for hours in (1, 21, 22, 23):
        later(remote, hours=hours)
    assert pick(remote.total(), "tp", "held_days") == (420, 5)  # of those rechecked


@pytest.mark.parametrize(
    ("time_format", "spell", "usual"),
    [
        (None, lambda t: t.date(), 20),
        (None, lambda t: t.isoformat() + "+09:00", 20),
        ("epoch_millis", lambda t: int(t.replace(tzinfo=UTC).timestamp() * 1000), 20),
        ("%d/%m/%Y", lambda t: f"{t:%d/%m/%Y}", 420),
    ],
)
def test_times_of_any_type_bound_what_is_fetched(on, fetched, time_format, spell, usual):
    project = on("portable")
    project.configure({"time_format": time_format})
    made = pd.DataFrame(row for day in history().values() for row in day)
    project.write("predictions", made.assign(time=[spell(t.to_pydatetime()) for t in made["time"]]))
    project.write("labels", made)
    later(project)
    fetched.clear()
    later(project, hours=1)
    assert (fetched[0], project.total()["tp"]) == (usual, 420)
    said = project.command("check", "--as-of", NOW.isoformat()).stdout
    assert ("each pass fetches all predictions" in said) == (usual == 420)


def test_a_driver_that_does_not_stream_is_asked_for_a_few_days_at_a_time(
    remote, fetched, monkeypatch
):
    monkeypatch.setattr(remote_table, "ROWS_IN_A_SELECT", 50)
    strays = [rows(1, 1, time=at(days)) for days in (-30_000, -15_000, 60_000)]
    remote.load(*history().values(), *strays)
    later(remote)
    assert (max(fetched) <= 50, sum(fetched)) == (True, 843)
    assert pick(remote.total("--from", "2025-01-01"), "predictions", "tp") == (420, 420)


def test_a_trial_fetches_only_the_newest_rows(remote, fetched, monkeypatch):
    monkeypatch.setattr("monitor.onboarding.trial._ENOUGH_ROWS", 60)
    remote.load(*history().values())
    said = remote.command("check", "--as-of", NOW.isoformat()).stdout
    assert (sum(fetched) < 400, "first pass fetches 840 rows" in said) == (True, True)


def test_a_database_that_compares_times_only_with_dates(remote, fetched):
    def be_strict(connection, cursor, statement, parameters, *_):
        if re.search(r"[<=] '[\d-]{10}'", statement) and connection.dialect.name == "sqlite":
            raise sqlite3.OperationalError("cannot compare a timestamp with text")
        return statement.replace("DATE '", "'"), parameters

    remote.load(*history().values())
    sa.event.listen(sa.Engine, "before_cursor_execute", be_strict, retval=True)
    try:
        later(remote)
        later(remote, seconds=1)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", be_strict)
    assert (fetched[-2:], remote.total()["tp"]) == ([20, 20], 420)


def test_a_statement_can_be_cancelled(remote):
    remote.load(matrix(tp=1))
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n"
    remote.configure({"where": f"id IN ({endless})"})

    def stop():
        while not waiting_for_over(0.5):
            time.sleep(0.05)
        cancel_all()

    threading.Thread(target=stop, daemon=True).start()
    assert "a request to stop" in remote.run(exits=1).stderr


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("snowflake://me:s3cret@account/db", "pip install 'afterscore[snowflake]'"),
        ("clickhouse://me:s3cret@host/db", "pip install 'afterscore[clickhouse]'"),
        ("postgress://me:s3cret@host/db", "did you mean 'postgres'?"),
        ("mssql+pyodbc://me:s3cret@host/db", "No module named 'pyodbc'"),
    ],
)
def test_a_missing_driver_is_named(tmp_path, url, words):
    said = Project(tmp_path, "elsewhere", url).run(exits=1).stderr
    assert (words in said, "s3cret" in said) == (True, False)
