"""What a pass finds in a source that is too large to read whole. Here, every source is."""

import re

import pandas as pd
import pytest
from project import at, cells, matrix, pick, rows

from monitor.config import load
from monitor.core import scans
from monitor.counting import incremental, new_rows
from monitor.counting.searching import RecentSearch
from monitor.source import open_source
from monitor.source.listing import missing_indexes
from monitor.source.loading.files import FileLoader

NOW = at(120, 12)


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)


def count(project, *, indexed):
    project.configure(labels={"maturity": "10d"})
    days = [0, 50, 100, 115, 116, 119]
    project.days = {day: matrix(tp=20, time=at(day, 10)) for day in days}
    project.waiting = {day: rows(1, 1, time=at(day, 10))[0] for day in days}
    project.load(*project.days.values(), project.waiting.values())
    if indexed and project.kind != "trino":
        pairs = [
            ("predictions", "id"),
            ("predictions", "time"),
            ("labels", "id"),
            ("labels", "labelled_at"),
        ]
        project.sql(*(f"CREATE INDEX {t}_{c} ON {t} ({c})" for t, c in pairs))
    project.run(NOW)
    return project


def later(project, **delay):
    """How many days the pass recounts."""
    said = project.run(at(120, 12 + delay.pop("hours", 0), **delay)).stdout
    return int(re.search(r"recounted (\d+)", said)[1])


def busy(project, name):
    return [day[name] for day in project.show() if day["predictions"]]


def stamp(project, moment):
    return f"{'' if project.kind == 'sqlite' else 'TIMESTAMP '}'{moment}'"


@pytest.mark.parametrize("indexed", [False, True])
def test_back_dated_labels_show_on_the_next_pass(each_dialect, indexed):
    project = count(each_dialect, indexed=indexed)
    assert later(project, seconds=1) == 0
    new, back_dated, untimed = (project.waiting[day]["id"] for day in (0, 100, 50))
    project.sql(
        f"INSERT INTO labels VALUES ({new}, 0, {stamp(project, at(120, 12, seconds=2))})",
        f"INSERT INTO labels VALUES ({back_dated}, 0, {stamp(project, at(112))})",
        f"INSERT INTO labels VALUES ({untimed}, 0, NULL), (-1, 1, {stamp(project, at(119))})",
    )
    assert later(project, seconds=3) == 3
    assert busy(project, "fp") == [1, 1, 1, 0, 0, 0]
    assert project.gauges("skipped_rows", reason="label_without_prediction") == [1]
    assert later(project, seconds=4) == 0


def test_a_new_label_counts_however_old_its_prediction_is(each_source):
    project = each_source
    project.configure(labels={"unlabelled": "negative"})
    missed = rows(24, 0, time=at(0, 10))
    days = [matrix(tp=19, fn=6 * (day == 0), time=at(day, 10)) for day in (0, 60, 119)]
    strays = [row | {"id": -row["id"]} for row in rows(2, 1, 1, time=at(119, 5))]

    def recall(now):
        labelled = [row for made in (*days, missed, strays) for row in made if row["labelled_at"]]
        project.load(*days, missed)
        project.write("labels", pd.DataFrame(labelled)[["id", "label", "labelled_at"]])
        project.run(now)
        return pick(project.show()[0], "state", "recall")

    assert recall(NOW) == ("final", 19 / 25)
    for row in missed[:18]:
        row |= {"label": 1, "labelled_at": at(120, 12, minutes=1)}
    assert recall(at(120, 12, minutes=5)) == ("final", 19 / 43)
    assert project.gauges("skipped_rows", reason="label_without_prediction") == [2]


@pytest.mark.parametrize("table", ["labels", "predictions"])
def test_so_does_one_with_no_time(each_source, table):
    project = each_source
    place = {"table": table} if project.url else {"file": project.file(table)}
    project.configure(labels=place | {"time": None})
    made = [
        row for day in (0, 119) for row in matrix(tp=2, time=at(day)) + rows(1, 0, time=at(day))
    ]
    for delay in (0, 1 if table == "labels" else 21):
        frame = pd.DataFrame(made).drop(columns="labelled_at").astype({"label": "Int64"})
        project.write("predictions", frame)
        project.write("labels", frame.dropna())
        later(project, hours=delay)
        made[2]["label"] = 1
    assert busy(project, "fn") == [1, 0]


@pytest.fixture
def unindexed(on_postgres, monkeypatch):
    """A source that is searched for ids in its recent days only, and its whole searches."""
    project, searches = count(on_postgres, indexed=False), []
    search = RecentSearch.after_a_whole_search
    monkeypatch.setattr(
        RecentSearch, "after_a_whole_search", lambda *given: searches.append(1) or search(*given)
    )
    return project, searches


def test_labels_that_never_match_do_not_have_every_pass_search_all_days(unindexed):
    project, searches = unindexed
    for hours in (range(-24, 1), *([hour] for hour in range(1, 7))):
        strays = (
            f"({100 * h - i - 1000}, 1, '{at(120, 12 + h)}')" for h in hours for i in range(3)
        )
        project.sql(f"INSERT INTO labels VALUES {', '.join(strays)}")
        later(project, hours=hours[-1], seconds=1)
    assert len(searches) == 1
    project.sql(f"INSERT INTO labels VALUES ({project.waiting[0]['id']}, 0, '{at(120, 19)}')")
    for hour in (7, 27):
        later(project, hours=hour)
    assert busy(project, "fp")[0] == 1
    assert project.gauges("skipped_rows", reason="label_without_prediction") == [93]


def test_an_id_that_is_scored_again_much_later_has_its_label_on_both_days(unindexed):
    project, _ = unindexed
    labelled, waiting = project.days[0], project.waiting[0]["id"]
    project.sql(
        f"INSERT INTO predictions VALUES ({labelled[0]['id']}, '{at(120, 13)}', 1)",
        f"INSERT INTO predictions VALUES ({waiting}, '{at(120, 13)}', 1)",
        f"INSERT INTO labels VALUES ({waiting}, 0, '{at(120, 14)}')",
    )
    for hour in (2, 22):
        later(project, hours=hour)
    assert (busy(project, "fp"), busy(project, "tp")[-1]) == ([1, 0, 0, 0, 0, 0, 1], 1)
    project.sql(f"INSERT INTO predictions VALUES ({labelled[1]['id']}, '{at(121, 11)}', 1)")
    later(project, hours=23)  # passes now look that far back
    assert busy(project, "tp")[-1] == 1


@pytest.mark.parametrize("indexed", [False, True])
def test_a_pass_looks_back_as_far_as_predictions_have_lately_landed(each_dialect, indexed):
    project = count(each_dialect, indexed=indexed)

    def lands(id_, day):
        project.sql(f"INSERT INTO predictions VALUES ({id_}, {stamp(project, at(day, 1))}, 1)")

    lands(-1, 119)
    lands(-2, 113)
    later(project, seconds=1)
    assert busy(project, "predictions") == [21, 21, 21, 21, 21, 22]
    later(project, hours=21)
    assert busy(project, "predictions") == [21, 21, 21, 1, 21, 21, 22]
    lands(-3, 116)
    assert later(project, hours=21, seconds=1) == 1
    assert busy(project, "predictions") == [21, 21, 21, 1, 21, 22, 22]


def test_a_busy_day_is_counted_back_to_midnight_once_an_hour(on_postgres, monkeypatch):
    monkeypatch.setattr(new_rows, "MANY_ROWS", 1)
    project = count(on_postgres, indexed=True)
    today = []
    for minutes, timed in ((1, at(120, 1)), (2, at(120, 12)), (3, at(120, 4)), (60, at(120, 12))):
        project.sql(f"INSERT INTO predictions VALUES (-{minutes}, '{timed}', 1)")
        later(project, minutes=minutes)
        today.append(busy(project, "predictions")[-1])
    assert today == [1, 2, 2, 4]


def test_dense_labels_that_are_back_dated_show_within_the_hour(project, monkeypatch):
    monkeypatch.setattr(new_rows, "DENSE", 0)
    count(project, indexed=True)
    project.sql(f"INSERT INTO labels VALUES ({project.waiting[115]['id']}, 0, '{at(116)}')")
    later(project, minutes=1)
    assert sum(busy(project, "fp")) == 0
    later(project, hours=1)
    assert sum(busy(project, "fp")) == 1


def test_any_other_change_shows_within_a_day_and_each_pass_takes_a_share(project):
    count(project, indexed=True)
    first = {day: made[0]["id"] for day, made in project.days.items()}
    project.sql(
        f"UPDATE labels SET label = 0 WHERE id IN ({first[0]}, {first[50]})",
        f"DELETE FROM labels WHERE id = {first[100]}",
        f"UPDATE predictions SET predicted = 0 WHERE id = {first[115]}",
        f"INSERT INTO predictions VALUES (-1, '{at(60)}', 1)",
        f"INSERT INTO labels VALUES (-1, 1, '{at(119)}')",
    )
    shares = [later(project, hours=hours) for hours in range(2, 24, 2)]
    assert max(shares) <= 4
    assert busy(project, "tp") == [20, 19, 1, 19, 19, 20, 20]
    assert project.gauges("skipped_rows", reason="label_without_prediction") == [0]
    project.run(at(122), "--full")
    assert busy(project, "tp")[0] == 19


def test_scheduled_rechecks_alone_are_not_logged(project):
    count(project, indexed=False)
    result = project.run(at(121, 12))
    assert "recounted 5 of 6 days" in result.stdout
    assert "reasons for recounts" not in result.stderr
    project.sql(f"INSERT INTO labels VALUES ({project.waiting[0]['id']}, 0, '{at(115)}')")
    said = project.run(at(122, 12)).stderr
    assert "late_labels (2025-03-03), scheduled (5 days, 2025-04-22 to 2025-06-30)" in said


def test_a_full_recount_refuses_rounded_ids_as_a_first_pass_does(project):
    project.load([row | {"id": row["id"] + 0.5} for row in matrix(tp=2)])
    project.run()
    project.sql(f"INSERT INTO predictions VALUES (1e18, '{at(1)}', 1)")
    assert "have lost their last digits" in project.run(None, "--full", exits=1).stderr


def test_the_backlog_of_a_long_stall_is_found_before_the_clock_moves(project):
    project.configure(labels={"maturity": "3d", "unlabelled": "negative"})
    made = [row for day in range(30) for row in rows(1, 1, 1, time=at(day))]
    project.load(made)
    project.write("labels", made[:2])
    project.run(at(30))
    project.write("labels", made)
    project.run(at(30, seconds=1))
    assert cells(project.total()) == (0, 0, 0, 30)


def test_a_label_with_no_time_recounts_its_own_day(project):
    count(project, indexed=False)
    project.configure(labels={"maturity": "10d", "time": None})
    project.run(NOW)
    project.sql(f"INSERT INTO labels VALUES ({project.waiting[115]['id']}, 0, NULL)")
    assert later(project, seconds=1) == 1
    assert busy(project, "fp") == [0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("indexed", [False, True])
def test_retention_is_held(on_postgres, indexed):
    project = count(on_postgres, indexed=indexed)
    project.sql(
        f"DELETE FROM predictions WHERE id <= {project.days[115][0]['id']} OR time < '{at(115)}'"
    )
    project.run(at(122))
    assert pick(project.total(), "predictions", "tp", "held_days") == (126, 120, 3)
    assert project.gauges("held_dates", reason="retention") == [3]


@pytest.mark.parametrize("time", ["labelled_at", None])
@pytest.mark.parametrize("gone", ["1", "labelled_at BETWEEN '2025-03-05' AND '2025-03-28'"])
def test_rare_labels_that_vanish_are_held(project, time, gone):
    project.configure(labels={"unlabelled": "negative", "maturity": "2d", "time": time})
    project.load(*(matrix(tp=4, time=at(day)) for day in range(30)))
    project.run(at(30))
    project.sql(f"DELETE FROM labels WHERE {gone}")
    for hours in (1, 12, 24):
        project.run(at(30, hours))
    assert cells(project.total()) == (0, 0, 0, 120)


@pytest.mark.parametrize("time", ["labelled_at", None])
def test_one_table_whose_labels_default_to_0_recounts_only_what_changed(each_dialect, time):
    project, labels = each_dialect, {"table": "predictions", "time": time, "maturity": "30d"}
    project.configure(labels=labels)
    made = [row | {"label": 0} for day in range(20) for row in rows(2, 1, time=at(day))]
    project.write("predictions", pd.DataFrame(made).astype({"labelled_at": "datetime64[us]"}))
    project.run(at(20))
    project.sql(
        f"INSERT INTO predictions VALUES (-1, {stamp(project, at(19, 5))}, 1, 0, NULL)",
        f"UPDATE predictions SET label = 1 WHERE id = {made[6]['id']}",
        f"UPDATE predictions SET label = 1, labelled_at = {stamp(project, at(20))} "
        f"WHERE id = {made[10]['id']}",
    )
    assert "recounted 3 of 20 days" in project.run(at(20, seconds=1)).stdout
    assert cells(project.total()) == (0, 39, 0, 2)


@pytest.mark.parametrize("dense", [False, True])
def test_a_backlog_behind_fresh_reviews_is_counted_before_days_turn_final(
    project, monkeypatch, dense
):
    monkeypatch.setattr(new_rows, "DENSE", 0 if dense else 10**6)
    project.configure(labels={"maturity": "3d", "unlabelled": "negative_if_unflagged"})
    reviews = [row for day in range(30) for row in rows(1, 1, 1, time=at(day, 23), delay=0)]
    chargebacks = [row for day in range(30) for row in rows(1, 0, 1, time=at(day), delay=1)]
    project.load(reviews, chargebacks)
    project.write("labels", reviews + chargebacks[:2])
    project.run(at(30))
    project.write("labels", reviews + chargebacks)
    project.run(at(30, seconds=1))
    assert cells(project.total()) == (0, 0, 30, 30)


@pytest.mark.parametrize("new_time", ["'2025-07-01 12:00:30'", "datetime(labelled_at, '+3 days')"])
def test_labels_that_are_reloaded_with_new_times_release_their_days(project, new_time):
    project.load(*(matrix(tp=20, time=at(day, 10)) for day in range(110, 117)))
    project.run(NOW)
    project.sql("CREATE TABLE copy AS SELECT * FROM labels", "DELETE FROM labels")
    later(project, hours=21)
    assert pick(project.total(), "tp", "held_days") == (140, 7)
    project.sql(f"INSERT INTO labels SELECT id, 0, {new_time} FROM copy")
    later(project, hours=21, seconds=1)
    assert pick(project.total(), "fp", "held_days") == (140, 0)


def conversions(project):
    """Steady precision of 0.5, where a flag with no label is a false alarm."""
    project.configure(labels={"maturity": "2d", "unlabelled": "negative"})
    days = [
        rows(200, 1, 1, time=at(day, 9)) + rows(200, 1, time=at(day, 9)) for day in range(40, 120)
    ]
    project.load(*days)
    project.run(NOW)


def pages(project):
    return [alert for alert in project.listed("alerts") if alert["pages"]]


def test_a_pass_in_the_middle_of_a_reload_does_not_page(project):
    conversions(project)
    project.sql("CREATE TABLE away AS SELECT * FROM labels WHERE id % 100 < 8")
    project.sql("DELETE FROM labels WHERE id % 100 < 8")
    for hours in (1, 4, 7):
        later(project, hours=hours)
    project.sql("INSERT INTO labels SELECT * FROM away")
    later(project, hours=8)
    assert pages(project) == []
    assert project.total()["tp"] == 80 * 200


@pytest.mark.parametrize("is_stale", [False, True])
def test_the_evidence_of_a_page_is_recounted_first(project, monkeypatch, is_stale):
    monkeypatch.setattr(incremental, "days_to_recheck", lambda *_: set())
    project.load(*(matrix(fp=100, tp=100, time=at(day, 9)) for day in range(110, 120)))
    project.run(NOW)
    if is_stale:
        project.sql("UPDATE labels SET label = 1")  # only a recount can see this
    project.configure(min_precision=0.9)
    assert later(project, seconds=1) == 10
    assert len(pages(project)) == (not is_stale)
    assert later(project, seconds=2) == 0


def test_files_that_have_not_changed_are_not_read(on, monkeypatch):
    project = count(on("parquet"), indexed=False)
    with monkeypatch.context() as patch:
        patch.setattr(FileLoader, "rows", lambda *_: pytest.fail("a file was opened"))
        assert later(project, hours=30) == 0
    project.load(*project.days.values(), [w | {"predicted": 0} for w in project.waiting.values()])
    for hours in (31, 41, 51):
        later(project, hours=hours)
    assert project.total()["flag_rate"] == 121 / 126  # day 0 is too old for a recheck


@pytest.mark.parametrize(
    ("definition", "indexes"),
    [
        ("VIEW v AS SELECT * FROM parts WHERE label IN (0, 1)", 2),
        ("VIEW v AS SELECT id::varchar(40) || '' AS id, label, labelled_at FROM parts", 0),
        ("TABLE v AS SELECT * FROM parts; CREATE INDEX ON v (labelled_at, id)", 0),
    ],
)
def test_postgres_finds_ids_by_index_behind_views_and_partitions(on_postgres, definition, indexes):
    project = on_postgres
    project.sql(
        "CREATE TABLE predictions AS SELECT gen_random_uuid() AS id, 1 AS predicted,"
        f" TIMESTAMP '{at()}' + i * INTERVAL '1 hour' AS time FROM generate_series(1, 50) i",
        "CREATE TABLE parts (id uuid, label int, labelled_at timestamp) PARTITION BY LIST (label)",
        *(f"CREATE TABLE part{i} PARTITION OF parts FOR VALUES IN ({i})" for i in (0, 1)),
        "CREATE INDEX ON parts (id)",
        "INSERT INTO parts SELECT id, 1, time FROM predictions",
        f"CREATE {definition}",
    )
    project.configure(labels={"table": "v"})
    with open_source(load(project.path).model("m")) as source:
        [column] = source.feeds[0].ids
        assert (column.indexes if column.is_indexed else 0) == indexes
        assert any(" ON v (" in advice for advice in missing_indexes(source)) == (
            "TABLE" in definition
        )
    project.run()
    assert project.total()["tp"] == 50
