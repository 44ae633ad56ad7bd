"""The daily detectors that only warn: FlagRateDrift, BaseRateDrift and RecallDrop."""

import math
from dataclasses import dataclass, replace

import numpy as np

from monitor.core.arrays import Floats
from monitor.drift.cusum import (
    DAYS_A_YEAR,
    Cusum,
    CusumParameters,
    Trials,
    binomial,
    parameters_for_drop,
    parameters_for_shift,
)
from monitor.drift.detectors.base import Detector
from monitor.drift.reference import Baseline, Scope, Series

_BASE_RATE_ODDS = {"up": 1.5, "down": 1 / 1.5}
# What those shifts do to the flag rate, where half of the flags are right.
_FLAG_RATE_ODDS = {direction: (1 + odds) / 2 for direction, odds in _BASE_RATE_ODDS.items()}


@dataclass
class _Daily(Detector):
    false_alerts: float

    def why_blind(self) -> str | None:
        is_behind = self.subject.spec.needs_labels and self.observed.undelivered[-1]
        return "the label feed is behind" if is_behind else None

    def _chart(
        self,
        scope: Scope,
        baseline: Baseline,
        test: CusumParameters,
        trials: Trials,
        seen: Floats | None = None,
    ) -> Cusum:
        if self.subject.spec.needs_labels:
            noise = self.observed.outcomes(self.k).noise[scope.first_day :]
            test = test._replace(limit=test.limit * np.maximum(noise, 1))
        days = slice(scope.first_day, self.observed.today)
        closed = np.arange(days.stop - days.start)
        return binomial(
            self.observed.days[days.start : days.stop + 1],
            Trials(*(counts[days] for counts in trials)),
            baseline.rate[closed],
            test.pick(closed),
            1 if seen is None else seen[days],
        )


@dataclass
class FlagRate(_Daily):
    @property
    def series(self) -> Series:
        """Gives the daily flags and rows, without the flags that are retries."""
        flags, days = self.observed.daily_verdicts(self.k).total, self.observed.outcomes(self.k)
        return Series(flags, days.rows - days.flagged + flags, np.ones(len(flags), dtype=bool))

    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        if not baseline.ready:
            return {}
        flagged, rows, _ = self.series
        trials = Trials(flagged, rows - flagged, 0 * rows, 0 * rows)
        odds_ratio = _FLAG_RATE_ODDS[self.subject.direction]
        test = parameters_for_shift(baseline, odds_ratio, self.false_alerts, DAYS_A_YEAR)
        return {"reference": self._chart(scope, baseline, test, trials)}


@dataclass
class BaseRate(_Daily):
    flag_rate: FlagRate
    """The label-free detector for the same direction, already advanced."""

    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        if not baseline.ready:
            return {}
        (positives, rows, _), odds_ratio = self.series, _BASE_RATE_ODDS[self.subject.direction]
        test = parameters_for_shift(baseline, odds_ratio, self.false_alerts, DAYS_A_YEAR)
        outcomes = self.observed.outcomes(self.k)
        open_rows = outcomes.open_flagged + outcomes.open_rest
        certain = Trials(positives, rows - positives - open_rows, open_rows, open_rows)
        seen = self.observed.share_seen(self.k, outcomes)
        chart = self._chart(scope, baseline, test, certain)
        chart = replace(chart, exposure=(rows * seen)[scope.first_day : self.observed.today])

        # Young days, against the positives due by now. Alone this would fire whenever labels speed
        # up or slow down, so it needs the flag rate to have moved the same way.
        agreed = np.zeros(len(chart.worse), dtype=bool)
        # Once the labels have refuted it, the same move in the flag rate proves nothing more.
        refuted = [a.crossed for a in self.alerts if a.chart == "early" and not a.is_open]
        for alert in (a for a in self.flag_rate.alerts if a.crossed > max(refuted, default=0)):
            agreed |= (chart.edges[1:] >= alert.crossed) & (
                chart.edges[1:] < (alert.ended or math.inf)
            )
        so_far = Trials(positives * (seen > 0), rows - positives, 0 * rows, 0 * rows)
        early = self._chart(scope, baseline, test, so_far, seen)
        return {
            "reference": chart,
            "early": replace(chart, worse=early.worse, better=early.better, may_fire=agreed),
        }


@dataclass
class Recall(_Daily):
    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        if not baseline.ready:
            return {}
        outcomes = self.observed.outcomes(self.k)
        trials = Trials(outcomes.hits, outcomes.misses, outcomes.open_flagged, outcomes.open_rest)
        test = parameters_for_drop(baseline, self.false_alerts, DAYS_A_YEAR)
        return {"reference": self._chart(scope, baseline, test, trials)}
