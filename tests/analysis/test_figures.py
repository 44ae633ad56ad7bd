"""Small cases, from rows to `show`, that are easy to get confidently wrong."""

import pytest
from project import at, cells, matrix, pick, rows

FRAUD = {"maturity": "45d", "unlabelled": "negative_if_unflagged"}


def later_label(day):
    """An unflagged row whose label moves the clock to `day`."""
    return rows(1, 0, 1, time=at(day - 1), delay=1)


def test_ten_thousand_transactions(project):
    project.configure(costs={"false_positive": 1, "false_negative": 25})
    project.load(matrix(tn=9830, fp=70, fn=20, tp=80))
    project.run()

    window = project.total()
    expected = {
        "precision": 0.533,
        "recall": 0.800,
        "f1": 0.640,
        "accuracy": 0.991,
        "baseline_accuracy": 0.990,
        "macro_f1": 0.818,
        "weighted_f1": 0.992,
        "micro_f1": 0.991,
        "specificity": 0.993,
        "base_rate": 0.010,
        "flag_rate": 0.015,
        "cost": 570,
    }
    assert cells(window) == (9830, 70, 20, 80)
    assert {name: round(window[name], 3) for name in expected} == expected


def test_only_negatives_and_no_flags(project):
    project.load(matrix(tn=50))
    project.run()
    window = project.total()
    assert cells(window) == (50, 0, 0, 0)
    assert pick(window, "precision", "recall", "f1", "waiting") == (None, None, None, {})
    assert pick(window, "accuracy", "macro_f1") == (1, 1)


def test_every_flag_wrong(project):
    project.load(matrix(tn=5, fp=5))
    project.run()
    assert pick(project.total(), "precision", "recall") == (0, None)


def test_nothing_flagged_among_real_positives(project):
    project.load(matrix(tn=5, fn=5))
    project.run()
    assert pick(project.total(), "precision", "recall", "f1") == (None, 0, 0)


@pytest.mark.parametrize("rule", ["negative", "negative_if_unflagged", "sampled"])
def test_no_labels_yet(each_source, rule):
    each_source.configure(labels={"unlabelled": rule})
    each_source.load(rows(90, 0), rows(10, 1))
    each_source.run(at(300))
    window = each_source.total()
    assert pick(window, "state", "pending", "flag_rate") == ("provisional", 100, 0.1)
    unknown = ("precision", "recall", "f1", "specificity", "accuracy", "base_rate", "macro_f1")
    assert set(pick(window, *unknown)) == {None}


def test_an_hour_with_no_traffic(project):
    project.load(matrix(tp=2, time=at(hours=9)), matrix(tp=3, time=at(hours=11)))
    project.run()
    hours = project.show("hour")
    assert [pick(h, "start", "predictions", "precision") for h in hours] == [
        ("2025-03-03T09:00:00+00:00", 2, 1),
        ("2025-03-03T10:00:00+00:00", 0, None),
        ("2025-03-03T11:00:00+00:00", 3, 1),
    ]


def test_a_class_absent_from_a_window(project):
    project.configure(classes=["a", "b", "c"])
    project.load(rows(3, "a", "a"), rows(1, "a", "c"))
    project.run()
    window = project.total()
    assert window["matrix"] == [[3, 0, 0], [0, 0, 0], [1, 0, 0]]
    assert window["per_class"]["b"]["f1"] is None
    assert window["macro_f1"] == pytest.approx((6 / 7 + 0) / 2)


def test_the_logged_decision_beats_its_score(each_source):
    each_source.configure(predictions={"score": "score"})
    each_source.load(rows(2, 0, 1, score=0.99), rows(3, 1, 1, score=0.01))
    each_source.run()
    assert cells(each_source.total()) == (0, 0, 2, 3)


def test_flags_reviewed_but_chargebacks_not_yet_due(project):
    project.configure(labels=FRAUD)
    project.load(matrix(fp=70, tp=80), rows(9830, 0), rows(20, 0, 1, delay=30), later_label(50))

    project.run(at(2))
    young = project.total()
    assert pick(young, "state", "pending", "recall") == ("provisional", 9850, None)
    assert young["precision"] == 80 / 150
    assert young["waiting"]["recall"] == [80 / 9930, 1]

    project.run(at(50))
    old = project.show()[0]
    assert pick(old, "state", "unlabelled", "recall") == ("final", 9830, 0.8)
    assert cells(old) == (9830, 70, 20, 80)


@pytest.mark.parametrize(("pending", "precision"), [(4, 0.5), (5, None)])
def test_a_figure_settles_when_open_rows_cannot_move_it_two_points(project, pending, precision):
    project.load(matrix(fp=48, tp=48), rows(pending, 1))
    project.run(at(1))
    assert project.total()["precision"] == precision


@pytest.mark.parametrize(("pending", "settled"), [(1, True), (2, False)])
def test_the_base_rate_settles_by_a_share_of_its_value(project, pending, settled):
    project.load(matrix(tn=980, fn=20), rows(pending, 0))
    project.run(at(1))
    assert (project.total()["base_rate"] is not None) == settled


def test_a_label_feed_that_stops(project):
    project.configure(labels={"unlabelled": "negative"})
    project.load(*(rows(10, 0, time=at(day)) for day in range(20)), rows(1, 1, 1, delay=2))
    project.run(at(200))
    assert {pick(day, "state", "tn", "pending") for day in project.show()} == {
        ("provisional", 0, 10)
    }


def test_chargebacks_that_stop_while_reviews_go_on(project):
    project.configure(labels=FRAUD)
    traffic = [matrix(fp=1, tp=1, time=at(day)) + rows(10, 0, time=at(day)) for day in range(90)]
    project.load(*traffic, rows(1, 0, 1, delay=5))
    project.run(at(90))
    assert {pick(day, "state", "precision", "recall") for day in project.show()} == {
        ("provisional", 0.5, None)
    }


def test_an_hour_is_final_once_the_clock_is_a_maturity_past_its_end(project):
    project.configure(labels={"unlabelled": "negative"})
    early, late = at(hours=9, minutes=59), at(hours=10)
    project.load(rows(1, 0, time=early), rows(1, 0, time=late), rows(1, 1, 1, time=late, delay=7))
    project.run()
    assert [pick(hour, "state", "tn") for hour in project.show("hour")] == [
        ("final", 1),
        ("provisional", 0),
    ]
    assert project.total()["state"] == "provisional"


def test_a_window_that_has_not_ended_is_provisional(project):
    project.load(matrix(tp=1, delay=10))
    project.run(at(11))
    assert [project.show(by)[0]["state"] for by in ("day", "month")] == ["final", "provisional"]


def test_days_from_before_labels_were_collected_stay_pending(project):
    project.configure(labels={"unlabelled": "negative"})
    project.load(rows(5, 0), rows(5, 0, time=at(18)), rows(1, 1, 1, time=at(20)), later_label(40))
    project.run(at(40))
    days = project.show()
    assert pick(days[0], "state", "pending") == ("provisional", 5)
    assert pick(days[18], "state", "tn") == ("final", 5)


def test_a_complete_export_is_all_final(project):
    project.configure(labels={"unlabelled": "negative", "complete": True, "maturity": None})
    project.load(rows(5, 0), rows(1, 1), rows(1, 1, 1))
    project.run(at(0, 12))
    assert (project.total()["state"], cells(project.total())) == ("final", (5, 1, 0, 1))


def test_labels_with_no_time_mature_by_the_wall_clock(project):
    project.configure(labels={"unlabelled": "negative", "time": None, "label": None})
    project.load(rows(5, 0), rows(2, 1, "anything"))
    project.run(at(7))
    assert pick(project.total(), "state", "pending", "tp") == ("provisional", 5, 2)
    project.run(at(8))
    assert pick(project.total(), "state", "tn", "tp") == ("final", 5, 2)


def test_an_audit_is_weighted_by_predicted_class(project):
    project.configure(labels={"complete": True})
    project.load(matrix(tn=98, fn=2, fp=20, tp=80), rows(900, 0))
    project.run()
    window = project.total()
    assert cells(window) == (98, 20, 2, 80)
    assert pick(window, "recall", "base_rate") == pytest.approx((80 / 100, 100 / 1100))


def test_unreviewed_flags_are_like_reviewed_ones(project):
    project.configure(labels=FRAUD | {"complete": True})
    project.load(matrix(fn=20, fp=10, tp=10), rows(60, 1), rows(900, 0))
    project.run()
    window = project.total()
    assert cells(window) == (900, 10, 20, 10)
    assert pick(window, "precision", "recall") == pytest.approx((0.5, 40 / 60))


def test_silent_rows_with_nobody_to_stand_for_them_stay_open(project):
    project.configure(labels={"complete": True})
    project.load(matrix(fp=20, tp=80), rows(900, 0))
    project.run()
    assert pick(project.total(), "state", "precision", "recall") == ("final", 0.8, None)


def test_invalid_labels_are_counted_and_keep_a_figure_open(each_source):
    each_source.configure(labels={"unlabelled": "negative", "complete": True})
    each_source.load(rows(10, "1", "1"), rows(5, "1", "maybe"), rows(2, "unsure", "1"))
    said = each_source.run().stderr
    window = each_source.total()
    assert pick(window, "predictions", "labelled", "invalid", "fp") == (17, 10, 7, 0)
    assert window["invalid_reasons"] == {
        "no_decision": 2,
        "unknown_label": 5,
        "conflicting_labels": 0,
    }
    assert pick(window, "precision", "flag_rate") == (None, 1)
    assert "no known class: 5. 'label' in " in said
