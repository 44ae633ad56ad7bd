"""Whether one version of a model is better than another."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from monitor.analysis.advice import priced_by_amount
from monitor.analysis.history import History
from monitor.analysis.windows import Scope
from monitor.config import Model
from monitor.core.arrays import average, divide
from monitor.core.calendar import DayRange
from monitor.core.labels import Price
from monitor.metrics import difference
from monitor.metrics.catalogue import METRICS
from monitor.metrics.difference import Contrast, Figure
from monitor.metrics.formulas import BASE_RATE, F1, PRECISION, RECALL, Ratio
from monitor.metrics.matrix import Matrices, Quadrants
from monitor.metrics.stratified import matrices_of

Standing = Literal["better", "worse", "same", "unknown"]
Grounds = Literal["clear", "trade_off", "luck", "too_few_labels", "no_amounts", "open_rows"]

_MOSTLY = 0.5


class Difference(NamedTuple):
    """A figure of version B less that of version A. All three are None where it is undefined."""

    value: float | None = None
    """It is None too while rows with no label could move it by more than the figure's tolerance."""
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class VersionComparison:
    """Version B against version A: on the same ids if `paired`, or else unpaired."""

    model: Model
    a: str
    b: str
    paired: bool
    days: list[date]
    unsettled_days: list[date]
    """The days that are left out, as their labels are still coming."""
    predictions: tuple[int, int]
    differences: dict[str, Difference]
    verdict: Standing
    """How B stands against A."""
    deciding: str
    """The figure that the verdict rests on."""
    grounds: Grounds


class _Part(NamedTuple):
    """A figure is the sum of such parts. Only a cost has two: one for each kind of error."""

    figure: Figure
    by_amount: bool = False

    def of(self, matrices: Matrices) -> Matrices:
        return matrices.by_amount if self.by_amount else matrices


def compare_versions(history: History, a: str, b: str, within: DayRange) -> VersionComparison:
    """Gives the differences in figures between two versions, with 95% intervals, and a verdict."""
    model = history.model
    days, left_out = _days(history, a, b, within)
    own = [
        matrices_of(history.counts(Scope(version=v), days).total(), model.policy_for(v))
        for v in (a, b)
    ]
    sizes = [int(matrices.counts.decided.sum()) for matrices in own]
    # A live version's rows say most directly who got a label.
    is_swapped = a in model.shadows and b not in model.shadows
    both = _on_the_same_rows(history, *((b, a) if is_swapped else (a, b)), days)
    shared = int(both.counts.decided.sum())
    is_paired = shared > _MOSTLY * min(sizes)

    def shift(part: _Part, *, at_one_base_rate: bool) -> Contrast:
        if is_paired:
            sign = -1 if is_swapped else 1
            return difference.paired(lambda m: sign * part.figure(m), part.of(both))
        first, second = map(part.of, own)
        totals = (first.weighted + second.weighted).sum(-1) / 2
        figure = difference.at_shares(part.figure, totals) if at_one_base_rate else part.figure
        return difference.unpaired(figure, first, second)

    figures = dict(_figures(model))
    cost = sum(float(part.figure(part.of(own[0]).weighted)) for part in figures.get("cost", ()))

    def differences(*, at_one_base_rate: bool) -> dict[str, Difference]:
        found = {}
        for name, parts in figures.items():
            shifts = (shift(part, at_one_base_rate=at_one_base_rate) for part in parts)
            found[name] = _settled(name, reduce(Contrast.plus, shifts), cost)
        return found

    # Precision moves with the base rate, so other traffic is judged as if its base rate were alike.
    plain = differences(at_one_base_rate=False)
    verdict = _verdict(model, plain if is_paired else differences(at_one_base_rate=True), cost)
    if not is_paired and not all(m.weighted.sum(-1).all() or not model.binary for m in own):
        verdict = "unknown", verdict[1], "too_few_labels"
    if any(map(_has_no_amounts_to_price, own)):
        verdict = "unknown", "cost", "no_amounts"
        plain["cost"] = Difference()
    # Totals over different rows do not compare, and the same rows have the same base rate.
    plain.pop("base_rate" if is_paired else "cost", None)
    rows = (shared, shared) if is_paired else (sizes[0], sizes[1])
    return VersionComparison(model, a, b, is_paired, days, left_out, rows, plain, *verdict)


def _has_no_amounts_to_price(matrices: Matrices) -> bool:
    """Says whether some kind of error costs its amount, and not one such error has any."""
    priced = priced_by_amount(matrices.policy.costs)
    return any(matrices.by_amount.imputed_share[k, 1 - k] == 1 for k in priced)


def _days(history: History, a: str, b: str, within: DayRange) -> tuple[list[date], list[date]]:
    """Gives the days to compare on, and those that are left out as they are not settled.

    If the versions mostly ran together, only the days on which both ran count.
    """
    sizes = {}
    for version in (a, b):
        counts = history.counts(Scope(version=version), weighted=False)
        sizes[version] = {day: n for day, n in counts.sizes(counts.day).items() if day in within}
    days = {version: set(own) for version, own in sizes.items()}
    common = days[a] & days[b]
    if any(sum(own[day] for day in common) > _MOSTLY * sum(own.values()) for own in sizes.values()):
        days = {a: common, b: common}
    unsettled = set[date]()
    for version, own in days.items():
        unsettled |= own - set(history.settled_days(own, version))
    if not all(own - unsettled for own in days.values()):
        return sorted(days[a] | days[b]), []
    return sorted((days[a] | days[b]) - unsettled), sorted(unsettled)


def _on_the_same_rows(history: History, own: str, other: str, days: list[date]) -> Matrices:
    """Gives a version's matrices of the ids that the other scored too, by the other's class."""
    model = history.model
    (counts, peers) = history.summaries.with_peers(own, days)
    index = {name: k for k, name in enumerate(model.classes)}
    by_text = {text: index.get(json.loads(text).get(other), -1) for text in peers.distinct()}
    theirs = peers.mapped(by_text, -1)
    cells = counts[theirs >= 0].sparse(theirs[theirs >= 0])
    return matrices_of(cells.per_window(len(model.classes)), model.policy_for(own))


def _figures(model: Model) -> Iterator[tuple[str, list[_Part]]]:
    def of_positives(ratio: Ratio) -> Figure:
        return lambda m: ratio.of(Quadrants.of(m))[..., 1]

    def macro(ratio: Ratio) -> Figure:
        return lambda m: average(ratio.of(Quadrants.of(m)))

    def errors(true: int, price: Price) -> _Part:
        each = 1 if price == "amount" else price
        return _Part(lambda m: each * m[..., true, 1 - true], by_amount=price == "amount")

    ratios = {"precision": PRECISION, "recall": RECALL, "f1": F1}
    for name, ratio in ratios.items():
        if model.binary:
            yield name, [_Part(of_positives(ratio))]
        else:
            yield f"macro_{name}", [_Part(macro(ratio))]
    yield "accuracy", [_Part(lambda m: divide(np.trace(m, 0, -2, -1), m.sum((-2, -1))))]
    if not model.binary:
        return
    yield "base_rate", [_Part(of_positives(BASE_RATE))]
    yield "false_positive_rate", [_Part(of_positives(Ratio(("fp",), ("tn",))))]
    for name in ("precision", "recall") if model.predictions.amount else ():
        yield f"{name}_by_amount", [_Part(of_positives(ratios[name]), by_amount=True)]
    if costs := model.label_policy.costs:
        yield "cost", [errors(0, costs.false_positive), errors(1, costs.false_negative)]


def _tolerance(name: str, cost: float) -> float:
    return float(METRICS["cost"].tolerance(cost) if name == "cost" else METRICS["f1"].tolerance())


def _settled(name: str, shift: Contrast, cost: float) -> Difference:
    if not all(map(math.isfinite, shift)):
        return Difference()
    limit = math.inf if name == "cost" else 1.0
    low, high = (round(min(max(x, -limit), limit), 9) + 0 for x in shift.limits)  # never -0.0
    is_settled = max(shift.down, shift.up) <= _tolerance(name, cost) + 1e-9
    return Difference(round(shift.value, 9) + 0 if is_settled else None, low, high)


def _verdict(
    model: Model, found: dict[str, Difference], cost: float
) -> tuple[Standing, str, Grounds]:
    """Goes by the cost if there is one. Otherwise no other figure may clearly say the opposite."""
    if "cost" in found:
        deciding = "cost"
        others = []
    elif model.binary:
        deciding = "f1"
        others = ["precision", "recall"]
    else:
        deciding = "accuracy"
        others = ["macro_f1"]
    value, low, high = found[deciding]
    if low is None or high is None:
        return "unknown", deciding, "too_few_labels"
    if deciding == "cost":
        low, high = -high, -low
    gains = any((found[name].low or 0) > _tolerance(name, cost) for name in others)
    loses = any((found[name].high or 0) < -_tolerance(name, cost) for name in others)
    if low > 0 and not loses:
        return "better", deciding, "clear"
    if high < 0 and not gains:
        return "worse", deciding, "clear"
    if max(-low, high) <= _tolerance(deciding, cost) and not (gains or loses):
        return "same", deciding, "clear"
    if (gains or low > 0) and (loses or high < 0):
        return "unknown", deciding, "trade_off"
    return "unknown", deciding, "open_rows" if value is None else "luck"
