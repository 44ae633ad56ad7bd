"""History outlives the source."""

import pytest
from project import at, cells, matrix, pick, rows

from monitor.source import recount
from monitor.source.changes import scan


@pytest.fixture
def counted(project):
    """Five counted days, each with 100 labelled predictions numbered by `k`."""
    made = [matrix(40, 20, 20, 20, time=at(day, 10)) for day in range(5)]
    project.days = [[row | {"k": k} for k, row in enumerate(day)] for day in made]
    project.load(*project.days)
    project.run()
    return project


def by_day(project, *names):
    return [pick(day, *names) for day in project.show()]


def test_retention_shorter_than_maturity_loses_no_prediction(each_store):
    each_store.configure(labels={"maturity": "45d", "unlabelled": "negative_if_unflagged"})
    made = [
        row
        for day in range(100)
        for hour in (3, 15)
        for row in rows(4, 0, time=at(day, hour)) + rows(1, 0, 1, time=at(day, hour), delay=10)
    ]
    for today in range(20, 101, 10):
        each_store.load([row for row in made if row["time"] >= at(today - 30, 12)])
        said = each_store.run(at(today, 12)).stderr
    assert "(retention): 71, from 2025-03-03 to 2025-05-12" in said
    assert set(by_day(each_store, "predictions", "state", "tn")) == {(10, "provisional", 0)}
    assert each_store.gauges("held_dates", reason="retention") == [71]


def test_a_day_that_was_final_when_held_stays_final(project):
    project.configure(labels={"unlabelled": "negative"})
    newer = rows(1, 0, 1, time=at(10), delay=1)
    project.load(rows(3, 0), rows(1, 1, 1), newer)
    project.run()
    project.load(newer)
    project.run(None, "--full")
    assert pick(project.show()[0], "state", "tn", "tp", "held_days") == ("final", 3, 1, 1)


@pytest.mark.parametrize(("gone", "left"), [(10, 90), (11, 100), (100, 100)])
def test_small_losses_are_corrections_and_large_ones_are_held(counted, gone, left):
    counted.days[2] = counted.days[2][gone:]
    counted.load(*counted.days)
    counted.run(None, "--full")
    assert by_day(counted, "predictions", "held_days")[2] == (left, left == 100)


def test_five_rows_of_a_small_day_are_a_correction(project):
    project.load(first := matrix(tp=1), matrix(tp=5, time=at(1)), last := matrix(tp=1, time=at(2)))
    project.run()
    project.load(first, last)
    project.run()
    assert by_day(project, "predictions") == [(1,), (0,), (1,)]


def test_a_slow_purge_does_not_pass_as_corrections(counted):
    for _ in range(4):
        counted.days[2] = counted.days[2][8:]
        counted.load(*counted.days)
        counted.run()
    assert by_day(counted, "predictions", "held_days")[2] == (92, 1)


@pytest.mark.parametrize("small", [scan.SMALL, 0])
@pytest.mark.parametrize(("table", "time"), [("predictions", "time"), ("labels", "labelled_at")])
@pytest.mark.parametrize("stray", [-200, 0])
def test_an_hourly_purge_that_leaves_one_old_row_erodes_no_day(
    project, monkeypatch, table, time, stray, small
):
    monkeypatch.setattr(scan, "SMALL", small)
    [old] = matrix(tp=1, time=at(stray))
    project.load([old], *(matrix(tp=2, time=at(0, hour), delay=0) for hour in range(72)))
    project.run(at(4))
    for passes, hour in enumerate((1, 2, 3, 25, 26), 1):
        project.sql(f"DELETE FROM {table} WHERE {time} < '{at(0, hour)}' AND id != {old['id']}")
        project.run(at(4 + passes))
    assert pick(project.total(), "predictions", "tp") == (145, 145)


@pytest.mark.parametrize("table", ["labels", "predictions"])
def test_a_reload_is_held_and_then_released(counted, table):
    before = counted.show()
    counted.sql(f"DELETE FROM {table}")
    assert "days held as stored" in counted.run().stderr
    assert by_day(counted, "tp", "held_days") == [(20, 1)] * 5
    counted.load(*counted.days)
    counted.run()
    assert counted.show() == before


def test_purged_labels_are_held_although_older_days_still_have_some(project):
    early, late = matrix(tp=20, time=at(1), delay=20), matrix(tp=1, time=at(1), delay=1)
    project.load(matrix(tp=1, delay=20), early, late, matrix(fn=2, time=at(1), delay=35))
    project.run()
    project.sql(f"DELETE FROM labels WHERE labelled_at < '{at(10)}'")
    project.run()
    project.run(at(40))
    assert by_day(project, "tp", "held_days") == [(1, 0), (21, 1)]


def test_ignoring_a_placeholder_is_no_loss(project):
    project.load(rows(20, 1, "1"), rows(20, 1, "tbd"))
    project.run()
    project.configure(labels={"ignore": ["tbd"]})
    project.run()
    assert pick(project.total(), "invalid", "held_days") == (0, 0)


def test_a_new_time_zone_moves_rows_without_losing_or_doubling_any(counted):
    counted.configure(top={"timezone": "Pacific/Kiritimati"})
    counted.run()
    assert counted.show()[0]["start"] == "2025-03-04T00:00:00+14:00"
    assert pick(counted.total(), "predictions", "held_days") == (500, 0)


@pytest.mark.parametrize("lost", ["labels", "predictions"])
def test_a_new_time_zone_is_no_licence_to_lose_rows(counted, lost):
    counted.sql(f"DELETE FROM {lost} WHERE id < {counted.days[1][0]['id']}")
    counted.configure(top={"timezone": "Europe/Paris"})
    counted.run()
    assert pick(counted.total(), "labelled", "held_days") == (500, 1)


def test_a_mistaken_time_format_does_not_touch_held_days(project):
    project.write("labels", {"id": [0], "label": [None], "labelled_at": [None]})
    right, wrong = ({"time_format": pattern} for pattern in ("%d/%m/%Y", "%m/%d/%Y"))
    for dates, settings in (
        (["03/01/2025", "01/03/2025"], right),
        (["01/03/2025"], right),
        (["01/03/2025"] * 2, wrong),
        (["01/03/2025"], right),
    ):
        project.write("predictions", {"id": range(len(dates)), "time": dates, "predicted": 1})
        project.configure(predictions=settings)
        project.run()
    assert [month["predictions"] for month in project.show("month")] == [1, 0, 1]


def test_renamed_classes_keep_their_held_counts(counted):
    counted.load(*counted.days[1:])
    counted.configure(classes=[0, 1], positive=1)
    counted.run()
    assert cells(counted.total()) == (200, 100, 100, 100)


def test_a_purge_of_rare_labels_is_held(project):
    made = [matrix(tp=4, time=at(day)) for day in range(10)]
    project.load(*made)
    project.run()
    project.sql(f"DELETE FROM labels WHERE id > {made[0][0]['id']}")
    project.run()
    project.run(None, "--full")
    assert pick(project.total(), "tp", "held_days") == (40, 10)


def test_a_held_day_keeps_its_settings_and_is_marked(counted):
    counted.configure(
        predictions={"predicted": None, "score": "k", "score_kind": "percent"}, threshold=0
    )
    counted.load(*counted.days[1:])
    assert "counted under other settings: 1" in counted.run().stderr
    assert by_day(counted, "tp", "days_under_other_settings")[:2] == [(20, 1), (40, 0)]
    assert "held, other settings" in counted.command("show", "m").stdout


def test_only_overwrite_replaces_or_deletes_a_held_day(counted):
    counted.load(counted.days[2][50:], *counted.days[3:])
    counted.run(None, "--full")
    assert cells(counted.total()) == (200, 100, 100, 100)
    counted.command("overwrite", "m", "--from", "2025-03-04", "--to", "2025-03-06")
    assert by_day(counted, "predictions", "held_days")[:4] == [(100, 1), (0, 0), (50, 0), (100, 0)]


@pytest.mark.parametrize("gone", [3, 100])
def test_a_reload_in_the_middle_of_a_pass_is_mended_by_the_next(counted, monkeypatch, gone):
    def during_a_reload(*arguments):
        counted.sql(f"DELETE FROM labels WHERE id < {counted.days[0][0]['id'] + gone}")
        return recount(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr("monitor.pipeline.day_counts.recount", during_a_reload)
        counted.run(None, "--full")
    counted.load(*counted.days)
    counted.run()
    assert pick(counted.total(), "labelled", "held_days") == (500, 0)
