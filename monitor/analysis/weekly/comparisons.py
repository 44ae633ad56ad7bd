"""A week's rates against what is normal for each, and the model against a trivial baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from propcache import cached_property

from monitor.analysis.advice import MOST_WITHOUT_AMOUNT, priced_by_amount
from monitor.analysis.drift_input import DriftInput
from monitor.analysis.normal import NormalRange, normal_range
from monitor.analysis.weekly.week import Week
from monitor.analysis.windows import Window
from monitor.core.alerts import Explanation
from monitor.core.arrays import divide
from monitor.drift.detectors import BASELINE_ALERTS
from monitor.drift.explain import explain_days
from monitor.drift.reference import ControlLimits
from monitor.metrics.compute import MetricKey, MetricValue

_FEWEST_ROWS = 10
TrivialModel = Literal["no_flags", "chance", "commonest_class"]
Result = Literal["better", "too_close", "no_better", "worse", "idle"]

_FEWEST_FN = 10
_NO_LIFT = 1.5  # flags that are under so many times as often right as chance are not worth having


@dataclass(frozen=True)
class Comparison:
    """One metric of one class in one week, against the normal days before it."""

    metric: str
    of_class: str
    window: Window
    normal: NormalRange
    explanation: Explanation | None = None
    """Why the metric moved. Only a precision that is unusual is explained."""

    @cached_property
    def usual(self) -> ControlLimits:
        return self.normal.limits(self.window)

    @property
    def could_show_a_failure(self) -> bool:
        """Says whether the week has enough rows for a rate of zero to have been unusual."""
        return self.normal.rows_in(self.window) >= _FEWEST_ROWS and self.usual.side_of(0, 0) < 0

    @property
    def range(self) -> tuple[float, float]:
        """Gives the metric's bounds while it waits, and its value twice once it is settled."""
        value, _, waiting, _ = self.window[self.normal.key]
        return waiting or ((0, 1) if value is None else (value, value))

    @property
    def side(self) -> int:
        """Gives 1 if the metric is unusually high, -1 if it is unusually low, and else 0."""
        return self.usual.side_of(*self.range)


def comparisons(drift_input: DriftInput, week: Week) -> dict[MetricKey, Comparison]:
    """Compares each watched class's rates with what is normal for them.

    Recall and the base rate come late, so they are those of the newest settled week. While
    precision waits, the newest figure that stands in for it is compared too.
    """
    found = {}
    for of_class, name in product(week.model.watched_classes, BASELINE_ALERTS):
        window = week.now if name in ("precision", "flag_rate") else week.settled
        if window and (compared := _compare(drift_input, name, of_class, window)):
            found[MetricKey(name, of_class)] = compared
    if week.now and week.newest_with_precision is not week.now and week.stand_in:
        name, window = week.stand_in
        for of_class in week.model.watched_classes:
            own = found.get(MetricKey("precision", of_class))
            says_nothing = not own or (week.now["precision", of_class].waiting and not own.side)
            if says_nothing and (compared := _compare(drift_input, name, of_class, window)):
                found[MetricKey(name, of_class)] = compared
    return found


def _compare(
    drift_input: DriftInput, name: str, of_class: str, window: Window
) -> Comparison | None:
    observed = drift_input.observed
    model = drift_input.history.model
    if not (normal := normal_range(drift_input, name, of_class, window.start, window.end)):
        return None
    found = Comparison(name, of_class, window, normal)
    if name != "precision" or normal.is_weighted or not found.side:
        return found
    in_window = (window.start <= normal.midnights) & (normal.midnights < window.end)
    during = np.flatnonzero(in_window & (observed.rows > 0))
    before = np.isin(np.arange(len(normal.midnights)), normal.reference.days)
    k = model.classes.index(of_class)
    why = explain_days(observed, k, before, during, found.usual.value, model.alerting)
    return replace(found, explanation=why if found.side < 0 else replace(why, contributors={}))


@dataclass(frozen=True)
class BaselineComparison:
    """A model's precision, or with more classes its accuracy, against what a baseline would get."""

    baseline: TrivialModel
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
    judge = _against_the_commonest_class
    window = week.settled
    if week.model.binary:
        judge = _against_chance
        if window and (useless := _if_useless(pooled(window))):
            return useless
    if costs and (costs.false_positive or costs.false_negative):
        judge = _against_no_flags
        window = week.newest_with_precision
        # Amounts vary too much for the few labels of a week that still waits to price its flags.
        if week.now and (prices := _prices(window or week.now)):
            _, highest = week.now["precision"].waiting or (0, 1)
            if highest < prices.break_even:
                return BaselineComparison("no_flags", "worse", week.now, prices.break_even)
    if not window:
        return None
    found = judge(window)
    # Better weeks must not speak for one in which precision has fallen, or flags have stopped.
    if precision_fell or week.without_a_flag or (found and found.result != "too_close"):
        return found
    return judge(pooled(window)) or found


def _if_useless(weeks: Window) -> BaselineComparison | None:
    """Gives the comparison that shows a model to be idle or no better than chance, if it is.

    Where false negatives are dear, even random flags pay, so costs alone would not show this.
    """
    if not weeks.flagged and weeks.cells["fn"] >= _FEWEST_FN:
        return BaselineComparison("no_flags", "idle", weeks)
    found = _against_chance(weeks)
    low, high = weeks["precision"].interval or (0, 1)
    if found and found.bar < 0.5 and low <= found.bar and high < _NO_LIFT * found.bar:
        return replace(found, result="no_better")
    return None


def _against_no_flags(window: Window) -> BaselineComparison | None:
    """Compares precision with the break-even precision, at which flags cost what they save.

    This takes only the labels of the flags, so it is known early.
    """
    prices = _prices(window)
    precision = window["precision"]
    if not prices or precision.value is None:
        return None
    flags = float(window.table.weighted.decided[window.index, 1])
    spent = (1 - precision.value) * prices.fp
    if prices.review is not None:
        spent = min(spent, prices.review)
    saving = flags * (precision.value * prices.fn - spent)
    found = _against("no_flags", window, precision, prices.break_even)
    return replace(found, saving=saving) if found else None


class _Prices(NamedTuple):
    """The mean cost of a false positive, and of the false negative that a true positive spares."""

    fp: float
    fn: float
    review: float | None = None

    @property
    def break_even(self) -> float:
        """Gives the precision from which it pays to decline the flags, or to review them."""
        declined = self.fp / (self.fp + self.fn)
        if self.review is None or not self.fn:
            return declined
        return min(declined, self.review / self.fn)


def _prices(window: Window) -> _Prices | None:
    """Prices a window's errors by its flags' mean amounts, unless too many are missing."""
    costs = window.table.policy.costs
    matrices = window.table.weighted
    i = window.index
    assert costs is not None
    missing = matrices.by_amount.imputed_share[i, priced_by_amount(costs), 1]
    if ((missing > MOST_WITHOUT_AMOUNT) | matrices.by_amount.is_unbounded[i, 1]).any():
        return None  # or those flags would count as worth nothing
    means = divide(matrices.by_amount.weighted[i, :, 1], matrices.weighted[i, :, 1])
    of_any_flag = np.nan_to_num(divide(matrices.by_amount.decided[i], matrices.decided[i]))[1]
    of_fp, of_tp = np.where(np.isnan(means), of_any_flag, means).tolist()
    prices = _Prices(*costs.each((of_fp, of_tp)), costs.review)
    return prices if prices.fp + prices.fn else None


def _against_chance(window: Window) -> BaselineComparison | None:
    return _against("chance", window, window["precision"], window["base_rate"].value or None)


def _against_the_commonest_class(window: Window) -> BaselineComparison | None:
    bar = window["baseline_accuracy"].value
    return _against("commonest_class", window, window["accuracy"], bar)


def _against(
    baseline: TrivialModel, window: Window, metric: MetricValue, bar: float | None
) -> BaselineComparison | None:
    """Judges a metric by whether its 95% interval is above the bar, below it or across it."""
    if bar is None or metric.interval is None:
        return None
    low, high = metric.interval
    result: Result = "better" if low > bar else "worse" if high < bar else "too_close"
    return BaselineComparison(baseline, result, window, bar, metric.value)
