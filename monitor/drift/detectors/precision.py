"""The PrecisionDrop detectors: hourly for the whole model, and daily for segments and versions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.core.alerts import VERSION, Alert, Explanation
from monitor.core.calendar import DAY
from monitor.drift import reviews
from monitor.drift.as_of import Flags, latest
from monitor.drift.cusum import (
    DAYS_A_YEAR,
    DROP_ODDS,
    HOURS_A_YEAR,
    Crossing,
    Cusum,
    CusumParameters,
    Trials,
    binomial,
    parameters_for_drop,
    parameters_for_shift,
)
from monitor.drift.detectors.base import Detector
from monitor.drift.explain import explain
from monitor.drift.reference import Baseline, Scope, Series

# With a target, each chart's budget for false alerts is the detector's divided by these. Together
# they stay within it.
_REFERENCE_DIVISOR, _TARGET_DIVISOR, _SLOW_TARGET_DIVISOR = 2, 4, 10
_FURTHER_FALL_DIVISOR = 4  # likewise, for notifying again while an alert is open

_DAYS_TO_SEE_A_SMALL_SHORTFALL = 45
_TYPICAL_LIMIT = 5  # the log-likelihood ratio at which the slow chart fires, roughly
_LARGEST_SMALL_SHORTFALL = 0.3  # in the logit; larger ones are for the other target chart

_DAYS_TO_JUDGE_VOLUME = 28  # whole weeks, so that every weekday counts alike
_DAILY_LOGIT_VARIANCE = 0.04  # assumed noise of 0.2 in the logit, where no history measures it


@dataclass
class _Precision(Detector):
    false_alerts: float

    @cached_property
    def daily(self) -> Flags:
        return self.observed.daily_flags(self.k)

    @cached_property
    def series(self) -> Series:
        return Series.of_precision(self.daily)

    def _trials(self, periods: Flags) -> Trials:
        awaited = reviews.awaited(self.observed, self.k, self.daily, periods)
        return Trials(periods.right, periods.wrong, awaited, awaited)


@dataclass
class ModelPrecision(_Precision):
    """The hourly detector of the whole model's precision, against its reference and its target."""

    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        target = self.context.alerting.min_precision.get(self.observed.policy.classes[self.k])
        if not (baseline.ready or target):
            return {}
        hours = self.observed.hourly_flags(self.k, scope.first_day)
        trials, day = self._trials(hours), hours.day - scope.first_day

        def chart(against: Baseline, test: CusumParameters) -> Cusum:
            return binomial(hours.edges, trials, against.rate[day], test.pick(day))

        charts, budget = {}, self.false_alerts
        if baseline.ready:
            own_budget = budget / _REFERENCE_DIVISOR if target else budget
            test = parameters_for_drop(baseline, own_budget, HOURS_A_YEAR)
            charts["reference"] = chart(baseline, test)
        if target:
            goal = self._as_baseline(target, len(baseline.rate))
            test = parameters_for_drop(goal, budget / _TARGET_DIVISOR, HOURS_A_YEAR)
            charts["target"] = chart(goal, test)
            # That chart never fires on a small shortfall, however long it lasts. This one is
            # designed for the shift that yields about its limit in time.
            rows = _DAYS_TO_SEE_A_SMALL_SHORTFALL * goal.rows_per_day
            shift = np.sqrt(2 * _TYPICAL_LIMIT * goal.dispersion / (rows * target * (1 - target)))
            odds_ratio = np.exp(-np.minimum(shift, _LARGEST_SMALL_SHORTFALL))
            own_budget = budget / _SLOW_TARGET_DIVISOR
            test = parameters_for_shift(goal, odds_ratio, own_budget, HOURS_A_YEAR)
            charts["target_slow"] = chart(goal, test)
        return charts

    def falls_further(self, alert: Alert, chart: Cusum, baseline: Baseline) -> float | None:
        """Finds when precision fell further during an open alert, if it did.

        It is tested against its level just after the last notification: that of a day, and later
        that of a week.
        """
        crossings = (self._falls_below(alert, chart, baseline, days) for days in (1, 7))
        return min((crossing.crossed for crossing in crossings if crossing), default=None)

    def _falls_below(
        self, alert: Alert, chart: Cusum, baseline: Baseline, days: int
    ) -> Crossing | None:
        since = alert.stage_crossed or alert.crossed
        first = int(chart.edges.searchsorted(since))
        right, wrong, awaited, _ = (counts[first:].cumsum() for counts in chart.trials)
        ends = chart.edges[first + 1 :]
        enough = (right + wrong >= self.needs.rows) & (ends >= since + days * DAY)
        if not enough.any():
            return None
        last = int(enough.argmax())
        rows = right[last] + wrong[last] + awaited[last]
        # Falling back after a partial recovery is no news, so the level has a ceiling.
        odds = DROP_ODDS * alert.evidence.baseline / (1 - alert.evidence.baseline)
        level = self._as_baseline(min((right[last] + 0.5) / (rows + 1), odds / (1 + odds)), 1)
        level = level._replace(
            rows=np.array([rows]), dispersion=np.fmax(level.dispersion, baseline.dispersion[-1])
        )
        test = parameters_for_drop(level, self.false_alerts / _FURTHER_FALL_DIVISOR, HOURS_A_YEAR)
        return binomial(chart.edges, chart.trials, chart.baseline, test).fires(ends[last])

    def is_blind(self) -> bool:
        return reviews.overdue(self.observed, self.k, self.daily)

    def explain(self, alert: Alert, scope: Scope) -> Explanation:
        return explain(self.observed, self.k, alert, scope, self.context.alerting)

    def _as_baseline(self, rate: float, days: int) -> Baseline:
        """Makes a baseline of `days` days from a given rate, such as a target.

        With no history to measure its day-to-day noise, it assumes some.
        """
        daily = self.daily
        active = latest(daily.total > 0, _DAYS_TO_JUDGE_VOLUME)
        reviewed = (daily.total - daily.silent)[active]
        per_day = max(1.0, float(np.median(reviewed)) if len(active) else 0)
        dispersion = 1 + _DAILY_LOGIT_VARIANCE * per_day * rate * (1 - rate)
        return Baseline(*(np.full(days, x) for x in (rate, dispersion, np.inf, per_day)))


@dataclass
class GroupPrecision(_Precision):
    """The daily detector of the precision of one segment value or one version."""

    group: int
    whole_model: ModelPrecision

    @cached_property
    def daily(self) -> Flags:
        policy = self.observed.policy
        if self.context.alerting.is_shadow(self.observed.cube.groups[self.group]):
            policy = policy.for_shadow()
        return self.observed.daily_flags(self.k, self.group, policy)

    def baseline(self, scope: Scope) -> Baseline:
        own = super().baseline(scope)
        if self.origin != self.whole_model.origin or not self._is_newcomer():
            return own
        model_scope = replace(self.whole_model.scope(), first_day=scope.first_day)
        return own.otherwise(self.whole_model.baseline(model_scope))

    def _is_newcomer(self) -> bool:
        """Says whether the group is a version, or a segment value that came late.

        Such a group is held to the whole model's reference until it has its own.
        """
        own, models = (
            int((flags.total > 0).argmax()) for flags in (self.daily, self.whole_model.daily)
        )
        is_version = self.observed.cube.groups[self.group].column == VERSION
        return is_version or own - models >= self.needs.days

    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        if not baseline.ready:
            return {}
        days = self.daily.part(scope.first_day, self.observed.today)
        closed = days.day - scope.first_day
        test = parameters_for_drop(baseline, self.false_alerts, DAYS_A_YEAR).pick(closed)
        return {"reference": binomial(days.edges, self._trials(days), baseline.rate[closed], test)}
