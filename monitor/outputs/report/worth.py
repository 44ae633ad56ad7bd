"""Does a model beat having none?"""

from collections.abc import Callable
from typing import NamedTuple

from monitor.outputs.records import Record
from monitor.outputs.report.numbers import percent, span_of
from monitor.outputs.report.standing import flags, when
from monitor.outputs.report.week import Week
from monitor.outputs.wording import amount

_FEWEST_MISSES = 10
_NO_LIFT = 1.5


class Worth(NamedTuple):
    verdict: bool | None = None
    """None if the labels cannot tell."""
    answer: str = ""
    grounds: str = ""


def worth(week: Week) -> Worth:
    """On the newest week that is settled enough, or on several if that one is too close to call."""
    if not week.model.binary:
        return _on_enough_weeks(week, week.settled, _beats_the_commonest_class)
    if useless := week.settled and _is_useless(week, week.up_to(week.settled)):
        return useless
    costs = week.model.costs
    if not (costs and costs.false_positive + costs.false_negative):
        return _on_enough_weeks(week, week.settled, _beats_chance)
    assert week.now
    best = week.now["waiting"].get("precision", (0, 1))[1]
    if best < (break_even := _break_even(week)):
        grounds = f"Its flags break even at a precision of {percent(break_even)}."
        return Worth(False, "The model is not worth its review queue.", grounds)
    return _on_enough_weeks(week, week.judged, _pays_its_way)


def _on_enough_weeks(
    week: Week, record: Record | None, judge: Callable[[Week, Record], Worth]
) -> Worth:
    if not record:
        return Worth()
    found = judge(week, record)
    # Better weeks must not speak for one in which precision has fallen.
    if found.verdict is None and not any(moved.side < 0 for moved, _ in week.explanations):
        several = week.up_to(record)
        if (pooled := judge(week, several)).answer:
            found, record = pooled, several
    if record is week.now or not found.answer:
        return found
    return found._replace(
        answer=f"Going by {span_of(record)}, {found.answer[0].lower()}{found.answer[1:]}"
    )


def _is_useless(week: Week, weeks: Record) -> Worth | None:
    """Where misses are dear, even random flags pay, so costs alone would not show this."""
    if not flags(weeks) and weeks["fn"] >= _FEWEST_MISSES:
        missed = f"It flagged nothing{when(week, weeks)}, and missed {weeks['fn']:,} positives."
        return Worth(False, f"Going by {span_of(weeks)}, the model is doing no work.", missed)
    chance, (low, high) = weeks["base_rate"], weeks["intervals"].get("precision", (0, 1))
    if chance and chance < 0.5 and low <= chance and high < _NO_LIFT * chance:
        answer = f"Going by {span_of(weeks)}, the model does no better than chance."
        return Worth(False, answer, _beats_chance(week, weeks).grounds)
    return None


def _break_even(week: Week) -> float:
    costs = week.model.costs
    assert costs
    return costs.false_positive / (costs.false_positive + costs.false_negative)


def _pays_its_way(week: Week, record: Record) -> Worth:
    """Against flagging nothing. That takes the flags' labels only, so it is known early."""
    costs, precision = week.model.costs, record["precision"]
    if precision is None or not costs:
        return Worth()
    false_alarm, miss = costs.false_positive, costs.false_negative
    break_even = _break_even(week)
    net = flags(record) * (precision * miss - (1 - precision) * false_alarm)
    return _against(
        break_even,
        record["intervals"]["precision"],
        ("is worth its review queue", "is not worth its review queue"),
        f"With a miss costing {miss:g} and a false alarm {false_alarm:g}, its flags "
        f"{'saved' if net >= 0 else 'lost'} {amount(abs(net))}{when(week, record)} against "
        f"flagging nothing. They break even at a precision of {percent(break_even)}.",
    )


def _beats_chance(week: Week, record: Record) -> Worth:
    if record["precision"] is None or not record["base_rate"]:
        return Worth()
    return _against(
        record["base_rate"],
        record["intervals"]["precision"],
        ("does better than chance", "does worse than chance"),
        f"A flag was {record['precision'] / record['base_rate']:,.1f} times as likely to be "
        f"positive as a prediction picked at random{when(week, record)}.",
    )


def _beats_the_commonest_class(week: Week, record: Record) -> Worth:
    accuracy, baseline = record["accuracy"], record["baseline_accuracy"]
    if accuracy is None or baseline is None:
        return Worth()
    return _against(
        baseline,
        record["intervals"]["accuracy"],
        ("beats always naming the commonest class", "loses to always naming the commonest class"),
        f"Its accuracy was {percent(accuracy)}{when(week, record)}, against {percent(baseline)} "
        "for the commonest class.",
    )


def _against(bar: float, interval: list[float], claims: tuple[str, str], grounds: str) -> Worth:
    low, high = interval
    if low <= bar <= high:
        return Worth(None, f"It is too close to say whether the model {claims[0]}.", grounds)
    return Worth(low > bar, f"The model {claims[0] if low > bar else claims[1]}.", grounds)
