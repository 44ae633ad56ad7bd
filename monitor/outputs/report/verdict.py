"""The verdict that a report opens with: how a model stands, what changed, and what to do."""

from collections.abc import Iterator
from typing import NamedTuple

from monitor.analysis.weekly.review import Review
from monitor.analysis.weekly.week import Week
from monitor.core.alerts import Explanation
from monitor.core.calendar import WEEK, day_of, local
from monitor.metrics.catalogue import METRICS
from monitor.outputs.report.numbers import level, percent, span, week_span
from monitor.outputs.report.summary_text import summary, when
from monitor.outputs.report.tables import stated
from monitor.outputs.wording import (
    advice_in_words,
    alert_title,
    change_in_words,
    first_step,
    named,
    remedy,
)
from monitor.store.records import Level, Verdict

LEVELS: dict[Level, str] = {
    "act": "Needs attention",
    "watch": "Worth a look",
    "unknown": "Too early to say",
    "steady": "Steady",
}
"""The title of each level of verdict, the most urgent first."""

_MOST_CHANGES, _MOST_FEATURES = 6, 3
_FEEDS = {
    "flagged_labels": "labels on flagged rows",
    "unflagged_labels": "labels on unflagged rows",
}


class _Point(NamedTuple):
    level: Level
    change: str = ""
    action: str = ""


def without_a_pass(model: str) -> Verdict:
    action = "Run afterscore run, or read the log of afterscore serve."
    return Verdict(model, "act", ["No pass over this model has finished."], [], [action])


def without_an_analysis(model: str) -> Verdict:
    action = "Read Afterscore's log for the error, and report it."
    return Verdict(model, "act", ["Afterscore failed to report on this model."], [], [action])


def verdict(review: Review) -> Verdict:
    """Words a review as a verdict, whose level is that of its most urgent point."""
    points = [*_of_alerts(review), *_of_the_data(review), *_of_the_past(review)]
    if review.week.now:
        points += [
            *_of_metrics(review),
            *_of_features(review),
            *_of_scores(review),
            *_of_the_whole(review),
        ]
    else:
        points.append(_Point("watch", action="Check that its predictions are being logged."))
    points.sort(key=lambda point: list(LEVELS).index(point.level))
    changes = list(dict.fromkeys(point.change for point in points if point.change))
    actions = list(dict.fromkeys(point.action for point in points if point.action))
    if len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES - 1 :] = [f"And {len(changes) - _MOST_CHANGES + 1} more."]
    level = points[0].level if points else "steady"
    name = review.week.model.name
    return Verdict(name, level, list(summary(review)), changes, actions[:_MOST_CHANGES])


def _of_alerts(review: Review) -> Iterator[_Point]:
    week, subjects = review.week, {alert.subject for alert in review.alerts}
    for alert in review.alerts:
        subject = alert.subject
        if subject.group and subject._replace(group=None) in subjects:
            continue
        day, why = day_of(alert.began, week.model.timezone), alert.explanation or Explanation()
        state = "still open" if alert.is_open else "accepted" if alert.accepted else "over"
        if alert.is_open and alert.mitigated:
            state = "open only until labels confirm that it is over"
        change = f"{alert_title(alert)}, starting on {span(day, day)}. The alert is {state}."
        action = ""
        if alert.is_open and week.is_latest and not alert.mitigated:
            action = first_step(alert, week.model.name)
        urgency: Level = "act" if review.is_urgent(alert) else "watch"
        yield _Point(urgency, f"{change} {_cause(why)}".rstrip(), action)


def _of_the_data(review: Review) -> Iterator[_Point]:
    week, zone, now = review.week, review.week.model.timezone, review.week.now
    if not week.is_whole:
        cut = f"This covers the week only up to the last pass, on {local(week.as_of, zone)}."
        yield _Point("unknown", cut)
    for name, feed in review.stalled_feeds.items():
        what = _FEEDS.get(name, name)
        change = f"No {what} have come since {local(feed.last_seen, zone)}."
        if feed.is_behind:
            change = (
                f"Far too few labels have come for predictions since {local(feed.last_seen, zone)}."
            )
        yield _Point("watch", change, f"Check the feed of {what}.")
    if now and review.has_too_many_invalid_rows:
        yield _Point(
            "watch",
            f"{now.rows('invalid'):,} predictions are left out, for an unusable decision or label.",
            "Run afterscore check to see what is wrong with them.",
        )
    for name, rows in review.unusable_sizes.items():
        if rows:
            change = f"{rows:,} predictions have a missing, negative or non-numeric {name}."
            yield _Point("watch", change, "Run afterscore check to see what is wrong with them.")
    for found in review.contradictions:
        yield _Point(
            "watch",
            f"The data contradicts the config: {found.message}.",
            "Mend the config. Figures that it would distort are withheld.",
        )
    if now and now.held_days:
        yield _Point("watch", "The source has lost rows of this week, so stored counts are used.")
    if now and now.days_uncorrected:
        yield _Point("watch", "An older release counted some days, as if labelling were even.")
    if now and now.days_under_other_settings:
        yield _Point("watch", "Some days of this week were counted under settings since changed.")


def _of_the_past(review: Review) -> Iterator[_Point]:
    for change in review.restatements:
        if change.is_large:
            what = f"The {METRICS[change.name].title} of {week_span(change.week)}"
            was, now = (stated(change.name, value) for value in (change.was, change.now))
            yield _Point("watch", f"{what} is restated, from {was} to {now}.")


def _of_metrics(review: Review) -> Iterator[_Point]:
    week = review.week
    for moved in review.unusual_without_an_alert:
        why = moved.explanation or Explanation()
        change = (
            f"The {METRICS[moved.metric].title}{_of(week, moved.of_class)} was unusually "
            f"{'high' if moved.side > 0 else 'low'}{when(week, moved.window)}: "
            f"{level(*moved.range)} against {percent(moved.usual.value)}. {_cause(why)}"
        ).rstrip()
        if moved.side > 0 and moved.metric not in ("base_rate", "flag_rate"):
            yield _Point("steady", change)
        else:
            yield _Point("watch", change, remedy(why, week.model.name))
    for of_class, target in review.under_target_without_an_alert.items():
        yield _Point("act", f"Precision{_of(week, of_class)} is under its target of {target:.0%}.")


def _of_features(review: Review) -> Iterator[_Point]:
    for change in review.features.unusual_since(review.week.monday - WEEK)[:_MOST_FEATURES]:
        yield _Point("watch", f"The feature “{change.feature}” changed: {change_in_words(change)}.")


def _of_scores(review: Review) -> Iterator[_Point]:
    for of_class, shift in review.scores.shifts.items():
        if shift.is_unusual:
            of = _of(review.week, of_class)
            yield _Point("watch", f"The distribution of scores{of} has shifted.")
    if review.scores.advice and review.should_change_the_threshold:
        advice = advice_in_words(review.scores.advice)
        yield _Point("steady", action=f"Consider the threshold. {advice}")


def _of_the_whole(review: Review) -> Iterator[_Point]:
    week = review.week
    for tag in review.missed_tags:
        assert week.settled
        missed = f"“{tag.value}” was missed all {tag.cells['fn']:,} times"
        yield _Point("watch", f"The tag {missed}{when(week, week.settled)}.")
    if review.baseline and review.baseline.has_failed:
        # Where the rare classes matter most, a good model may be less accurate than the baseline.
        urgency: Level = "act" if week.model.binary else "watch"
        yield _Point(urgency, action="Review whether to keep the model as it is.")
    if review.is_too_early:
        yield _Point("unknown")


def _of(week: Week, of_class: str) -> str:
    return "" if week.model.binary else f" for “{of_class}”"


def _cause(why: Explanation) -> str:
    if why.base_rate_only:
        return "The base rate moved; the model did not."
    return " ".join(
        f"{share:.0%} of the extra false alarms come from {named(carrier)}."
        for carrier, share in why.carriers.items()
    )
