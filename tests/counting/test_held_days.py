"""History outlives the source."""

import pytest
from project import at, cells, matrix, pick, rows

from monitor.core import scans
from monitor.counting import incremental
from monitor.source.recount import recount

FRAUD = {"maturity": "5d", "unlabelled": "negative_if_unflagged"}


@pytest.fixture(params=["small", "large"])
def each_size(request, project, monkeypatch):
    """A source that is read whole, and one whose new rows are added to the stored counts."""
    if request.param == "large":
        monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
        monkeypatch.setattr(scans, "LARGE_DAY", 0)
    return project


@pytest.fixture
def counted(project):
    return with_five_days(project)


def with_five_days(project):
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
    assert "71, from 2025-03-03 to 2025-05-12 (retention)" in said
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


@pytest.mark.parametrize("small", [scans.SMALL_SOURCE, 0])
@pytest.mark.parametrize(("table", "time"), [("predictions", "time"), ("labels", "labelled_at")])
@pytest.mark.parametrize("stray", [-200, 0])
def test_an_hourly_purge_that_leaves_one_old_row_erodes_no_day(
    project, monkeypatch, table, time, stray, small
):
    monkeypatch.setattr(scans, "SMALL_SOURCE", small)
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


def test_a_pass_says_once_that_labels_are_being_reloaded(project):
    project.configure(labels=FRAUD)
    made = [matrix(0, 20, 1, 20, time=at(day, 10)) for day in range(40)]
    project.load(*made)
    project.run(at(40))
    unlabelled = ", ".join(str(row["id"]) for day in made for row in day[-4:])
    project.sql(f"DELETE FROM labels WHERE id IN ({unlabelled})")
    assert project.run(at(40, 1)).stderr.count("as in a reload") == 1
    assert detector(project)["state"] == "blind"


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


@pytest.mark.parametrize("is_purged", [False, True])
def test_ignoring_a_class_of_labels_is_no_loss_unless_rows_have_gone_too(project, is_purged):
    reasons = {"values": {"stolen": "positive", "late": "positive"}, "unlabelled": "negative"}
    project.configure(labels=reasons)
    days = [rows(20, 1, why, time=at(day)) for day in range(3) for why in ("stolen", "late")]
    project.load(*days)
    project.run()
    if is_purged:
        project.sql(f"DELETE FROM labels WHERE labelled_at < '{at(1)}'")
    project.configure(labels=reasons | {"values": {"stolen": "positive"}, "ignore": ["late"]})
    project.run()
    first, *_ = by_day(project, "tp", "held_days")
    assert first == ((40, 1) if is_purged else (20, 0))
    assert is_purged or pick(project.total(), "tp", "held_days") == (60, 0)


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
        patch.setattr("monitor.counting.strategy.recount", during_a_reload)
        counted.run(None, "--full")
    counted.load(*counted.days)
    counted.run()
    assert pick(counted.total(), "labelled", "held_days") == (500, 0)


def hours(first, end, tn=12, fp=2, fn=0, tp=2, **options):
    """Rows at ten past each of these hours, labelled after an hour."""
    times = (at(0, hour, minutes=10) for hour in range(first, end))
    return [row for time in times for row in matrix(tn, fp, fn, tp, time=time, **options)]


def usual_days(n):
    return [row for day in range(n) for row in matrix(240, 40, 0, 40, time=at(day, 10))]


def pages(project):
    return {alert["alert"] for alert in project.listed("alerts") if alert["pages"]}


def detector(project, alert="PrecisionDrop"):
    return next(found for found in project.listed("detectors") if found["alert"] == alert)


@pytest.mark.parametrize(
    ("alert", "broken"),
    [
        ("FlagsFlooding", {"tn": 0, "fp": 14}),
        ("FlagsStopped", {"tn": 16, "fp": 0, "tp": 0}),
        ("PrecisionDrop", {"tn": 9, "fp": 7, "tp": 0}),
    ],
)
def test_an_incident_pages_while_today_is_held(each_size, alert, broken):
    past, morning = usual_days(30), hours(720, 732)
    each_size.load(past, morning)
    each_size.run(at(30, 12))
    each_size.load(past, hours(732, 744, **broken))
    each_size.run(at(30, 13))
    assert pages(each_size) == set()
    each_size.run(at(30, 23))
    assert alert in pages(each_size)
    assert by_day(each_size, "predictions", "held_days")[-1] == (23 * 16, 1)


def test_a_held_day_counts_later_rows_once_and_keeps_those_too(each_size):
    each_size.configure({"segments": "shop", "score": "score"})
    past, morning, noon, evening = (
        hours(*span, shop="a", score=0.5) for span in ((0, 24), (24, 33), (33, 39), (39, 48))
    )
    rest_of_the_hour = matrix(tp=3, time=at(1, 8, minutes=40), shop="b", score=0.9)

    def today(now, *loaded):
        each_size.load(past, *loaded)
        each_size.run(now)
        day, shops = each_size.show()[1], each_size.show("day", "--segment", "shop")
        in_shops = sum(shop["predictions"] for shop in shops if shop["start"] == day["start"])
        assert in_shops == day["predictions"]
        return pick(day, "predictions", "labelled", "held_days")

    assert today(at(1, 8, minutes=30), morning) == (144, 128, 0)
    assert today(at(1, 10), rest_of_the_hour, noon) == (163, 131, 1)
    assert today(at(1, 15), rest_of_the_hour, noon) == (243, 211, 1)
    assert today(at(1, 16), evening) == (259, 211, 1)  # a second loss
    assert today(at(2, 1), evening) == (387, 355, 1)
    assert today(at(3), morning, rest_of_the_hour, noon, evening) == (387, 387, 0)


def test_new_rows_do_not_hide_a_loss_from_today(each_size):
    past, morning = hours(0, 24), hours(24, 30)
    each_size.load(past, morning)
    each_size.run(at(1, 6))
    each_size.load(past, hours(30, 48))
    for hour in (0, 1):
        each_size.run(at(2, hour))
        assert by_day(each_size, "predictions", "held_days")[1] == (24 * 16, 1)


def test_precision_is_blind_until_rows_after_the_held_ones_have_had_their_labels(each_size):
    each_size.configure(labels=FRAUD)
    made = [row for day in range(44) for row in matrix(0, 20, 1, 20, time=at(day, 10), delay=2)]
    each_size.load(made)
    each_size.run(at(40))
    assert detector(each_size)["state"] == "watching"
    each_size.load(row for row in made if not at(38) < row["time"] < at(40))
    assert "PrecisionDrop is blind: the source has lost" in each_size.run(at(41)).stderr
    assert each_size.gauges("detector_state", alert="PrecisionDrop", state="blind") == [1]
    assert detector(each_size, "FlagsStopped")["state"] == "watching"
    each_size.run(at(44))
    assert detector(each_size)["state"] == "watching"


def test_every_detector_is_blind_while_a_held_today_has_no_times_of_day(project):
    def load(made):
        project.load(made)
        project.sql("UPDATE predictions SET time = date(time)")

    made = usual_days(31)
    load(made)
    project.run(at(30, 12))
    load(made[:-100])
    project.run(at(30, 13))
    assert [detector(project, a)["state"] for a in ("PrecisionDrop", "FlagsStopped")] == [
        "blind"
    ] * 2


def test_labels_that_keep_vanishing_raise_an_alert_and_hide_no_outage(each_size):
    each_size.configure(labels={"maturity": "1d"})
    each_size.load(usual_days(32), rows(300, 0, time=at(33, 10)))
    each_size.run(at(32))
    for step in (1, 2):
        each_size.sql(f"DELETE FROM labels WHERE id % 25 = {step} AND labelled_at > '{at(1)}'")
        each_size.run(at(32 + step))
        assert detector(each_size)["state"] == "blind"
    assert pages(each_size) == {"FlagsStopped"}
    each_size.run(at(34, 1))
    assert detector(each_size)["state"] == "watching"


@pytest.mark.parametrize("table", ["predictions", "labels"])
@pytest.mark.parametrize(("erased", "is_held"), [([0], None), ([50], False), ([3, 50, 90], True)])
def test_erasing_rows_of_the_oldest_day_does_not_freeze_it(each_size, table, erased, is_held):
    each_size.configure(labels=FRAUD)
    flags = [rows(1, 1, 1, time=at(minutes=10 * i))[0] for i in range(100)]
    each_size.load(flags, *(rows(7, 0, 1, time=at(day), delay=4) for day in range(12)))
    each_size.run(at(1))
    each_size.sql(*(f"DELETE FROM {table} WHERE id = {flags[i]['id']}" for i in erased))
    each_size.run(at(2))
    assert is_held in (None, by_day(each_size, "held_days")[0][0])
    for day in (6, 12):
        each_size.run(at(day))
    first = by_day(each_size, "fn", "tp", "state", "held_days")[0]
    assert first == (7, 100 - len(erased), "final", 0)


@pytest.mark.parametrize("table", ["predictions", "labels"])
def test_a_purge_that_takes_one_row_at_a_time_is_held(project, table):
    made = [rows(1, 1, 1, time=at(hours=2 * i), delay=0)[0] for i in range(48)]
    project.load(made)
    project.run(at(4))
    for i, row in enumerate(made[:16], 1):
        project.sql(f"DELETE FROM {table} WHERE id = {row['id']}")
        project.run(at(4, i))
    # Nothing tells the very first prediction that goes from one that was erased.
    first = 11 if table == "predictions" else 12
    assert by_day(project, "tp", "held_days") == [(first, 1), (12, 1), (12, 0), (12, 0)]


@pytest.mark.parametrize("without_id", [0, 2])
def test_deleted_rows_are_not_taken_for_rows_with_no_id(each_size, monkeypatch, without_id):
    monkeypatch.setattr(incremental, "days_to_recheck", lambda *_: set())
    made, late = usual_days(5), rows(200, 1, 1, time=at(2), delay=3.01)
    each_size.load(made, late, rows(without_id, 0, time=at(2), id=None))
    each_size.run(at(5))
    each_size.sql(f"DELETE FROM predictions WHERE id IN ({made[700]['id']}, {made[701]['id']})")
    for hour in (1, 2):
        each_size.run(at(5, hour))
        assert by_day(each_size, "predictions")[2] == (518,)
        assert each_size.gauges("skipped_rows", reason="prediction_without_id") == [without_id]


def test_rows_deleted_in_the_middle_of_a_pass_are_not_taken_for_rows_with_no_id(
    on_postgres, monkeypatch
):
    counted = with_five_days(on_postgres)  # a copy would not change during the pass

    def after_a_deletion(*arguments):
        counted.sql("DELETE FROM predictions WHERE k = 7")
        return recount(*arguments)

    monkeypatch.setattr("monitor.counting.strategy.recount", after_a_deletion)
    assert "no id" not in counted.run(None, "--full").stderr
    assert counted.total()["predictions"] == 495


def test_every_kind_of_source_counts_on_after_a_loss(each_source):
    past, no_id = hours(0, 24), rows(3, 0, id=None)
    for now, today in ((at(1, 6), hours(24, 30)), (at(1, 9), hours(30, 33))):
        each_source.load(past, no_id, today)
        each_source.run(now)
    assert by_day(each_source, "predictions", "held_days") == [(24 * 16, 0), (9 * 16, 1)]
    assert each_source.gauges("skipped_rows", reason="prediction_without_id") == [3]
