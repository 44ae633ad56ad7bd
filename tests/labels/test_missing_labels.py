"""A feed that begins late, skips some days or loses a share of its labels gives no wrong figure."""

import feeds
import mixtures
import numpy as np
import pandas as pd
import pytest
from story import Story, day_of, when
from worlds import World, falls_to, instant, losing, resting, times, trickle

from monitor.core.calendar import DAY
from monitor.core.labels import LabelFeed, LabelPolicy
from monitor.labels.delivery import shortfalls

GAP = World(only_positives=True, feed=losing(50, 53))


def waiting_days(days, figure="precision", until=60):
    return [day for day, window in enumerate(days[:until]) if figure in window["waiting"]]


def is_stalled(story):
    return 0 in story.gauges("feed_patience_seconds")


@pytest.mark.parametrize("name", feeds.SOUND)
def test_a_sound_feed_keeps_no_day_waiting(name):
    timeline = feeds.drawn(feeds.SOUND[name], name, 120, 0)
    assert not any(timeline.at(instant(day)).shortfalls for day in range(70, 151, 10))


@pytest.mark.parametrize(
    ("name", "since", "until"),
    [
        ("one day is lost", 110, 111),
        ("three days are lost", 110, 113),
        ("40% is lost for three weeks", 110, 131),
        ("40% is lost from then on", 110, None),
        ("the feed begins 20 days late", None, 20),
    ],
)
def test_the_stretch_of_a_loss_is_found(name, since, until):
    [found] = feeds.drawn(feeds.FAULTY[name], name, 120, 0).at(instant(150)).shortfalls
    for told, true in ((found.since, since), (found.until, until)):
        assert told == (true and pytest.approx(instant(true), abs=2 * DAY))


def test_a_later_backlog_does_not_make_up_for_a_gap():
    def delivery(due, rng):
        return losing(100, 103)(trickle(112, 118, share=0)(due, rng), rng)

    [found] = feeds.drawn(feeds.Feed(delivery=delivery), "", 120, 0).at(instant(150)).shortfalls
    assert found.since == pytest.approx(instant(100), abs=2 * DAY)


@pytest.mark.parametrize("worse", [losing(108, 111), losing(90, 105, 0.6)], ids=["gap", "share"])
def test_a_loss_has_not_ended_when_only_its_worst_part_has(worse):
    feed = feeds.Feed(delivery=lambda due, rng: losing(90, np.inf, 0.5)(worse(due, rng), rng))
    for run in range(3):
        [found] = feeds.drawn(feed, "", 1000, run).at(instant(150)).shortfalls
        assert (found.since, found.until) == (pytest.approx(instant(90), abs=2 * DAY), None)


def test_each_feed_of_a_list_is_judged_by_its_own_rule():
    name = "three days are lost"
    cube = feeds.drawn(feeds.FAULTY[name], name, 120, 0).at(instant(150)).cube
    audits, chargebacks = (LabelFeed(x, 30 * DAY) for x in ("sampled", "negative_if_unflagged"))
    found = (
        shortfalls(cube, LabelPolicy(("0", "1"), listed), np.full(151, 1.0 * instant(150)))
        for listed in [(audits,), (audits, chargebacks)]
    )
    assert list(map(len, found)) == [0, 1]


def test_a_gap_waits_until_its_labels_are_loaded(tmp_path):
    story = Story(tmp_path, GAP).until(75)
    assert (
        "has a gap: it lacks nearly all of the labels due from 2021-02-2" in story.last_run.stderr
    )
    days = story.show()
    assert set(range(45, 52)) <= set(waiting_days(days)) <= set(range(40, 54))
    assert days[48]["state"] == "provisional"
    assert "has a gap" in story.command("show", "m").stderr
    assert "problem: the label feed has a gap" in story.command("check", exits=1).stdout
    assert is_stalled(story)
    assert story.gauges("feed_gap_end_timestamp_seconds") == [pytest.approx(instant(53), abs=DAY)]
    assert story.drops() == story.replayed(75) == []
    [detector] = (d for d in story.listed("detectors") if d["alert"] == "PrecisionDrop")
    assert detector["baseline"] == pytest.approx(0.53, abs=0.025)

    # The same labels, loaded late and with new times.
    _, labels = World(only_positives=True).tables(75, np.random.default_rng(1))
    is_lost = labels["time"].between(when(50), when(53))
    story.write("labels", labels.assign(time=labels["time"].mask(is_lost, when(75.5))))
    assert (waiting_days(story.until(76).show()), is_stalled(story)) == ([], False)


def test_accepting_a_loss_ends_the_alert_and_keeps_the_bounds(tmp_path):
    story = Story(tmp_path, GAP).until(70)
    waiting = waiting_days(story.show(), until=58)
    assert (
        "--alert LabelsStalled"
        in story.command("resolve", "m", "--alert", "LabelsStalled", exits=2).stderr
    )
    said = story.command("accept", "m", "--alert", "LabelsStalled").stdout
    assert ("Accepted: the loss of labels" in said, is_stalled(story)) == (True, False)
    assert "gap" not in story.until(75).last_run.stderr
    assert (waiting_days(story.show(), until=58), is_stalled(story)) == (waiting, False)
    assert "warning: the label feed has a gap" in story.command("check").stdout
    again = story.command("accept", "m", "--alert", "LabelsStalled", exits=2)
    assert "no open alert about a stretch of missing labels" in again.stderr

    story.command("accept", "m", "--undo")
    assert is_stalled(story)
    story.command("accept", "m", "--alert", "LabelsStalled", "--from", when(50).isoformat())
    assert (waiting_days(story.show()), is_stalled(story)) == ([], False)


def test_a_lasting_loss_keeps_recall_waiting_while_precision_is_known_and_pages(tmp_path):
    world = World(flags_a_day=450, feed=losing(70, np.inf, 0.4), false_alarms=falls_to(0.35, 130))
    story = Story(tmp_path, world, 135).until(135)
    weeks = story.show("week")
    assert ["recall" in week["waiting"] for week in weeks[:13]] == [False] * 5 + [True] * 8
    assert [week["precision"] for week in weeks[10:12]] == pytest.approx([0.53] * 2, abs=0.05)
    blind = {d["alert"] for d in story.listed("detectors") if d["state"] == "blind"}
    assert blind == {"RecallDrop", "BaseRateDrift"}
    [page] = story.drops()
    assert (page["pages"], day_of(page["evidence_from"])) == (True, pytest.approx(130, abs=1))


@pytest.mark.parametrize("now", [71, 100])
def test_days_before_the_first_chargeback_wait_and_raise_no_alert(tmp_path, now):
    story = Story(tmp_path, World(), 100)
    made, labels = story.tables
    is_a_review = labels["id"].isin(made["id"][made["flag"] == 1])
    story.write("labels", labels[is_a_review | (labels["time"] > when(70))])
    assert "labels due before 2021-03-1" in story.until(now).last_run.stderr
    days = story.show()
    assert waiting_days(days, "recall") == list(range(60))
    assert (waiting_days(days), is_stalled(story)) == ([], False)


def test_days_before_the_first_label_stay_out_of_the_reference(tmp_path):
    world = World(only_positives=True, feed=losing(0, 40), false_alarms=falls_to(0.4, 85))
    [page] = Story(tmp_path, world, 100).until(100).drops()
    assert page["baseline"] == pytest.approx(0.53, abs=0.03)


@pytest.mark.parametrize(
    "world",
    [
        World(only_positives=True, feed=resting, fraud=times(0.4, 50)),
        World(only_positives=True, feed=trickle(0, 40, share=0)),
    ],
    ids=["less fraud, and none loaded at weekends", "the first 40 days loaded at once"],
)
def test_what_is_no_loss_gives_numbers(tmp_path, world):
    story = Story(tmp_path, world, labels={"maturity": "12d"}).until(75)
    assert (waiting_days(story.show()), is_stalled(story)) == ([], False)


@pytest.mark.parametrize("time", ["time", None])
def test_a_gap_in_labels_that_come_at_once(tmp_path, time):
    story = Story(tmp_path, World(only_positives=True), 60, labels={"maturity": "1h", "time": time})
    made, labels = story.tables
    labels = made.loc[made["id"].isin(labels["id"]), ["id", "time"]].assign(label=1)
    labels["time"] += pd.Timedelta(minutes=5)
    story.write("labels", labels[~labels["time"].between(when(50.3), when(50.7))])
    assert waiting_days(story.until(60).show(), until=58) == [50]
    assert (story.drops(), is_stalled(story)) == ([], True)


@pytest.mark.parametrize("runs", [range(3), pytest.param(range(3, 24), marks=pytest.mark.slow)])
def test_no_mixture_of_faults_gives_more_wrong_numbers_than_chance(runs):
    total = mixtures.Tally(*np.sum([mixtures.one_run(run) for run in runs], axis=0))
    assert total.numbers > total.waiting / 2
    assert total.wrong_numbers <= 0.05 * total.numbers
    assert total.wrong_bounds == 0


@pytest.mark.slow
def test_with_no_fault_matured_weeks_give_numbers():
    total = mixtures.Tally(*np.sum([mixtures.one_run(run, False) for run in range(12)], axis=0))
    assert total.waiting <= 0.01 * total.numbers
    assert total.wrong_numbers <= 0.05 * total.numbers
