"""The life of an incident as on-call sees it: from the page, through a rollback, to its end."""

import numpy as np
import pandas as pd
import pytest
from project import pick
from story import Story, day_of, when
from worlds import World, backlog, falls_to, times, top, trickle

BAD = 60.4  # the day of the bad release
HOUR = 1 / 24


def bad_between(*spans, precision=0.25):
    return lambda day: np.prod([falls_to(precision, *span)(day) for span in spans], axis=0)


def test_a_rollback_ends_the_page_and_a_second_bad_release_pages_again(tmp_path):
    back, again = BAD + 2, BAD + 3
    releases = ((BAD, "v2"), (back, "v1"), (again, "v3"))
    world = World(false_alarms=bad_between((BAD, back), (again,)), releases=releases)
    story = Story(tmp_path, world, costs={"false_positive": 4, "false_negative": 25})

    [page] = story.until(back - HOUR).drops()
    assert pick(page, "pages", "mitigated_at") == (True, None)
    assert day_of(page["evidence_from"]) == pytest.approx(BAD, abs=0.3)
    assert page["carriers"].keys() == {"model_version=v2"}
    assert page["extra_wrong_flags"] == pytest.approx(2 * 0.9 * 70 * 2.38, rel=0.25)
    assert page["cost"] == pytest.approx(4 * page["extra_wrong_flags"])
    assert page["first_step"] == "Look into version “v2”, and consider rolling it back."
    assert story.gauges("alert_mitigated", segment="", alert="PrecisionDrop") == [0]

    [page] = story.until(back + 2 * HOUR).drops()
    assert pick(page, "pages", "resolved_at") == (True, None)
    assert day_of(page["mitigated_at"]) < back + 3 * HOUR
    assert story.gauges("alert_mitigated", segment="", alert="PrecisionDrop") == [1]
    assert "stopped paging" in story.command("alerts").stdout

    first, second = story.until(again + 1).drops()
    assert pick(first, "resolved_at", "mitigated_at") == (second["opened_at"], page["mitigated_at"])
    assert pick(second, "pages", "mitigated_at", "resolved_at") == (True, None, None)
    assert second["carriers"].keys() == {"model_version=v3"}
    assert [bool(warning["resolved_at"]) for warning in story.drops("v2")] == [True]


@pytest.mark.slow
def test_without_versions_the_page_ends_when_the_flags_are_back_to_normal(tmp_path):
    story = Story(tmp_path, World(false_alarms=bad_between((BAD, BAD + 2))))
    page, *warnings = story.listed("backtest", "m", "--as-of", when(75).isoformat())
    assert pick(page, "alert", "pages") == ("PrecisionDrop", True)
    assert max(warning["resolved_at"] for warning in warnings) <= page["resolved_at"]
    assert day_of(page["opened_at"]) < BAD + 0.5
    assert BAD + 2 < day_of(page["mitigated_at"]) < BAD + 2.5 < day_of(page["resolved_at"])

    # Live passes find each step in the very hour in which the backtest does.
    for step in ("opened_at", "mitigated_at", "resolved_at"):
        before = story.until(day_of(page[step]) - HOUR).drops()
        assert not (before and before[0][step])
        assert story.until(day_of(page[step])).drops()[0][step] == page[step]


def test_a_rollback_that_does_not_help_pages_again(tmp_path):
    world = World(false_alarms=falls_to(0.25, BAD), releases=((BAD, "v2"), (BAD + 1, "v1")))
    first, second = Story(tmp_path, world).replayed(BAD + 3)
    assert first["mitigated_at"]
    assert pick(second, "pages", "mitigated_at") == (True, None)


@pytest.mark.slow
@pytest.mark.parametrize("precision", [0.05, 0.005])
def test_a_flood_that_is_over_when_its_labels_come_is_only_a_warning(tmp_path, precision):
    flood = falls_to(precision, BAD, BAD + 3 * HOUR)
    found = Story(tmp_path, World(false_alarms=flood, hours_to_clear=96)).replayed(BAD + 8)
    assert [pick(alert, "pages", "mitigated_at") for alert in found] == [(False, None)]


def test_resolve_ends_the_page_and_keeps_the_reference(tmp_path):
    story = Story(tmp_path, World(false_alarms=bad_between((BAD, BAD + 1), (BAD + 5,))))
    assert "no open alert" in story.until(BAD).command("resolve", "m", exits=2).stderr
    [page] = story.until(BAD + 1).drops()
    for absurd in ("2020-01-01", when(BAD + 8).isoformat()):
        assert "must be after" in story.command("resolve", "m", "--at", absurd, exits=2).stderr
    assert "Resolved: PrecisionDrop" in story.command("resolve", "m", "--note", "refit").stdout
    assert story.gauges("alert_open", alert="PrecisionDrop") == [0]

    [fixed] = story.until(BAD + 5).drops()  # the incident's late labels reopen nothing
    assert pick(fixed, "accepted", "note", "pages") == (False, "refit", True)
    _, second = story.until(BAD + 6).drops()
    assert second["pages"]
    assert second["baseline"] == pytest.approx(page["baseline"], abs=0.01)


def test_resolving_what_is_not_fixed_pages_again(tmp_path):
    story = Story(tmp_path, World(false_alarms=falls_to(0.25, BAD)))
    story.until(BAD + 1).command("resolve", "m")
    assert [alert["resolved_at"] is None for alert in story.until(BAD + 2).drops()] == [False, True]


def test_after_accept_a_further_fall_pages(tmp_path):
    def course(day):
        return falls_to(0.4, BAD, BAD + 6)(day) * falls_to(0.25, BAD + 6)(day)

    story = Story(tmp_path, World(false_alarms=course))
    story.until(BAD + 3).command("accept", "m")
    assert [alert["accepted"] for alert in story.until(BAD + 6).drops()] == [True]
    accepted, further = story.until(BAD + 9).drops()
    assert pick(further, "pages", "resolved_at") == (True, None)
    assert further["high"] < 0.3 < further["baseline"] < accepted["baseline"] - 0.05


@pytest.mark.slow
@pytest.mark.parametrize("hours_after_the_fix", [0, 20])
def test_accepting_what_has_recovered_does_not_make_it_the_normal(tmp_path, hours_after_the_fix):
    story = Story(tmp_path, World(false_alarms=bad_between((BAD, BAD + 2), (BAD + 4,))))
    story.until(BAD + 1).until(BAD + 2 + hours_after_the_fix * HOUR).command("accept", "m")
    story.until(BAD + 4)
    [detector] = (d for d in story.listed("detectors") if d["alert"] == "PrecisionDrop")
    assert pick(detector, "state", "baseline") == ("watching", pytest.approx(0.53, abs=0.03))
    assert story.until(BAD + 5).drops()[-1]["resolved_at"] is None


def test_undo_takes_back_all_of_one_accept(tmp_path):
    story = Story(tmp_path, World(false_alarms=falls_to(0.25, BAD))).until(BAD + 4)
    assert story.command("accept", "m").stdout.count("Accepted") == 2
    undone = story.command("accept", "m", "--undo").stdout
    assert (undone.count("Undone"), "PrecisionDrop is firing" in undone) == (2, True)


def test_an_old_export_says_that_nothing_was_watched(tmp_path):
    story = Story(tmp_path, World(), days=10).until(10)
    assert "no alerts on the predictions from 2021-01-04 to 2021-01-13" in (
        story.command("alerts").stdout
    )
    said = story.until(400).command("alerts").stdout
    assert "nothing was watched" in said
    assert "afterscore backtest m" in said


def test_a_model_can_set_an_alerts_severity(tmp_path):
    severities = {"PrecisionDrop": "warning", "FlagRateDrift": "critical"}
    story = Story(tmp_path, World(false_alarms=falls_to(0.25, BAD)), alert_severity=severities)
    pages = {alert["alert"]: alert["pages"] for alert in story.until(BAD + 3).listed("alerts")}
    assert pages == {"PrecisionDrop": False, "FlagRateDrift": True}
    story.configure(alert_severity={"PrecisionDrp": "off"})
    assert "did you mean 'PrecisionDrop'?" in story.command("alerts", exits=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("feed", "now", "time"),
    [
        (trickle(70, 91), 90, "time"),
        (trickle(70, 91, share=0.4), 90, "time"),
        (backlog(70, 91, 94), 91.5, "time"),
        (backlog(70, 91, 94), 93, "time"),
        (trickle(76, 91, share=0), 90, None),
    ],
    ids=["trickle", "slow", "backlog", "end of a backlog", "stall with no time"],
)
def test_days_wait_for_a_feed_that_is_behind(tmp_path, feed, now, time):
    story = Story(tmp_path, World(only_positives=True, feed=feed), 100, labels={"time": time})
    labels = story.tables[1]
    story.write("labels", labels[labels["time"] <= when(now)])
    assert "the label feed is behind" in story.until(now).last_run.stderr
    final = [day["precision"] for day in story.show() if day["state"] == "final"]
    assert len(final) > 50
    assert np.mean(final[-3:]) == pytest.approx(0.53, abs=0.06)
    assert story.listed("alerts") == []
    assert not any(day["precision_estimate"] for day in story.show())
    assert 0 in story.gauges("feed_patience_seconds")
    [detector] = (d for d in story.listed("detectors") if d["alert"] == "PrecisionDrop")
    assert (detector["state"], "feed is behind" in detector["reason"]) == ("blind", True)

    story.write("labels", labels[labels["time"] <= when(100)])
    assert "behind" not in story.until(100).last_run.stderr
    assert sum(day["state"] == "final" for day in story.show()) >= 89
    assert story.drops() == []
    assert not time or story.replayed(100) == []


def test_labels_with_no_time_are_missed_once_their_number_stops_growing(tmp_path):
    story = Story(tmp_path, World(only_positives=True), 80, labels={"time": None})
    labels = story.tables[1]
    story.write("labels", labels[labels["time"] <= when(70)])
    story.until(70).until(76)
    assert story.gauges("label_clock_timestamp_seconds") == [when(70).timestamp()]


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.5, 0.1])
def test_fewer_positives_are_not_taken_for_a_slow_feed(tmp_path, share):
    story = Story(tmp_path, World(only_positives=True, fraud=times(share, 70)), 90)
    assert "behind" not in story.until(88).last_run.stderr
    assert [alert["pages"] for alert in story.drops()] == [True]


def test_a_backtest_doubts_the_rows_that_a_pass_doubts(tmp_path):
    story = Story(tmp_path, World(only_positives=True), min_precision=0.4)
    predictions, labels = story.tables
    story.write("labels", labels[labels["id"].isin(predictions["id"][predictions["flag"] == 0])])
    assert "none of" in story.until(75).last_run.stderr
    assert story.drops() == story.replayed(75) == []


@pytest.mark.slow
def test_a_backtest_allows_for_labels_that_come_after_the_maturity(tmp_path):
    story = Story(tmp_path, World(only_positives=True), labels={"maturity": "2d"})
    assert "Raise it to" in story.until(75).last_run.stderr
    assert story.drops() == story.replayed(75) == []


@pytest.mark.slow
def test_the_cause_is_not_read_from_the_top_scores_alone(tmp_path):
    world = World(false_alarms=falls_to(0.25, 100), reviewed=top(times(100, 0)))
    [page] = Story(tmp_path, world, 150).until(150).drops()
    causes = page["causes"]
    assert causes["false_positives"] < -0.1
    assert causes["true_positives"] == pytest.approx(0, abs=0.03)


def assert_counts_are_of_their_time(story, alert):
    """The JSON, the terminal and the report give one time, and the flags that were made in it."""
    predictions, labels = story.tables
    start, end = (pd.Timestamp(alert[f"evidence_{x}"]).tz_localize(None) for x in ("from", "until"))
    flags = predictions[
        predictions["flag"] & (predictions["time"] >= start) & (predictions["time"] < end)
    ]
    known = labels[labels["id"].isin(flags["id"]) & (labels["time"] <= story.now)]
    assert pick(alert, "hits", "misses") == tuple((known["label"] == x).sum() for x in (1, 0))
    said = f"From {start:%F %R} to {end:%F %R}: {alert['hits']:,.0f} true positives"
    assert said in story.command("alerts").stdout
    return said


@pytest.mark.parametrize("ending", ["rollback", "resolve", "resolve --at", "accept", "target"])
def test_an_alert_that_has_ended_counts_the_time_that_it_names(tmp_path, ending):
    end = BAD + 2 if ending == "rollback" else np.inf
    target = {"min_precision": 0.45} if ending == "target" else {}
    bad = BAD - 45 if target else BAD
    story = Story(tmp_path, World(false_alarms=bad_between((bad, end))), **target)
    story.until(bad + 1.9).until(bad + 3.5)
    if ending == "accept":
        story.command("accept", "m")
    elif ending != "rollback":
        at = when(bad + 3) + pd.Timedelta(minutes=40)
        story.command("resolve", "m", *(["--at", at.isoformat()] if ending != "resolve" else []))
    for day in (bad + 3.5, bad + 9):
        said = assert_counts_are_of_their_time(story, story.until(day).drops()[0])
    monday = when(bad // 7 * 7).date().isoformat()
    story.command("report", "--week", monday, "--out", tmp_path / "report.html")
    assert said in (tmp_path / "report.html").read_text()
