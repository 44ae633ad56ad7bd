"""One model's week: its figures, those of the weeks before, and what was usual."""

import math
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np

from monitor.analysis.drift_input import DriftInput, groups_during
from monitor.analysis.history import History
from monitor.analysis.query import DayRange, WindowQuery
from monitor.analysis.reference_days import normal_for
from monitor.analysis.scores import Scores
from monitor.config import Model
from monitor.core.alerts import SHIFT_ALERTS, Alert, Explanation
from monitor.core.arrays import Ints
from monitor.core.calendar import day_start
from monitor.drift.control_limits import ControlLimits, control_limits
from monitor.drift.explain import explain_days
from monitor.drift.reference import Series
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricKey
from monitor.outputs.records import Record, records

WEEK = timedelta(weeks=1)
_WEEKS_OF_TREND = 26
_FEWEST_WEEKS_OF_TREND = 4
_WEEKS_POOLED = 8
_WEEKS_LOOKED_AT = 260


@dataclass(frozen=True)
class Comparison:
    """A figure of one class in one week, against normal days before it."""

    figure: str
    of_class: str
    record: Record
    usual: ControlLimits
    normal: list[date]

    @property
    def figures(self) -> Record:
        figures: Record = self.record["per_class"][self.of_class]
        return figures

    @property
    def range(self) -> tuple[float, float]:
        value = self.figures[self.figure]
        low, high = self.figures["waiting"].get(
            self.figure, (0, 1) if value is None else [value] * 2
        )
        return low, high

    @property
    def side(self) -> int:
        return self.usual.side_of(*self.range)


@dataclass(frozen=True)
class Week:
    history: History
    monday: date

    @property
    def model(self) -> Model:
        return self.history.model

    @property
    def start(self) -> int:
        return day_start(self.monday, self.model.timezone)

    @property
    def end(self) -> int:
        return day_start(self.monday + WEEK, self.model.timezone)

    @property
    def is_whole(self) -> bool:
        """The last pass came after the week's end."""
        return self.history.last_pass.as_of >= self.end or self.model.labels.complete

    @property
    def is_latest(self) -> bool:
        """What is open or stalled now belongs in the latest report, and in no earlier one."""
        return self.history.last_pass.as_of < day_start(self.monday + 2 * WEEK, self.model.timezone)

    @cached_property
    def drift_input(self) -> DriftInput:
        return DriftInput(self.history, groups_during(self.history, self.start, self.end))

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.history, end=self.monday + WEEK)

    @cached_property
    def weeks(self) -> list[Record]:
        """Up to this one."""
        first = self.monday - _WEEKS_LOOKED_AT * WEEK
        return records(self.drift_input, WindowQuery("week", DayRange(first, self.monday + WEEK)))

    @cached_property
    def trend(self) -> list[Record]:
        if len(self.weeks) < _FEWEST_WEEKS_OF_TREND:
            return records(
                self.drift_input,
                WindowQuery(
                    "day", DayRange(self.monday - _FEWEST_WEEKS_OF_TREND * WEEK, self.monday + WEEK)
                ),
            )
        return [w for w in self.weeks if first_day(w) > self.monday - _WEEKS_OF_TREND * WEEK]

    @cached_property
    def now(self) -> Record | None:
        """None if the week has no predictions."""
        found = (w for w in self.weeks[-1:] if first_day(w) == self.monday and w["predictions"])
        return next(found, None)

    @cached_property
    def settled(self) -> Record | None:
        """The newest week, this one included, whose recall and base rate do not wait."""
        return next(
            (w for w in reversed(self.weeks) if self._knows(w, "recall", "base_rate")), None
        )

    @cached_property
    def judged(self) -> Record | None:
        """The newest week, this one included, whose precision does not wait."""
        return next((w for w in reversed(self.weeks) if self._knows(w, "precision")), None)

    @cached_property
    def classes(self) -> list[str]:
        """The rarest first."""
        known = self.settled or self.now
        rates = {c: known["per_class"][c]["base_rate"] if known else 0 for c in self.model.classes}
        return sorted(
            rates, key=lambda name: (rates[name] or 0, name not in self.model.watched_classes)
        )

    @cached_property
    def watched(self) -> list[str]:
        return [name for name in self.classes if name in self.model.watched_classes]

    @cached_property
    def alerts(self) -> list[Alert]:
        """Pages first, and the whole model before its parts."""

        def belongs(alert: Alert) -> bool:
            overlaps = alert.began < self.end and (alert.ended or math.inf) > self.start
            notified = self.start <= alert.opened_at < self.end
            notified &= alert.opened_at != alert.resolved_at
            return overlaps or notified or (alert.is_open and self.is_latest)

        found = filter(belongs, self.history.alerts)
        return sorted(found, key=lambda a: (not a.subject.pages, bool(a.subject.group)))

    @cached_property
    def comparisons(self) -> dict[tuple[str, str], Comparison]:
        """By figure and class. Recall and the base rate are those of the newest settled week."""
        found, observed = {}, self.drift_input.observed
        weeks = {"precision": self.now, "flag_rate": self.now}
        for of_class in self.watched:
            k = self.model.classes.index(of_class)
            for name in SHIFT_ALERTS:
                if not (record := weeks.get(name, self.settled)):
                    continue
                start, end = (
                    day_start(first_day(record) + n * WEEK, self.model.timezone) for n in (0, 1)
                )
                if normal := normal_for(
                    self.history, observed, MetricKey(name, of_class), start, end
                ):
                    rows = Series.of(name, observed, k).rows[self._indexes(days_of(record))].sum()
                    limits = control_limits(METRICS[name], normal.reference, rows)
                    found[name, of_class] = Comparison(name, of_class, record, limits, normal.days)
        return found

    @cached_property
    def explanations(self) -> list[tuple[Comparison, Explanation]]:
        """For each class whose precision is unusual."""
        found, observed = [], self.drift_input.observed
        for (name, of_class), moved in self.comparisons.items():
            if name == "precision" and moved.side:
                normal = np.isin(np.arange(observed.today + 1), self._indexes(moved.normal))
                during = self._indexes(days_of(moved.record))
                k, alerting = self.model.classes.index(of_class), self.model.alerting
                why = explain_days(observed, k, normal, during, moved.usual.value, alerting)
                found.append((moved, why if moved.side < 0 else replace(why, carriers={})))
        return found

    def up_to(self, week: Record) -> Record:
        """That week and several before it, for what one week has too few rows to tell."""
        end = first_day(week) + WEEK
        [record] = records(
            self.drift_input, WindowQuery("all", DayRange(end - _WEEKS_POOLED * WEEK, end))
        )
        return record

    def _knows(self, record: Record, *names: str) -> bool:
        waiting = (record["per_class"][c]["waiting"] for c in self.model.watched_classes)
        return record["predictions"] > record["invalid"] and not any(
            w.keys() & names for w in waiting
        )

    @cached_property
    def _day_indexes(self) -> dict[date, int]:
        observed = self.drift_input.observed
        days = self.history.days.values()
        stored = (day for day in days if observed.days[0] <= day.starts_at <= observed.now)
        return {day.day: observed.day_of(day.starts_at) for day in stored}

    def _indexes(self, days: list[date]) -> Ints:
        known = self._day_indexes
        return np.array([known[day] for day in days if day in known], dtype=np.int64)


def first_day(record: Record) -> date:
    return date.fromisoformat(record["start"][:10])


def days_of(week: Record) -> list[date]:
    return [first_day(week) + timedelta(days=n) for n in range(7)]
