"""The daily PrecisionDrop detectors of segment values and versions, which only warn."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.core.alerts import VERSION, Alert, Explanation
from monitor.core.arrays import Floats
from monitor.drift import mitigation
from monitor.drift.carriers import Carriers
from monitor.drift.cusum import DAYS_A_YEAR, Cusum, Trials, binomial, parameters_for_drop
from monitor.drift.detectors.base import Detector
from monitor.drift.detectors.precision import ModelPrecision
from monitor.drift.explain import days_of
from monitor.drift.judged import as_usual
from monitor.drift.reference import Baseline, Scope, Series
from monitor.labels.as_of import latest
from monitor.labels.coverage import Coverage
from monitor.labels.flags import Flags


@dataclass
class WholeModel:
    """What the groups take from the whole model's detector, worked out once for all of them."""

    detector: ModelPrecision

    def baseline(self, first_day: int) -> Baseline:
        return Baseline(*(column[first_day:] for column in self._baseline))

    @cached_property
    def coverage(self) -> Coverage:
        return self.detector.judged.coverage.within_a_group

    @cached_property
    def surge(self) -> Floats:
        """Gives the mean of the hours' surges, for each day."""
        observed, judged = self.detector.observed, self.detector.judged
        first, k = observed.horizon, self.detector.k
        day, rows = judged.hours(first)[0].day, observed.hourly_unflagged(k, first)
        usual = np.bincount(day, rows / judged.surge(first), observed.today + 1)
        return np.asarray((np.bincount(day, rows, observed.today + 1) + 1) / (usual + 1))

    @cached_property
    def _baseline(self) -> Baseline:
        return self.detector.baseline(replace(self.detector.scope(), first_day=0))


@dataclass
class GroupPrecision(Detector):
    """The detector of one segment value or one version.

    Its own counts are too few to show a change in reviews, a holiday or a slow wander, so it allows
    for the whole model's.
    """

    false_alerts: float
    group: int
    whole_model: WholeModel

    @cached_property
    def daily(self) -> Flags:
        policy = self.observed.policy.for_shadow() if self._is_shadow else None
        return self.observed.daily_verdicts(self.k, self.group, policy)

    @cached_property
    def series(self) -> Series:
        if self._is_shadow:
            return Series.of_precision(self.daily)
        return as_usual(self.daily, self.whole_model.coverage.tilt)

    def baseline(self, scope: Scope) -> Baseline:
        own, whole = super().baseline(scope), self.whole_model.baseline(scope.first_day)
        # A newcomer is held to the whole model's reference until it has its own.
        if (
            self._is_version or self._came_late
        ) and self.origin == self.whole_model.detector.origin:
            own = own.otherwise(whole)
        eased = np.fmax(own.eased, whole.eased).clip(min=0)
        return own._replace(wander=np.fmax(own.wander, whole.wander), eased=eased)

    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        if not baseline.ready:
            return {}
        days = self.daily.part(scope.first_day, self.observed.today)
        closed, judged = days.day - scope.first_day, self.whole_model.detector.judged
        odds = np.exp(-baseline.eased[closed])
        if not self._came_late:  # or else the extra traffic may be its own
            odds = odds / self.whole_model.surge[days.day]
        trials = Trials(days.right, days.wrong, days.pending, days.pending)
        if not self._is_shadow:
            trials, odds = (
                judged.trials(days),
                odds * self.whole_model.coverage.lowest_tilt[days.day],
            )
        test = parameters_for_drop(baseline, self.false_alerts, DAYS_A_YEAR).pick(closed)
        return {"reference": binomial(days.edges, trials, baseline.rate[closed], test.tilted(odds))}

    def explained(self, alert: Alert, scope: Scope) -> Alert:
        """Names a crossed value within this one, if that carries the fall."""
        observed, alerting = self.observed, self.context.alerting
        normal, during = days_of(observed, self.k, alert, scope)
        found = Carriers(
            observed, self.k, latest(normal), during, alert.evidence.baseline, alerting
        )
        inner = found.within(observed.cube.groups[self.group])
        return replace(alert, explanation=Explanation(carriers=inner) if inner else None)

    def is_moot(self, alert: Alert) -> float | None:
        retired = self._is_version and mitigation.retired(self.observed, self.group, alert)
        return retired or super().is_moot(alert)

    @property
    def _is_shadow(self) -> bool:
        return self.context.alerting.is_shadow(self.observed.cube.groups[self.group])

    @property
    def _is_version(self) -> bool:
        return self.observed.cube.groups[self.group].column == VERSION

    @cached_property
    def _came_late(self) -> bool:
        """Says whether the group is a segment value that appeared after the first reference."""
        both = (self.daily, self.whole_model.detector.judged.daily)
        own, models = (int((flags.total > 0).argmax()) for flags in both)
        return not self._is_version and own - models >= self.needs.days
