"""What a pass recounts, and what it leaves alone."""

from datetime import UTC, datetime

import pytest
from project import at, cells, matrix, pick, rows

from monitor.config import load
from monitor.core import scans
from monitor.counting import incremental, plan
from monitor.pipeline.passes import run_pass
from monitor.store import open_store, tables


def traffic(days, **options):
    return [row for day in range(days) for row in matrix(2, 1, 1, 1, time=at(day), **options)]


def test_running_twice_changes_nothing(each_store):
    each_store.load(traffic(3))
    assert "recounted 3 of 3 days" in each_store.run().stdout
    first = each_store.show("hour")
    assert "recounted 0 of 3 days" in each_store.run().stdout
    assert "recounted 3 of 3 days" in each_store.run(None, "--full").stdout
    assert each_store.show("hour") == first


def test_a_label_of_any_lateness_recounts_its_own_day_only(each_source):
    each_source.load(traffic(5), rows(1, 0, 1, time=at(1), delay=400))
    each_source.run(at(30))
    assert "recounted 1 of 5 days" in each_source.run(at(401)).stdout
    assert [day["fn"] for day in each_source.show()] == [1, 2, 1, 1, 1]


def test_a_correction_revises_its_window(each_source):
    [first] = rows(1, 1, 1)
    each_source.write("predictions", [first])
    each_source.write("labels", [first, first | {"label": 0, "labelled_at": at(20)}])
    each_source.run(at(10))
    assert cells(each_source.total()) == (0, 0, 0, 1)
    each_source.run(at(20))
    assert cells(each_source.total()) == (0, 1, 0, 0)


def test_two_rows_that_swap_labels_are_noticed(each_source):
    flagged, unflagged = rows(1, 1, 1) + rows(1, 0, 0)
    each_source.load([flagged, unflagged])
    each_source.run()
    each_source.load([flagged | {"label": 0}, unflagged | {"label": 1}])
    each_source.run()
    assert cells(each_source.total()) == (0, 1, 1, 0)


def test_one_pass_catches_up_after_downtime(project):
    project.load(traffic(50))
    project.run(at(2, 12))
    assert "recounted 47 of 50 days" in project.run(at(60)).stdout
    assert cells(project.total()) == (100, 50, 50, 50)


def test_a_pass_logs_why_it_recounts_unless_it_is_the_first_or_idle(project):
    project.load(traffic(3), rows(1, 1, 1, delay=20), matrix(tp=1, time=at(9)))
    assert "reasons for recounts" not in project.run(at(5)).stderr
    assert "reasons for recounts" not in project.run(at(6)).stderr
    said = project.run(at(30)).stderr
    assert "m: reasons for recounts: new_day (2025-03-12), rows_changed (2025-03-03)\n" in said
    assert "full (4 days, 2025-03-03 to 2025-03-12)" in project.run(at(30), "--full").stderr


def interrupt(project, now):
    def progress(done, due):
        if done:
            raise KeyboardInterrupt

    config = load(project.path)
    with open_store(config.store).writing("m") as writer, pytest.raises(KeyboardInterrupt):
        run_pass(config.model("m"), writer, now.replace(tzinfo=UTC).timestamp(), progress=progress)


def test_a_first_pass_commits_as_it_goes_and_resumes(each_store):
    each_store.load(traffic(70))
    interrupt(each_store, at(80))
    assert "no pass over m has finished" in each_store.command("show", "m", exits=1).stderr
    assert "recounted 39 of 70 days" in each_store.run(at(80)).stdout
    assert cells(each_store.total()) == (140, 70, 70, 70)


def test_the_reason_for_a_recount_outlives_an_interrupted_pass(project, monkeypatch):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    monkeypatch.setattr(plan, "_BATCH_DAYS", 1)
    project.load(traffic(3))
    project.run(at(3))
    project.load(traffic(3), traffic(3))
    monkeypatch.setattr(incremental, "days_to_recheck", lambda *_: {at(0).date(), at(1).date()})
    interrupt(project, at(3, 1))
    monkeypatch.setattr(incremental, "days_to_recheck", lambda *_: set())
    assert "late_predictions (2 days, 2025-03-04 to 2025-03-05)" in project.run(at(3, 1)).stderr


def test_an_interrupted_pass_does_not_move_the_label_clock(project):
    project.configure(labels={"unlabelled": "negative", "maturity": "60d"})
    misses = [rows(1, 0, 1, time=at(day), delay=150 - day) for day in range(40)]
    project.load(*misses, rows(1, 1, 1))
    project.run(at(41))
    interrupt(project, at(150))
    assert pick(project.total(), "fn", "pending", "tn") == (31, 9, 0)


def test_as_of_may_not_precede_the_last_pass(project):
    project.load(traffic(3))
    project.run(at(10))
    assert "precedes the last pass, 2025-03-13T00:00:00" in project.run(at(1), exits=2).stderr
    assert project.total()["predictions"] == 15


def test_a_pass_from_the_future_does_not_stop_later_ones(project):
    project.load(traffic(2), rows(9, 1, time=at(36_500)))
    assert "in the future" in project.run(at(40_000)).stderr
    project.command("run")
    project.command("run", "--as-of", datetime.now(UTC).isoformat())
    assert pick(project.total(), "predictions", "held_days") == (10, 0)


@pytest.mark.parametrize("small", [scans.SMALL_SOURCE, 0])
@pytest.mark.parametrize("ahead", [0.25, 400])
@pytest.mark.parametrize("has_future_rows", [False, True])
def test_today_goes_on_after_the_clock_has_jumped_ahead_and_back(
    project, monkeypatch, small, ahead, has_future_rows
):
    monkeypatch.setattr(scans, "SMALL_SOURCE", small)
    made = [row for hour in range(72) for row in matrix(1, 1, 1, 1, time=at(0, hour), delay=0.1)]
    config = load(project.path)
    for real, error in ((at(2, 6), 0), (at(2, 7), ahead), (at(2, 8), 0), (at(2, 9), 0)):
        project.load([row for row in made if has_future_rows or row["time"] <= real])
        if not has_future_rows:
            project.sql(f"DELETE FROM labels WHERE labelled_at > '{real}'")
        with open_store(config.store).writing("m") as writer:
            now = real.replace(tzinfo=UTC).timestamp() + error * 86400
            run_pass(config.model("m"), writer, now)
    today = pick(project.show()[-1], "predictions", "labelled", "held_days", "state")
    assert today == (40, 28, 0, "provisional")
    assert project.listed("alerts") == []


def test_one_failing_model_does_not_stop_the_others(project):
    project.load(traffic(1))
    project.save({"broken": project.model | {"source": "sqlite:///typo.db"}, "m": project.model})
    assert "broken: there is no SQLite database at" in project.run(exits=1).stderr
    assert project.total()["predictions"] == 5
    assert not (project.folder / "typo.db").exists()


def test_maturity_and_silence_apply_on_reading(project):
    project.load(rows(4, 0), rows(1, 1, 1, delay=10))
    project.run()
    assert pick(project.total(), "tn", "unlabelled") == (0, 4)
    project.configure(labels={"unlabelled": "negative"})
    assert pick(project.total(), "tn", "unlabelled") == (4, 4)
    project.configure(labels={"unlabelled": "negative", "maturity": "11d"})
    assert pick(project.total(), "tn", "pending") == (0, 4)
    assert "recounted 0 of" in project.run().stdout


def test_a_new_threshold_recounts_only_the_days_that_it_covers(project):
    scored = {"predicted": None, "score": "score"}
    project.configure(predictions=scored)
    project.load(*(rows(1, 0, 1, time=at(day, 10), score=0.6) for day in range(4)))
    project.run()
    project.configure(
        predictions=scored, threshold=[{"value": 0.5}, {"from": "2025-03-05", "value": 0.7}]
    )
    assert [day["days_under_other_settings"] for day in project.show()] == [0, 0, 1, 1]
    assert "recounted 2 of 4 days" in project.run().stdout
    assert [pick(d, "tp", "days_under_other_settings") for d in project.show()] == [
        (1, 0),
        (1, 0),
        (0, 0),
        (0, 0),
    ]


def test_the_store_holds_no_id(project):
    project.load([row | {"id": "card-4242"} for row in rows(1, 1, 1)])
    project.run()
    with project.reading() as reader:
        stored = [
            reader.connection.execute(t.select()).all() for t in tables.metadata.sorted_tables
        ]
    assert "positive" in str(stored)
    assert "card-4242" not in str(stored)
