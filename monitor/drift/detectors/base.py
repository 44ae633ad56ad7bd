"""The base class of the detectors, which opens, resolves and accepts alerts by their charts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from monitor.core.alerts import Acceptance, Alert, AlertPolicy, Explanation, State, Status, Subject
from monitor.drift.as_of import CountsAsOf
from monitor.drift.cusum import Cusum
from monitor.drift.reference import (
    Baseline,
    Needs,
    Scope,
    Series,
    fit,
    origin_of,
    ready_at,
    with_period,
)


@dataclass(frozen=True)
class Context:
    """What all of a model's detectors share during one pass."""

    observed: CountsAsOf
    alerting: AlertPolicy
    acceptances: Sequence[Acceptance]
    alerts: dict[Subject, list[Alert]]
    """The alerts of each subject, oldest first. Each detector brings its own up to date."""


@dataclass
class Detector(ABC):
    """A watch on one subject, which opens and resolves that subject's alerts.

    It lives for one pass. Each pass replays recent history, so late labels are no special case.
    """

    needs: ClassVar[Needs] = Needs()

    context: Context
    subject: Subject
    k: int
    """The index of the class that is watched."""

    @cached_property
    def series(self) -> Series:
        """Gives the daily totals that the reference is fitted on."""
        return Series.of(self.subject.spec.metric, self.observed, self.k)

    @abstractmethod
    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        """Builds the detector's CUSUM charts, by name. Any one of them can open the alert."""

    def falls_further(self, alert: Alert, chart: Cusum, baseline: Baseline) -> float | None:
        """Finds when the rate fell further during an open alert, if it did, to notify again."""
        return None

    def explain(self, alert: Alert, scope: Scope) -> Explanation | None:
        return None

    def is_blind(self) -> bool:
        return False

    def abnormal(self) -> Iterable[Alert]:
        """Gives the alerts whose days stay out of the reference: those for a move either way."""
        for direction in ("up", "down"):
            yield from self.context.alerts.get(self.subject._replace(direction=direction), [])

    def baseline(self, scope: Scope) -> Baseline:
        return fit(self.observed, self.series, scope, self.needs)

    @property
    def observed(self) -> CountsAsOf:
        return self.context.observed

    @property
    def alerts(self) -> list[Alert]:
        return self.context.alerts.setdefault(self.subject, [])

    @property
    def open_alert(self) -> Alert | None:
        return self.alerts[-1] if self.alerts and self.alerts[-1].is_open else None

    @cached_property
    def origin(self) -> float:
        return origin_of(self.subject, self.context.acceptances, self.observed.now)

    def scope(self) -> Scope:
        observed = self.observed
        first_day = observed.horizon
        # Far enough back to hold all the evidence of the alerts that reach into the horizon.
        for alert in self.alerts:
            if (alert.ended or math.inf) > observed.days[observed.horizon]:
                first_day = min(first_day, observed.day_of(alert.began))
        own = [alert for alert in self.abnormal() if alert.origin == self.origin]
        scope, period = Scope(first_day, self.origin, None, own), self.context.alerting.reference
        return with_period(observed, self.series, scope, self.needs, period)

    def advance(self) -> None:
        """Opens, escalates and resolves the subject's alerts, until they are up to date.

        An alert changes the reference, so the charts are built again after each step.
        """
        while True:
            scope = self.scope()
            self._baseline = self.baseline(scope)
            self._charts = self.charts(scope, self._baseline)
            if not (self._follow(alert) if (alert := self.open_alert) else self._open()):
                return

    def describe(self) -> Status:
        """Gives the detector's status. `advance` must have run first.

        It also refreshes the evidence and explanations of recent alerts, as their labels come in.
        """
        scope, charts, rate = self.scope(), self._charts, float(self._baseline.rate[-1])
        for i, alert in enumerate(self.alerts):
            recent = alert.began >= self.observed.days[scope.first_day] and not alert.accepted
            current = alert.is_open if alert.against_target else alert.origin == self.origin
            chart = charts.get(alert.chart) if recent and current else None
            if chart and (evidence := chart.evidence(alert.began, alert.ended)):
                why = self.explain(alert, scope)
                self.alerts[i] = replace(alert, evidence=evidence, explanation=why)
        learning = not self._baseline.ready
        pressure = max((chart.pressure(self._watched_from) for chart in charts.values()), default=0)
        idle: State = "learning" if not charts else "blind" if self.is_blind() else "watching"
        return Status(
            self.subject,
            state="firing" if self.open_alert else idle,
            baseline=None if learning else rate,
            pressure=1 if self.open_alert else pressure,
            ready_at=ready_at(self.observed, self.series, scope, self.needs) if learning else None,
            fixed=scope.fixed is not None,
        )

    @property
    def _watched_from(self) -> float:
        ended = self.alerts[-1].ended if self.alerts else None
        return max(ended or 0, self.origin, self.observed.days[self.observed.horizon])

    def _open(self) -> bool:
        found = ((chart.fires(self._watched_from), name) for name, chart in self._charts.items())
        crossings = [
            (crossing.crossed, crossing.began, name) for crossing, name in found if crossing
        ]
        if not crossings:
            return False
        crossed, began, name = min(crossings)
        evidence = self._charts[name].evidence(began, None)
        assert evidence is not None
        now = self.observed.now
        self.alerts.append(Alert(self.subject, name, self.origin, began, crossed, now, evidence))
        return True

    def _follow(self, alert: Alert) -> bool:
        now, chart = self.observed.now, self._charts.get(alert.chart)
        if alert.origin != self.origin and not alert.against_target:
            changed = replace(
                alert, ended=max(self.origin, alert.crossed), resolved_at=now, accepted=True
            )
        elif alert.against_target and (not chart or chart.baseline[-1] != alert.evidence.baseline):
            # The config has changed, so the same evidence is judged again.
            changed = replace(alert, ended=alert.began, resolved_at=now)
        elif chart is None:
            return False  # the reference is gone, which is no sign of recovery
        elif ended := chart.recovers(alert.crossed):
            changed = replace(alert, ended=ended, resolved_at=now)
        elif crossed := self.falls_further(alert, chart, self._baseline):
            notified = alert.opened_at < now  # an alert that opens in this pass notifies once
            changed = replace(alert, stage=alert.stage + notified, stage_crossed=crossed)
        else:
            return False
        self.alerts[-1] = changed
        return True
