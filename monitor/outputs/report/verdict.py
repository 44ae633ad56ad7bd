"""The verdict that a report opens with: how a model stands, what changed, and what to do."""

from collections.abc import Iterator
from typing import NamedTuple

from monitor.analysis.weekly.review import Review
from monitor.analysis.weekly.week import Week
from monitor.core.alerts import ALERTS, Explanation
from monitor.core.calendar import WEEK, day_of, local
from monitor.metrics.catalogue import METRICS
from monitor.outputs.html.numbers import level, percent, span, week_span
from monitor.outputs.html.tables import stated
from monitor.outputs.report.summary_text import summary, when
from monitor.outputs.wording.advice import advice_in_words
from monitor.outputs.wording.alerts import (
    alert_title,
    change_in_words,
    first_steps,
    named,
    overlap,
    remedy,
)
from monitor.outputs.wording.labels import FEEDS, feed_in_words
from monitor.store.records import Level, Verdict

LEVELS: dict[Level, str] = {
    "act": "Needs attention",
    "watch": "Worth a look",
    "unknown": "Too early to say",
    "thin": "Too little evidence",
    "steady": "Steady",
}
"""The title of each level of verdict, the most urgent first."""

_OTHERWISE: dict[Level, str] = {
    "act": "Look into the changes above with the model's owner.",
    "watch": "Nothing is urgent. Make sure that the cause of each change above is known.",
    "unknown": "Nothing yet. A later report will have the labels and the history to say more.",
    "thin": "Do not go by this week alone. Judge the model by month, or by its trends.",
    "steady": "Nothing.",
}
"""What to do at each level, if no finding of that level says."""

_MOST_CHANGES, _MOST_FEATURES = 6, 3


class _Point(NamedTuple):
    level: Level
    change: str = ""
    action: str = ""


def rank(level: Level) -> int:
    """Gives the key that sorts levels with the most urgent first."""
    return list(LEVELS).index(level)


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
    points.sort(key=lambda point: rank(point.level))
    changes = list(dict.fromkeys(point.change for point in points if point.change))
    actions = list(dict.fromkeys(point.action for point in points if point.action))
    if len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES - 1 :] = [f"And {len(changes) - _MOST_CHANGES + 1} more."]
    level = points[0].level if points else "steady"
    if not any(point.action for point in points if point.level == level):
        actions.insert(0, _OTHERWISE[level])
    name = review.week.model.name
    return Verdict(name, level, list(summary(review)), changes, actions[:_MOST_CHANGES])


def _of_alerts(review: Review) -> Iterator[_Point]:
    week, subjects = review.week, {alert.subject for alert in review.alerts}
    for alert in review.alerts:
        subject = alert.subject
        if subject.group and subject._replace(group=None) in subjects:
            continue
        day, why = day_of(alert.began, week.model.timezone), alert.explanation or Explanation()
        state = "was accepted as the new normal" if alert.accepted else "is over"
        if alert.is_open:
            state = f"was still open on {local(week.as_of, week.model.timezone)}"
            state += ", only until labels confirm that it is over" * bool(alert.mitigated)
        if review.is_urgent(alert) and not alert.is_open:
            state = f"ended on {local(alert.resolved_at or week.as_of, week.model.timezone)}"
        start = span(day, day) + ", after this week" * (alert.began >= week.end)
        change = f"{alert_title(alert)}, starting on {start}. The alert {state}."
        urgency: Level = "act" if review.is_urgent(alert) else "watch"
        yield _Point(urgency, f"{change} {_cause(why, 'since it began')}".rstrip())
        if alert.is_open:
            yield from (_Point(urgency, action=step) for step in first_steps(alert, week.model))


def _of_the_data(review: Review) -> Iterator[_Point]:
    week, zone, now = review.week, review.week.model.timezone, review.week.now
    if not week.is_whole:
        cut = f"This covers the week only up to the last pass, on {local(week.as_of, zone)}."
        yield _Point("unknown", cut)
    for name, feed in review.stalled_feeds.items():
        if name == "flagged_labels" and now and not now.flagged:
            continue  # there is nothing to label
        action = f"Check the feed of {FEEDS.get(name, name)}."
        yield _Point("watch", feed_in_words(name, feed, week.model), action)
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
        change = "The source has lost rows of this week, so stored counts are used."
        yield _Point("watch", change, "If that loss was not meant, restore the rows.")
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
            f"{level(*moved.range)} against {percent(moved.usual.value)}. "
            + _cause(why, "of the week")
        ).rstrip()
        if moved.side > 0 and moved.metric not in ("base_rate", "flag_rate"):
            yield _Point("steady", change)
        else:
            yield _Point("watch", change, remedy(why, week.model.name))
    for of_class, target in review.under_target_without_an_alert.items():
        change = f"Precision{_of(week, of_class)} is under its target of {target:.0%}."
        yield _Point("act", change, ALERTS["PrecisionDrop"].next_step)


def _of_features(review: Review) -> Iterator[_Point]:
    for change in review.features.unusual_since(review.week.monday - WEEK)[:_MOST_FEATURES]:
        words = f"The feature “{change.feature}” changed: {change_in_words(change)}."
        yield _Point("watch", words, f"Check what feeds “{change.feature}”.")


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
        yield _Point(
            "watch",
            f"The tag {missed}{when(week, week.settled)}.",
            "Find out why the model never gives that tag.",
        )
    if review.baseline and review.baseline.has_failed:
        # Where the rare classes matter most, a good model may be less accurate than the baseline.
        urgency: Level = "act" if week.model.binary else "watch"
        yield _Point(urgency, action="Review whether to keep the model as it is.")
    if silent := week.without_a_flag:
        positives = sum(window.cells["fn"] for window in silent)
        yield _Point(
            "watch",
            f"It has flagged nothing in the {len(silent)} weeks from "
            f"{span(silent[0].first_day, silent[-1].last_day)}. Positives known in that time: "
            f"{positives:,}.",
            ALERTS["FlagsStopped"].next_step,
        )
    if review.is_too_early:
        yield _Point("unknown")
    elif not review.has_evidence:
        yield _Point("thin")


def _of(week: Week, of_class: str) -> str:
    return "" if week.model.binary else f" for “{of_class}”"


def _cause(why: Explanation, when: str) -> str:
    if why.base_rate_only:
        return "The base rate moved; the model did not."
    shares = " and ".join(f"{x:.0%} come from {named(group)}" for group, x in why.carriers.items())
    return shares and " ".join([f"Of the extra false alarms {when}, {shares}.", *overlap(why)])
