"""The base class of the detectors, which opens, resolves and accepts alerts by their charts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import ClassVar

from monitor.core.alerts import (
    Acceptance,
    Alert,
    AlertPolicy,
    Evidence,
    State,
    Status,
    Subject,
    in_force,
)
from monitor.core.calendar import DAY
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
from monitor.labels.as_of import CountsAsOf

_HABIT = 2  # with more warnings than this in a year that ended by themselves, they are the normal
_TO_PROVE_OVER = 7 * DAY  # for so long after an acceptance, a recovery takes it back


@dataclass(frozen=True)
class Context:
    """What all of a model's detectors share during one pass."""

    observed: CountsAsOf
    alerting: AlertPolicy
    acceptances: Sequence[Acceptance]
    alerts: dict[Subject, list[Alert]]
    """The alerts of each subject, oldest first. Each detector brings its own up to date."""

    def origin_of(self, subject: Subject) -> float:
        alerts = (
            (alert for own in self.alerts.values() for alert in own) if self.acceptances else ()
        )
        return origin_of(subject, in_force(self.acceptances, alerts), self.observed.now)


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

    @property
    def series(self) -> Series:
        """Gives the daily totals that the reference is fitted on."""
        return Series.of(self.subject.spec.metric, self.observed, self.k)

    @abstractmethod
    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        """Builds the detector's CUSUM charts, by name. Any one of them can open the alert."""

    def recovers(self, alert: Alert) -> float | None:
        """Finds when the labels had shown a recovery. A reference that is gone shows none."""
        chart = self._charts.get(alert.chart)
        return chart.recovers(alert.crossed) if chart else None

    def falls_further(self, alert: Alert) -> float | None:
        """Finds when the rate fell further during an open alert, if it did, to notify again."""
        return None

    def looks_over(self, alert: Alert) -> float | None:
        """Finds when the traffic began to look normal again, which ends a page."""
        return None

    def is_moot(self, alert: Alert) -> float | None:
        """Finds when an alert was overtaken, so that it ends with no evidence of its own.

        A warning that came with a fall in the model's precision is part of that incident. It ends
        with it, or it would notify anew. If its own shift lasts, it opens again.
        """
        if self.subject.spec.outage or self.subject.is_model_precision:
            return None
        pages = (own for subject, own in self.context.alerts.items() if subject.is_model_precision)
        for page in chain.from_iterable(pages):
            is_over = page.mitigated and page.resolved_at and not page.accepted
            if is_over and page.began < alert.crossed and alert.opened_at < (page.resolved_at or 0):
                return max(page.ended or 0, alert.crossed)
        return None

    def explained(self, alert: Alert, scope: Scope) -> Alert:
        return alert

    def why_blind(self) -> str | None:
        return None

    def what_it_misses(self) -> str | None:
        """Says what a detector that is watching would nevertheless not see, if that is much."""
        return None

    def abnormal(self) -> Iterable[Alert]:
        """Gives the alerts whose days stay out of the reference: those for a move either way.

        A rate that keeps leaving its reference and coming back is noisier than the reference says.
        So where there have been several such warnings, their days count as normal.
        """
        subjects = (self.subject._replace(direction=direction) for direction in ("up", "down"))
        alerts = [alert for subject in subjects for alert in self.context.alerts.get(subject, [])]
        a_year_ago = self.observed.now - 365 * DAY
        passed = [a for a in alerts if (a.ended or 0) > a_year_ago and not a.accepted]
        if self.subject.spec.pages or len(passed) <= _HABIT:
            return alerts
        return [alert for alert in alerts if alert.is_open]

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

    @property
    def origin(self) -> float:
        return self.context.origin_of(self.subject)

    def scope(self, origin: float | None = None) -> Scope:
        """Gives what the reference is fitted on. `origin` is for one that has been replaced."""
        observed = self.observed
        first_day = observed.horizon
        # Far enough back to hold all the evidence of the alerts that reach into the horizon.
        for alert in self.alerts:
            if (alert.ended or math.inf) > observed.days[observed.horizon]:
                first_day = min(first_day, observed.day_of(alert.began))
        origin = self.origin if origin is None else origin
        own = [alert for alert in self.abnormal() if alert.origin == origin]
        scope, period = Scope(first_day, origin, None, own), self.context.alerting.reference
        return with_period(observed, self.series, scope, self.needs, period)

    def advance(self) -> None:
        """Opens, escalates and resolves the subject's alerts, until they are up to date.

        An alert changes the reference, so the charts are built again after each step.
        """
        while True:
            scope = self.scope()
            self._baseline = self.baseline(scope)
            self._charts = self.charts(scope, self._baseline)
            if alert := self.open_alert:
                if not (changed := self._followed(alert)):
                    return
                self.alerts[-1] = changed
            elif recovered := self._recovered_though_accepted():
                self.alerts[-1] = recovered
            elif found := self._first_crossing(self._watched_from):
                self.alerts.append(found)
            else:
                return

    def describe(self) -> Status:
        """Gives the detector's status. `advance` must have run first.

        It also refreshes the evidence and explanations of recent alerts, as their labels come in.
        """
        scope, charts, rate = self.scope(), self._charts, float(self._baseline.rate[-1])
        for i, alert in enumerate(self.alerts):
            if alert.began >= self.observed.days[scope.first_day]:
                self.alerts[i] = self._refreshed(alert, scope)
        learning = not self._baseline.ready
        pressure = max((chart.pressure(self._watched_from) for chart in charts.values()), default=0)
        reason = self.why_blind() if charts and not self.open_alert else None
        idle: State = "learning" if not charts else "blind" if reason else "watching"
        return Status(
            self.subject,
            state="firing" if self.open_alert else idle,
            baseline=None if learning else rate,
            pressure=1 if self.open_alert else pressure,
            ready_at=ready_at(self.observed, self.series, scope, self.needs) if learning else None,
            fixed=scope.fixed is not None,
            reason=reason or (self.what_it_misses() if idle == "watching" else None),
        )

    def _refreshed(self, alert: Alert, scope: Scope) -> Alert:
        """Counts an alert's evidence again, on the chart that raised it, if that is still there."""
        charts = self._charts
        if alert.origin != self.origin and not alert.against_target:
            if not alert.accepted:
                return alert
            scope = self.scope(alert.origin)
            charts = self.charts(scope, self.baseline(scope))
        chart = charts.get(alert.chart)
        if not chart or (alert.against_target and chart.baseline[-1] != alert.evidence.baseline):
            return alert
        evidence = _evidence(chart, alert.began, alert.mitigated or alert.ended)
        return self.explained(replace(alert, evidence=evidence), scope) if evidence else alert

    def _may_be_half_loaded(self, instant: float) -> bool:
        """Half a load skews flags against rows, though not right flags against wrong ones."""
        return instant > self.observed.loaded_until

    @property
    def _watched_from(self) -> float:
        ended = self.alerts[-1].ended if self.alerts else None
        return max(ended or 0, self.origin, self.observed.days[self.observed.horizon])

    def _first_crossing(self, after: float) -> Alert | None:
        found = ((chart.fires(after), name) for name, chart in self._charts.items())
        crossings = [(x.crossed, x.began, name) for x, name in found if x]
        crossings = [
            (crossed, began, name)
            for crossed, began, name in crossings
            if not self._may_be_half_loaded(crossed)
            or (self.subject.spec.metric == "precision" and name != "wrong_flags")
        ]
        if not crossings:
            return None
        crossed, began, name = min(crossings)
        evidence = _evidence(self._charts[name], began, None)
        assert evidence is not None
        now, pages = self.observed.now, self.context.alerting.pages(self.subject)
        return Alert(self.subject, name, self.origin, began, crossed, now, evidence, pages)

    def _followed(self, alert: Alert) -> Alert | None:
        """Gives an open alert after the next thing that has happened to it, if anything has."""
        now, chart = self.observed.now, self._charts.get(alert.chart)
        # What is over by the time that it is found is no reason to wake anybody.
        calmed = replace(alert, pages=alert.pages and alert.opened_at < now)
        if alert.origin != self.origin and not alert.against_target:
            ended = max(self.origin, alert.crossed)
            return replace(calmed, ended=ended, resolved_at=now, accepted=True)
        if alert.against_target and (not chart or chart.baseline[-1] != alert.evidence.baseline):
            # The config has changed, so the same evidence is judged again.
            return replace(calmed, ended=alert.began, resolved_at=now)

        events: list[tuple[float, Alert]] = []
        relapse = self._first_crossing(alert.mitigated) if alert.mitigated else None
        for ended in filter(None, (self.recovers(alert), self.is_moot(alert))):
            if self.subject.spec.metric == "precision" or not self._may_be_half_loaded(ended):
                events.append((ended, replace(calmed, ended=ended, resolved_at=now)))
        if relapse:
            events.append((relapse.crossed, replace(alert, ended=relapse.began, resolved_at=now)))
        if chart and not alert.mitigated:
            if (calm := self.looks_over(alert)) and not self._may_be_half_loaded(calm):
                events.append((calm, replace(calmed, mitigated=calm, mitigated_at=now)))
            if crossed := self.falls_further(alert):
                stage = alert.stage + (alert.opened_at < now)  # one pass notifies only once
                events.append((crossed, replace(alert, stage=stage, stage_crossed=crossed)))
        return min(events, key=lambda event: event[0])[1] if events else None

    def _recovered_though_accepted(self) -> Alert | None:
        """Marks an incident that was accepted as over, if it was so then or soon after."""
        alert = self.alerts[-1] if self.alerts else None
        if not alert or not alert.accepted or alert.mitigated:
            return None
        latest = (alert.resolved_at or 0) + _TO_PROVE_OVER
        is_recent = latest > self.observed.days[self.observed.horizon]
        if is_recent and (calm := self.looks_over(alert)) and calm <= latest:
            return replace(alert, mitigated=calm, ended=calm)
        return None


def _evidence(chart: Cusum, began: float, ended: float | None) -> Evidence | None:
    """Counts a chart's whole periods from `began` to `ended`, and at least the first of them."""
    ends = chart.edges[chart.edges > began]
    if not len(ends):
        return None
    until = float(ends[ends <= (ended or math.inf)].max(initial=ends[0]))
    evidence = chart.evidence(began, until)
    return evidence and replace(evidence, until=until)
