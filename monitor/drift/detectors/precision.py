"""The hourly PrecisionDrop detector of a whole model. docs/detection.md explains its charts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.core.alerts import Alert
from monitor.core.arrays import Floats, Ints
from monitor.core.calendar import DAY
from monitor.drift import mitigation
from monitor.drift.cusum import (
    DROP_ODDS,
    HOURS_A_YEAR,
    Cusum,
    CusumParameters,
    Trials,
    binomial,
    ignored_shift,
    parameters_for_drop,
    parameters_for_shift,
)
from monitor.drift.detectors.base import Detector
from monitor.drift.explain import days_of, explain
from monitor.drift.judged import Judged
from monitor.drift.reference import Baseline, Needs, Scope, Series, dispersion, fit
from monitor.drift.target import Target
from monitor.labels.as_of import latest
from monitor.labels.flags import Flags

# Each chart's share of the detector's budget for false alerts. The limits err on the safe side,
# so the shares may add up to more than 1. With a target, the first two get half as much.
_SHARES = {"reference": 1, "wrong_flags": 0.15, "target": 0.25, "target_slow": 0.1, "further": 0.25}

_CONFIRMING = 0.2  # of the limit for wrong flags: the evidence of lower precision that it needs too
_FEWEST_WRONG_FLAGS = 20
# A reference may be calm by chance, so a daily noise of 0.1 in the logit is assumed, up to a point.
_LEAST_NOISE, _MOST_ASSUMED = 0.01, 1.5
_ORDINARY_SWING = 1.25  # times the mean number of flags a day

_DAYS_TO_SEE_A_SMALL_SHORTFALL = 45
_TYPICAL_LIMIT = 5  # the log-likelihood ratio at which the slow chart fires, roughly
_LARGEST_SMALL_SHORTFALL = 0.3  # in the logit; larger ones are for the other target chart

_FLAGS_TO_SHOW_A_LEVEL, _TO_LEARN_A_LEVEL = 100, 7 * DAY
_DAYS_TO_JUDGE_VOLUME = 28  # whole weeks, so that every weekday counts alike
_DAILY_LOGIT_VARIANCE = 0.04  # assumed noise of 0.2 in the logit, where no history measures it


@dataclass
class ModelPrecision(Detector):
    false_alerts: float

    @property
    def judged(self) -> Judged:
        """Gives the flags as they are judged, which depends on the days that are normal."""
        abnormal = Scope(0, 0, None, self.alerts).abnormal(self.observed)
        if (key := abnormal.tobytes()) not in self._judged:
            self._judged[key] = Judged(self.observed, self.k, abnormal)
        return self._judged[key]

    @cached_property
    def _judged(self) -> dict[bytes, Judged]:
        return {}

    @property
    def series(self) -> Series:
        return self.judged.precision

    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        target = self.context.alerting.min_precision.get(self.observed.policy.classes[self.k])
        budget, charts = self.false_alerts / (2 if target else 1), {}
        if baseline.ready:
            charts["reference"] = self._of_precision(scope, baseline, budget)
            needs = Needs(hits=_FEWEST_WRONG_FLAGS)
            wrong = fit(self.observed, self.judged.wrong_flags, scope, needs)
            if wrong.ready:
                charts["wrong_flags"] = self._of_wrong_flags(scope, baseline, wrong, budget)
        uses_it = any(alert.chart == "accepted" for alert in scope.alerts)
        if scope.origin and (uses_it or not baseline.ready):
            charts |= self._since_the_acceptance(scope)
        if target:
            charts |= self._against_the_target(scope, target)
        return charts

    def _of_precision(self, scope: Scope, baseline: Baseline, budget: float) -> Cusum:
        hours, trials = self.judged.hours(scope.first_day)
        day, variance = hours.day - scope.first_day, baseline.rate * (1 - baseline.rate)
        least = np.minimum(1 + _LEAST_NOISE * baseline.rows_per_day * variance, _MOST_ASSUMED)
        baseline = baseline._replace(dispersion=np.maximum(baseline.dispersion, least))
        # More good customers, as on a holiday, bring more wrong flags and no more right ones.
        surge = self.judged.surge(scope.first_day)
        odds = self.judged.tilt(hours.day) * np.exp(-baseline.eased[day]) / surge
        test = parameters_for_drop(baseline, budget * _SHARES["reference"], HOURS_A_YEAR).pick(day)
        # A day's noise is common to all its flags, so on a busy day each of them says less.
        noise, flags = (
            baseline.dispersion[day],
            np.convolve(hours.labelled, np.ones(24))[: len(day)],
        )
        busier = np.maximum(flags / baseline.rows_per_day[day] / _ORDINARY_SWING, 1)
        test = test._replace(limit=test.limit * (1 + (noise - 1) * busier) / noise)
        return binomial(hours.edges, trials, baseline.rate[day], test.tilted(odds))

    def _of_wrong_flags(
        self, scope: Scope, precision: Baseline, wrong: Baseline, budget: float
    ) -> Cusum:
        """Builds the chart of confirmed wrong flags per unflagged row.

        Missing labels cannot raise it, and the base rate does not move it. A riskier mix of traffic
        raises right flags too, so the labels that are in must also show a lower precision.
        """
        judged, share = self.judged, _SHARES["wrong_flags"]
        hours, trials = judged.hours(scope.first_day)
        day, nothing = hours.day - scope.first_day, np.zeros(len(hours.day))
        test = parameters_for_shift(wrong, 1 / DROP_ODDS, budget * share, HOURS_A_YEAR).pick(day)
        counts = Trials(hours.wrong, judged.exposure(scope.first_day), trials.may_miss, nothing)
        chart = binomial(hours.edges, counts, precision.rate[day], test)

        plain = precision._replace(wander=0 * precision.wander)
        odds = judged.tilt(hours.day) * judged.odds_so_far(hours)
        lower = parameters_for_drop(plain, budget, HOURS_A_YEAR).pick(day).tilted(odds)
        so_far = Trials(hours.right, hours.wrong, nothing, nothing)
        second = binomial(hours.edges, so_far, chart.baseline, lower._replace(limit=test.limit))
        return replace(chart, trials=trials, confirmation=second.worse / _CONFIRMING)

    def _against_the_target(self, scope: Scope, target: float) -> dict[str, Cusum]:
        hours, trials = self.judged.hours(scope.first_day)
        level, odds = np.full(len(hours.day), target), Target(self.judged, target).odds[hours.day]

        def chart(test: CusumParameters) -> Cusum:
            return binomial(hours.edges, trials, level, test.tilted(odds))

        goal, budget = self._as_baseline(np.array([target]), np.inf), self.false_alerts
        quick = parameters_for_drop(goal, budget * _SHARES["target"], HOURS_A_YEAR)
        # That chart never fires on a small shortfall, however long it lasts. This one is designed
        # for the shift that yields about its limit in time.
        rows = _DAYS_TO_SEE_A_SMALL_SHORTFALL * goal.rows_per_day
        shift = np.sqrt(2 * _TYPICAL_LIMIT * goal.dispersion / (rows * target * (1 - target)))
        odds_ratio = np.exp(-np.minimum(shift, _LARGEST_SMALL_SHORTFALL))
        slow = parameters_for_shift(goal, odds_ratio, budget * _SHARES["target_slow"], HOURS_A_YEAR)
        return {"target": chart(quick), "target_slow": chart(slow)} if len(level) else {}

    def _since_the_acceptance(self, scope: Scope) -> dict[str, Cusum]:
        """Watches for a fall below the accepted level, until there is a new reference."""
        frozen = min((a.began for a in scope.alerts if a.chart == "accepted"), default=np.inf)
        chart = self._against_its_own_level(scope.first_day, scope.origin, frozen)
        return {"accepted": chart} if chart else {}

    def recovers(self, alert: Alert) -> float | None:
        """Finds when the alert's chart had recovered. Fewer wrong flags need precision back too."""
        own = super().recovers(alert)
        if not own or alert.chart != "wrong_flags":
            return own
        precision = self._charts["reference"].recovers(alert.crossed)
        return precision and max(own, precision)

    def falls_further(self, alert: Alert) -> float | None:
        # Falling back after a partial recovery is no news, so the level has a ceiling.
        odds = DROP_ODDS * alert.evidence.baseline / (1 - alert.evidence.baseline)
        first_day, since = self.observed.day_of(alert.began), alert.last_crossed
        further = self._against_its_own_level(first_day, since, ceiling=odds / (1 + odds))
        crossing = further and further.fires(since)
        return crossing.crossed if crossing else None

    def _against_its_own_level(
        self, first_day: int, since: float, until: float = np.inf, ceiling: float = 1
    ) -> Cusum | None:
        """Builds a chart that tests each hour against the precision of those before, from `since`.

        The level is that of the first half of those hours, so that it does not follow a fall. It is
        learnt for a week, or up to `until`. The result is None while there is no level.
        """
        hours, trials = self.judged.hours(first_day)
        starts, judged = hours.edges[:-1], trials.hits + trials.misses + trials.may_miss
        learnt = (starts >= since) & (starts < until)
        learnt &= (starts < since + _TO_LEARN_A_LEVEL) | ((judged * learnt).cumsum() < Needs().rows)
        right, rows = ((n * learnt).cumsum() - n * learnt for n in (trials.hits, judged))
        if not len(rows) or rows[-1] < _FLAGS_TO_SHOW_A_LEVEL:
            return None
        hour, enough = np.arange(len(rows)), rows.searchsorted(_FLAGS_TO_SHOW_A_LEVEL)
        halfway = np.maximum((hour + learnt.argmax()) // 2, enough)
        rate = np.minimum((right[halfway] + 0.5) / (rows[halfway] + 1), ceiling)
        level = self._as_baseline(np.where(hour >= enough, rate, np.nan), rows[halfway])
        if (usual := self._before_any_acceptance).ready:
            noise = np.full(len(rows), max(usual.dispersion[-1], _MOST_ASSUMED))
            level = level._replace(dispersion=noise, wander=level.wander + usual.wander[-1])
        test = parameters_for_drop(level, self.false_alerts * _SHARES["further"], HOURS_A_YEAR)
        tilt = self.judged.tilt(hours.day)
        odds = np.minimum(tilt / np.average(tilt, weights=judged * learnt), 1)
        return binomial(
            hours.edges, trials, level.rate, test.tilted(odds / self.judged.surge(first_day))
        )

    def looks_over(self, alert: Alert) -> float | None:
        observed, judged, alerting = self.observed, self.judged, self.context.alerting
        first_day = observed.day_of(alert.began)
        hours, before = judged.hours(first_day)[0], judged.normal_before(first_day)
        signs = [
            mitigation.by_the_end_of_a_flood(alert, self._floods),
            mitigation.by_rollback(observed, self.k, alert, ~judged.abnormal, alerting),
            mitigation.by_labels(alert, hours.edges, self._rates_that_moved(alert, before)),
        ]
        # The usual number of flags is no cure if the usual precision is under the target.
        level, usual = alert.evidence.baseline, self._before_any_acceptance.rate[-1]
        needed = Target(judged, level).odds[first_day] if alert.against_target else 1
        too_low = not usual * (1 - level) >= needed * level * (1 - usual)
        tally = judged.tally(alert.began, alert.last_crossed)
        if tally and tally.wrong > tally.usual_wrong and not (alert.against_target and too_low):
            signs.append(mitigation.by_flag_count(observed, self.k, alert, before, hours))
        return min(filter(None, signs), default=None)

    def _rates_that_moved(self, alert: Alert, before: Ints) -> list[mitigation.Rate]:
        """Gives the precision, and the wrong flags per row too if the incident raised those.

        A burst of fraud lifts the precision for a while, and repairs nothing.
        """
        judged, first_day = self.judged, self.observed.day_of(alert.began)
        (hours, trials), normal = judged.hours(first_day), alert.evidence.baseline
        tilt = (
            Target(judged, normal).odds[hours.day]
            if alert.against_target
            else judged.tilt(hours.day)
        )
        odds = tilt * normal / (1 - normal)
        noise = float(np.fmax(self._before_any_acceptance.dispersion[-1], 1))
        rates = [mitigation.Rate(trials, odds / (1 + odds), noise)]
        wrong, rows = judged.wrong_flags.hits[before], judged.wrong_flags.rows[before]
        tally = judged.tally(alert.began, alert.last_crossed)
        if wrong.any() and tally and tally.wrong * DROP_ODDS**0.5 > tally.usual_wrong:
            rate = wrong.sum() / rows.sum()
            per_row = trials._replace(hits=judged.exposure(first_day))
            noise = dispersion(wrong, rate * rows + 1e-9)
            rates.append(mitigation.Rate(per_row, np.full(len(odds), 1 - rate * (1 - 1e-9)), noise))
        return rates

    def why_blind(self) -> str | None:
        return self.judged.why_blind()

    def what_it_misses(self) -> str | None:
        rate, ignored = self._baseline.rate[-1], ignored_shift(self._baseline.wander[-1], DROP_ODDS)
        if not ignored > -np.log(DROP_ODDS):
            return None
        floor = 1 / (1 + (1 / rate - 1) * np.exp(ignored))
        rest = "; more wrong flags page as usual" if "wrong_flags" in self._charts else ""
        return (
            "its precision varies so much from week to week that fewer right flags page only "
            f"below about {floor:.2f}{rest}"
        )

    def explained(self, alert: Alert, scope: Scope) -> Alert:
        why = explain(self.judged, alert, scope, self.context.alerting)
        tally = self.judged.tally(alert.began, alert.mitigated or alert.ended or np.inf)
        harm = tally and tally.harm(self.context.alerting.price)
        alert = replace(alert, explanation=why, harm=harm)
        if not alert.against_target:
            return alert
        days = days_of(self.observed, self.k, alert, scope)[1]
        evidence, by = Target(self.judged, alert.evidence.baseline).restated(alert.evidence, days)
        return replace(alert, evidence=evidence, judged_by=by)

    @property
    def _floods(self) -> list[Alert]:
        return self.context.alerts.get(
            self.subject._replace(alert="FlagsFlooding", direction="up"), []
        )

    @property
    def _before_any_acceptance(self) -> Baseline:
        """Gives today's baseline, or while that is being learnt again the one that it replaces."""
        if self._baseline.ready:
            return self._baseline
        scope = Scope(self.observed.today, 0, None, self.alerts)
        settled = self.series.settled & (self.observed.days[1:] <= (self.origin or np.inf))
        return fit(self.observed, self.series._replace(settled=settled), scope, self.needs)

    def _as_baseline(self, rate: Floats, rows: Floats | float) -> Baseline:
        """Makes a baseline from a given rate, with some day-to-day noise assumed."""
        daily: Flags = self.judged.daily
        active = latest(daily.total > 0, _DAYS_TO_JUDGE_VOLUME)
        reviewed = (daily.total - daily.silent)[active]
        per_day = max(1.0, float(np.median(reviewed)) if len(active) else 0)
        noise = 1 + _DAILY_LOGIT_VARIANCE * per_day * rate * (1 - rate)
        return Baseline.given(rate, noise, rows, per_day)
