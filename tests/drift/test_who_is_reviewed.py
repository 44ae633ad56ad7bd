"""The detectors judge the model, and not the choice of what is reviewed or the mix of traffic."""

import incidents
import numpy as np
import pandas as pd
import pytest
from project import pick
from story import Story, day_of, when
from worlds import Mixture, World, at_random, below, falls_to, instant, times, top

from monitor.drift.detectors import run_detectors


def by_score(high, low):
    """Reviews a share of the flags that score over 0.85, and another of the rest."""
    return lambda flags, rng: rng.random(len(flags)) < np.where(flags["score"] > 0.85, high, low)


@pytest.mark.parametrize(
    ("reviewed", "target", "pages"),
    [
        (by_score(1, 0.1), 0.62, True),
        (by_score(1, 0.1), 0.48, False),
        (by_score(0.1, 1), 0.48, False),
    ],
    ids=["reviews look better", "and it is met", "reviews look worse"],
)
def test_the_target_is_for_the_precision_that_show_gives(tmp_path, reviewed, target, pages):
    story = Story(tmp_path, World(reviewed=reviewed), 90, min_precision=target).until(90)
    shown = story.total("--to", when(40).date())
    assert shown["precision"] == pytest.approx(0.53, abs=0.03)
    assert abs(shown["reviewed_precision"] - 0.53) > 0.08
    assert bool(story.drops()) == bool(story.replayed(90)) == pages
    for page in story.drops():
        assert pick(page, "against", "judged_by") == ("min_precision", "precision")
        assert page["low"] - 0.03 < shown["precision"] < page["high"] + 0.03 < target


@pytest.mark.parametrize(
    ("reviewed", "target", "judged_by"),
    [
        (below(times(0.97, 0)), 0.7, "upper_bound"),
        (below(times(0.85, 0)), 0.55, "reviewed_precision"),
        (below(times(0.85, 0)), 0.35, None),
        (top(times(100, 0)), 0.55, None),
    ],
)
def test_a_precision_that_cannot_be_known_is_judged_by_what_can(
    tmp_path, reviewed, target, judged_by
):
    story = Story(tmp_path, World(reviewed=reviewed), 90, min_precision=target).until(90)
    assert "precision" in story.total("--to", when(40).date())["waiting"]
    assert [page["judged_by"] for page in story.drops()] == [judged_by] * bool(judged_by)
    if judged_by:
        assert judged_by.replace("_", " ") in story.command("alerts").stdout
        assert story.gauges("alert_basis_info") == [1]


@pytest.mark.parametrize("key", ["segments", "strata"])
@pytest.mark.parametrize("before", [0.2, 0])
def test_reviews_that_turn_to_a_weak_part_raise_no_alert(tmp_path, key, before):
    def share(usual, then):
        return at_random(lambda day: np.where(day < 50, usual, then))

    weak = World(flags_a_day=160, fraud=times(0.2, 0), reviewed=share(before, 1))
    world = Mixture(parts=(World(flags_a_day=300, reviewed=share(0.9, 0.3)), weak), key=key)
    story = Story(tmp_path, world, 110, labels={"maturity": "40d"})
    assert story.until(58).listed("alerts") == story.until(110).listed("alerts") == []
    watching = {d["alert"] for d in story.listed("detectors") if d["state"] == "watching"}
    assert {"RecallDrop", "BaseRateDrift"} <= watching


def test_a_drop_still_pages_while_reviews_turn_to_a_weak_segment():
    world = incidents.turning_to_the_weak_part("segments")
    broken = (World(**vars(x) | {"false_alarms": falls_to(0.25, 123)}) for x in world.parts)
    model, past = Mixture(parts=tuple(broken)).past(126, np.random.default_rng(0))
    [page] = (a for a in past.alerts(model.alerting, 30 * 86400) if a.pages)
    assert instant(123) < page.opened_at < instant(124.5)


def test_a_drop_pages_soon_after_reviews_have_become_far_fewer():
    world = World(reviewed=at_random(times(0.3, 90)), false_alarms=falls_to(0.35, 102))
    model, past = world.past(108, np.random.default_rng(0))
    [page] = (a for a in past.alerts(model.alerting, 30 * 86400) if a.pages)
    assert instant(102) < page.opened_at < instant(107)


@pytest.mark.parametrize("recall", [1, 0.6])
def test_audits_that_turn_to_other_scores_leave_recall_as_it_is(tmp_path, recall):
    rng, world = np.random.default_rng(0), World(flags_a_day=300, recall=times(recall, 60))
    story = Story(tmp_path, world, 90, labels={"unlabelled": "sampled", "maturity": "2d"})
    predictions, labels = story.tables
    predictions["label"] = predictions["id"].isin(labels["id"][labels["label"] == 1]) * 1
    # A miss scores lower than other unflagged rows here, so the turn finds far more of them.
    is_favoured = (predictions["score"] > 0.3) == (predictions["time"] > when(60))
    audited = predictions[
        rng.random(len(predictions)) < np.where(is_favoured | predictions["flag"], 0.6, 0.1)
    ]
    story.write("labels", audited.assign(time=audited["time"] + pd.Timedelta(hours=5)))
    expected = {"RecallDrop"} if recall < 1 else set()
    replayed = story.listed("backtest", "m", "--as-of", when(90).isoformat())
    for found in (story.until(90).listed("alerts"), replayed):
        assert {a["alert"] for a in found} & {"RecallDrop", "BaseRateDrift"} == expected


def test_a_drop_in_every_segment_pages_though_their_mix_hides_it(tmp_path):
    story = Story(tmp_path, incidents.hidden_by_the_mix(60), 66).until(66)
    [page] = story.drops()
    assert day_of(page["evidence_from"]) == pytest.approx(60, abs=1)
    assert page["high"] > page["baseline"] - 0.05
    assert page["baseline_for_the_mix"] == pytest.approx(0.5, abs=0.05)
    assert "hides a fall within them" in story.command("alerts").stdout


def test_a_lasting_move_to_a_strong_segment_alone_never_pages():
    parts = (
        World(**vars(x) | {"recall": times(1, 0)}) for x in incidents.hidden_by_the_mix(60).parts
    )
    model, past = Mixture(parts=tuple(parts)).past(220, np.random.default_rng(0))
    alerts = past.alerts(model.alerting, 20 * 86400)
    assert [a for a in alerts if a.subject.alert == "PrecisionDrop"] == []


@pytest.mark.parametrize(("now", "reviews", "state"), [(98.5, 1, "watching"), (112, 0, "blind")])
def test_flags_after_a_lull_are_overdue_only_once_their_labels_are(now, reviews, state):
    lull = times(0, 70, 96)
    world = World(
        flags_a_day=20,
        fraud=lull,
        false_alarms=lull,
        hours_to_clear=60,
        hours_to_confirm=60,
        reviewed=at_random(times(reviews, 96)),
    )
    model, past = world.past(115, np.random.default_rng(0))
    observed = past.timeline.at(instant(now + 3 * (not reviews)))
    [status] = run_detectors(observed, model.alerting, [], [], ["PrecisionDrop"]).describe()
    assert status.state == state
