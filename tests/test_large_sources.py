"""What a pass finds in a source that is too large to read whole. Here, every source is."""

import re

import pytest
from project import at, cells, matrix, pick, rows

from monitor.source.changes import scan

NOW = at(120, 12)


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(scan, "SMALL", 0)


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


@pytest.mark.parametrize("indexed", [False, True])
def test_back_dated_rows_show_on_the_next_pass(each_database, indexed):
    project = count(each_database, indexed=indexed)
    assert later(project, seconds=1) == 0

    def time(moment):
        return f"{'' if project.kind == 'sqlite' else 'TIMESTAMP '}'{moment}'"

    new, back_dated, untimed = (project.waiting[day]["id"] for day in (0, 100, 50))
    project.sql(
        f"INSERT INTO labels VALUES ({new}, 0, {time(at(120, 12, seconds=2))})",
        f"INSERT INTO labels VALUES ({back_dated}, 0, {time(at(112))})",
        f"INSERT INTO labels VALUES ({untimed}, 0, NULL), (-1, 1, {time(at(119))})",
        f"INSERT INTO predictions VALUES (-2, {time(at(113))}, 1), (-3, {time(at(116))}, 1)",
    )
    assert later(project, seconds=3) == 5
    assert busy(project, "fp") == [1, 1, 1, 0, 0, 0, 0]
    assert busy(project, "predictions") == [21, 21, 21, 1, 21, 22, 21]
    assert project.gauges("skipped_rows", reason="label_without_prediction") == [1]
    assert later(project, seconds=4) == 0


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


def test_the_backlog_of_a_long_stall_is_found_before_the_clock_moves(project):
    project.configure(labels={"maturity": "3d", "unlabelled": "negative"})
    made = [row for day in range(30) for row in rows(1, 1, 1, time=at(day))]
    project.load(made)
    project.write("labels", made[:2])
    project.run(at(30))
    project.write("labels", made)
    project.run(at(30, seconds=1))
    assert cells(project.total()) == (0, 0, 0, 30)


def test_labels_with_no_time_recount_all_that_is_not_final(project):
    count(project, indexed=False)
    project.configure(labels={"maturity": "10d", "time": None})
    project.run(NOW)
    project.sql(f"INSERT INTO labels VALUES ({project.waiting[115]['id']}, 0, NULL)")
    assert later(project, seconds=1) == 3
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
