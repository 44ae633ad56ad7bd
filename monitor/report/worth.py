"""Does a model beat having none?"""

from typing import NamedTuple

from monitor.records import Record
from monitor.report.numbers import percent
from monitor.report.standing import flags, when
from monitor.report.week import Week
from monitor.wording import amount

_FEWEST_MISSES = 10


class Worth(NamedTuple):
    verdict: bool | None = None
    """None if the labels cannot tell."""
    answer: str = ""
    grounds: str = ""


def worth(week: Week) -> Worth:
    """On the newest week that is settled enough, or on several if that one is too close to call."""
    costs = week.model.costs
    judge, record = _beats_chance, week.settled
    if not week.model.binary:
        judge = _beats_the_commonest_class
    elif costs and costs.false_positive + costs.false_negative:
        judge, record = _pays_its_way, week.judged
    if not record:
        return Worth()
    alone = judge(week, record)
    # Better weeks must not speak for one in which precision has fallen.
    if alone.verdict is not None or any(moved.side < 0 for moved, _ in week.explanations):
        return alone
    several = week.up_to(record)
    if week.model.binary and not flags(several) and several["fn"] >= _FEWEST_MISSES:
        missed = f"It flagged nothing{when(week, several)}, and missed {several['fn']:,} positives."
        return Worth(False, "The model is doing no work.", missed)
    pooled = judge(week, several)
    return pooled if pooled.answer else alone


def _pays_its_way(week: Week, record: Record) -> Worth:
    """Against flagging nothing. That takes the flags' labels only, so it is known early."""
    costs, precision = week.model.costs, record["precision"]
    if precision is None or not costs:
        return Worth()
    false_alarm, miss = costs.false_positive, costs.false_negative
    break_even = false_alarm / (false_alarm + miss)
    net = flags(record) * (precision * miss - (1 - precision) * false_alarm)
    return _against(
        break_even,
        record["intervals"]["precision"],
        ("is worth its review queue", "is not worth its review queue"),
        f"Its flags {'saved' if net >= 0 else 'lost'} {amount(abs(net))}{when(week, record)} "
        f"against flagging nothing, with a miss costing {miss:g} and a false alarm "
        f"{false_alarm:g}. They break even at a precision of {percent(break_even)}.",
    )


def _beats_chance(week: Week, record: Record) -> Worth:
    if record["precision"] is None or not record["base_rate"]:
        return Worth()
    return _against(
        record["base_rate"],
        record["intervals"]["precision"],
        ("does better than chance", "does worse than chance"),
        f"A flag was {amount(record['precision'] / record['base_rate'])} times as likely to be "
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
