"""The verdict that a report opens with: how a model stands, what changed, and what to do."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from monitor.analysis.query import DayRange, WindowQuery
from monitor.core.alerts import VERSION, Alert, Explanation, Group
from monitor.core.calendar import day_of, local
from monitor.outputs.records import records
from monitor.outputs.report.analysis import Analysis
from monitor.outputs.report.numbers import TITLES, level, percent, span, week_span
from monitor.outputs.report.restated import Restatement
from monitor.outputs.report.standing import standing, when
from monitor.outputs.report.week import WEEK, Comparison, Week, first_day
from monitor.outputs.report.worth import worth
from monitor.outputs.wording import MOVED, advice_in_words
from monitor.store.records import Level, Verdict

LEVELS: dict[Level, str] = {
    "act": "Needs attention",
    "watch": "Worth a look",
    "unknown": "Too early to say",
    "steady": "Steady",
}

_MOST_CHANGES = 6
_FEWEST_MISSES = 10
_TOO_MANY_INVALID = 0.05
_WORTHWHILE_SAVING = 0.05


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


def verdict(week: Week, analysis: Analysis, restated: list[Restatement]) -> Verdict:
    name, points = (
        week.model.name,
        [*_of_alerts(week), *_of_the_data(week), *_of_the_past(restated)],
    )
    facts = ["There are no predictions in this week."]
    if week.now:
        is_worth_it, answer, grounds = worth(week)
        points += [*_of_figures(week), *_of_scores(week, analysis), *_of_tags(week)]
        if is_worth_it and (pages := [a for a in week.alerts if _is_urgent(week, a)]):
            answer = f"{alert_title(pages[0])}. " + answer.replace(" is worth", " is still worth")
        facts = [*filter(None, (answer, *standing(week), grounds))]
        if is_worth_it is False:
            # Where the rare classes matter most, a good model may be less accurate than that.
            urgency: Level = "act" if week.model.binary else "watch"
            points.append(_Point(urgency, action="Review whether to keep the model as it is."))
        if not week.comparisons:
            facts.append("There are too few earlier days to say what is usual.")
        if not week.comparisons or week.judged is not week.now:
            points.append(_Point("unknown"))
    else:
        points.append(_Point("watch", action="Check that its predictions are being logged."))

    points.sort(key=lambda point: list(LEVELS).index(point.level))
    changes, actions = (
        list(dict.fromkeys(filter(None, (getattr(point, part) for point in points))))
        for part in ("change", "action")
    )
    if len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES - 1 :] = [f"And {len(changes) - _MOST_CHANGES + 1} more."]
    return Verdict(
        name, points[0].level if points else "steady", facts, changes, actions[:_MOST_CHANGES]
    )


def alert_title(alert: Alert) -> str:
    subject = alert.subject
    title = subject.spec.title.format(moved=MOVED[subject.direction]).capitalize()
    if alert.against_target:
        title = "Precision is under its target"
    where = f" in {_part(subject.group)}" if subject.group else ""
    return title + (f" for “{subject.of_class}”" if subject.of_class else "") + where


def _of_alerts(week: Week) -> Iterator[_Point]:
    zone, name = week.model.timezone, shlex.quote(week.model.name)
    for alert in week.alerts:
        subject = alert.subject
        if subject.group and any(a.subject == subject._replace(group=None) for a in week.alerts):
            continue
        day, why = day_of(alert.began, zone), alert.explanation or Explanation()
        state = "still open" if alert.is_open else "accepted" if alert.accepted else "over"
        change = f"{alert_title(alert)}, starting on {span(day, day)}. The alert is {state}."
        action = ""
        if alert.is_open and week.is_latest:
            action = _remedy(why, name) or subject.spec.next_step.format(model=name)
        urgency: Level = "act" if _is_urgent(week, alert) else "watch"
        yield _Point(urgency, f"{change} {_cause(why)}".rstrip(), action)


def _is_urgent(week: Week, alert: Alert) -> bool:
    return alert.subject.pages and not alert.accepted and (alert.ended or week.end) >= week.end


def _of_the_past(restated: list[Restatement]) -> Iterator[_Point]:
    for row in restated:
        for change in (change for change in row.figures if change.is_large):
            yield _Point(
                "watch",
                f"The {change.title} of {week_span(row.week)} is restated, from {change.was} to "
                f"{change.now}.",
            )


def _of_tags(week: Week) -> Iterator[_Point]:
    if (tag := week.model.predictions.tag) and week.settled:
        start = first_day(week.settled)
        for part in records(
            week.drift_input, WindowQuery("week", DayRange(start, start + WEEK), tag)
        ):
            if part["recall"] == 0 and part["fn"] >= _FEWEST_MISSES:
                missed = f"“{part['segment']}” was missed all {part['fn']:,} times"
                yield _Point("watch", f"The tag {missed}{when(week, week.settled)}.")


def _of_figures(week: Week) -> Iterator[_Point]:
    explained = {moved.of_class: why for moved, why in week.explanations}
    told = {
        (a.subject.spec.metric, a.subject.of_class)
        for a in week.alerts
        if not (a.subject.group or a.subject.spec.outage)
    }
    for (name, of_class), moved in week.comparisons.items():
        alerted = (name, None if week.model.binary else of_class) in told
        if moved.side and not alerted:
            why = explained[of_class] if name == "precision" else Explanation()
            better = moved.side > 0 and name in ("precision", "recall")
            yield _Point(
                "steady" if better else "watch",
                f"{_move(week, moved)} {_cause(why)}".rstrip(),
                "" if better else _remedy(why, shlex.quote(week.model.name)),
            )
    assert week.now
    for of_class, target in week.model.alerting.min_precision.items():
        top = week.now["per_class"][of_class]["intervals"].get("precision", (0, 1))[1]
        if top < target and ("precision", None if week.model.binary else of_class) not in told:
            yield _Point(
                "act", f"Precision{_of(week, of_class)} is under its target of {target:.0%}."
            )


def _of_scores(week: Week, analysis: Analysis) -> Iterator[_Point]:
    for of_class, shift in analysis.shifts.items():
        if shift.is_unusual:
            yield _Point("watch", f"The distribution of scores{_of(week, of_class)} has shifted.")
    advice = analysis.advice
    if advice and advice.saving_is_clear and advice.saving:
        # The days behind the advice are old, and say little of a model that has just changed.
        upset = any(a.subject.pages and a.is_open for a in week.alerts)
        cost = (advice.current or advice.live).cost or 0
        if advice.saving >= _WORTHWHILE_SAVING * cost and not upset:
            yield _Point("steady", action=f"Consider the threshold. {advice_in_words(advice)}")


def _of_the_data(week: Week) -> Iterator[_Point]:
    last_pass, zone, now = week.history.last_pass, week.model.timezone, week.now
    if not week.is_whole:
        cut = f"This covers the week only up to the last pass, on {local(last_pass.as_of, zone)}."
        yield _Point("unknown", cut)
    for name, feed in last_pass.feeds.items() if week.is_latest else ():
        if feed.is_stalled(last_pass.as_of):
            what = f"labels on {name.removesuffix('_labels')} rows" if "_" in name else name
            yield _Point(
                "watch",
                f"No {what} have come since {local(feed.last_seen, zone)}.",
                f"Check the feed of {what}.",
            )
    if now and now["invalid"] > _TOO_MANY_INVALID * now["predictions"]:
        yield _Point(
            "watch",
            f"{now['invalid']:,} predictions are left out, for an unusable decision or label.",
            "Run afterscore check to see what is wrong with them.",
        )
    for found in week.history.contradictions:
        if week.is_latest or (now and found.kind in now["contradictions"]):
            change = f"The data contradicts the config: {found.message}."
            yield _Point(
                "watch", change, "Mend the config. Figures that it would distort are withheld."
            )
    if now and now["held_days"]:
        yield _Point("watch", "The source has lost rows of this week, so stored counts are used.")
    if now and now["days_under_other_settings"]:
        yield _Point("watch", "Some days of this week were counted under settings since changed.")


def _move(week: Week, moved: Comparison) -> str:
    what = TITLES[moved.figure] + _of(week, moved.of_class)
    return (
        f"The {what} was unusually {'high' if moved.side > 0 else 'low'}"
        f"{when(week, moved.record)}: {level(*moved.range)} against {percent(moved.usual.value)}."
    )


def _of(week: Week, of_class: str) -> str:
    return "" if week.model.binary else f" for “{of_class}”"


def _cause(why: Explanation) -> str:
    if why.base_rate_only:
        return "The base rate moved; the model did not."
    return " ".join(
        f"{share:.0%} of the extra false alarms come from {_part(carrier)}."
        for carrier, share in why.carriers.items()
    )


def _part(group: Group) -> str:
    column, value = group
    return f"{'version' if column == VERSION else column} “{value}”"


def _remedy(why: Explanation, model: str) -> str:
    if why.base_rate_only:
        return (
            f"The model needs no repair. If the new base rate stays, run afterscore accept {model}."
        )
    for carrier in why.carriers:
        if carrier.column == VERSION:
            return f"Look into {_part(carrier)}, and consider rolling it back."
    return (
        f"Look at the false alarms in {' and '.join(map(_part, why.carriers))}."
        if why.carriers
        else ""
    )
