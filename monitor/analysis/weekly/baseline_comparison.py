"""The test of whether a model beats flagging nothing, flagging at random, or one class for all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from monitor.analysis.threshold_tuning import MOST_WITHOUT_AMOUNT, priced_by_amount
from monitor.analysis.weekly.week import Week
from monitor.analysis.windows import Window
from monitor.core.arrays import divide
from monitor.metrics.compute import MetricValue

Baseline = Literal["no_flags", "chance", "commonest_class"]
Result = Literal["better", "too_close", "no_better", "worse", "idle"]

_FEWEST_MISSES = 10
_NO_LIFT = 1.5  # flags that are under so many times as often right as chance are not worth having


@dataclass(frozen=True)
class BaselineComparison:
    """A model's precision, or with more classes its accuracy, against what a baseline would get."""

    baseline: Baseline
    result: Result
    """How the model did. It is "idle" if it flags nothing while positives go by."""
    window: Window
    bar: float = 0
    """The value to beat: the break-even precision, the base rate or the baseline's accuracy."""
    value: float | None = None
    """The model's own value, or None if the metric still waits and its bounds have decided."""
    saving: float = 0
    """What the flags saved, against flagging nothing."""

    @property
    def lift(self) -> float:
        return (self.value or 0) / self.bar

    @property
    def has_failed(self) -> bool:
        return self.result not in ("better", "too_close")


def compare_with_baseline(
    week: Week, pooled: Callable[[Window], Window], *, precision_fell: bool
) -> BaselineComparison | None:
    """Judges the newest week that is settled enough, or gives None if the labels cannot tell.

    `pooled` gives a week together with several before it, for when one is too close to call.
    """
    costs = week.model.label_policy.costs
    judge, window = _against_the_commonest_class, week.settled
    if week.model.binary:
        judge = _against_chance
        if useless := week.settled and _is_useless(pooled(week.settled)):
            return useless
    if costs and (costs.false_positive or costs.false_negative):
        judge, window = _against_no_flags, week.judged
        # Amounts vary too much for the few labels of a week that still waits to price its flags.
        priced = week.now and _prices(window or week.now)
        if week.now and priced and (week.now["precision"].waiting or (0, 1))[1] < priced.break_even:
            return BaselineComparison("no_flags", "worse", week.now, priced.break_even)
    if not window:
        return None
    found = judge(window)
    # Better weeks must not speak for one in which precision has fallen, or flags have stopped.
    if precision_fell or week.without_a_flag or (found and found.result != "too_close"):
        return found
    return judge(pooled(window)) or found


def _is_useless(weeks: Window) -> BaselineComparison | None:
    """Gives the comparison that shows a model to be idle or no better than chance, if it is.

    Where misses are dear, even random flags pay, so costs alone would not show this.
    """
    if not weeks.flagged and weeks.cells["fn"] >= _FEWEST_MISSES:
        return BaselineComparison("no_flags", "idle", weeks)
    found, (low, high) = _against_chance(weeks), weeks["precision"].interval or (0, 1)
    if found and found.bar < 0.5 and low <= found.bar and high < _NO_LIFT * found.bar:
        return replace(found, result="no_better")
    return None


def _against_no_flags(window: Window) -> BaselineComparison | None:
    """Compares precision with the break-even precision, at which flags cost what they save.

    This takes only the labels of the flags, so it is known early.
    """
    prices, precision = _prices(window), window["precision"]
    if not prices or precision.value is None:
        return None
    flags = float(window.table.weighted.decided[window.index, 1])
    saving = flags * (precision.value * prices.miss - (1 - precision.value) * prices.false_alarm)
    found = _against("no_flags", window, precision, prices.break_even)
    return found and replace(found, saving=saving)


class _Prices(NamedTuple):
    """What a wrong flag costs, and what a right one saves, on average."""

    false_alarm: float
    miss: float

    @property
    def break_even(self) -> float:
        return self.false_alarm / (self.false_alarm + self.miss)


def _prices(window: Window) -> _Prices | None:
    costs, matrices, i = window.table.policy.costs, window.table.weighted, window.index
    assert costs is not None
    missing = matrices.by_amount.guessed_share[i, priced_by_amount(costs), 1]
    if ((missing > MOST_WITHOUT_AMOUNT) | matrices.by_amount.is_unbounded[i, 1]).any():
        return None  # or those flags would count as worth nothing
    means = divide(matrices.by_amount.weighted[i, :, 1], matrices.weighted[i, :, 1])
    of_any_flag = np.nan_to_num(divide(matrices.by_amount.decided[i], matrices.decided[i]))[1]
    wrong, right = np.where(np.isnan(means), of_any_flag, means).tolist()
    prices = _Prices(*costs.each((wrong, right)))
    return prices if sum(prices) else None


def _against_chance(window: Window) -> BaselineComparison | None:
    return _against("chance", window, window["precision"], window["base_rate"].value or None)


def _against_the_commonest_class(window: Window) -> BaselineComparison | None:
    bar = window["baseline_accuracy"].value
    return _against("commonest_class", window, window["accuracy"], bar)


def _against(
    baseline: Baseline, window: Window, metric: MetricValue, bar: float | None
) -> BaselineComparison | None:
    """Judges a metric by whether its 95% interval is above the bar, below it or across it."""
    if bar is None or metric.interval is None:
        return None
    low, high = metric.interval
    result: Result = "better" if low > bar else "worse" if high < bar else "too_close"
    return BaselineComparison(baseline, result, window, bar, metric.value)
