"""A week's precision, recall, base rate and flag rate, against what is normal for each."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from monitor.analysis.columns import by_name
from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.analysis.reference_days import Normal, normal_for
from monitor.analysis.weekly.week import Week
from monitor.analysis.windows import Window
from monitor.core.alerts import SHIFT_ALERTS, Explanation
from monitor.drift.control_limits import ControlLimits, control_limits
from monitor.drift.explain import explain_days
from monitor.drift.reference import Series
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricKey, MetricValue, compute_metrics
from monitor.metrics.intervals import Z_95

_FEWEST_WEEKS = 4  # to measure how much a figure varies from week to week


@dataclass(frozen=True)
class Comparison:
    """One metric of one class in one week, against the normal days before it."""

    metric: str
    of_class: str
    window: Window
    usual: ControlLimits
    normal_days: list[date]
    explanation: Explanation | None = None
    """Why the metric moved. Only a precision that is unusual is explained."""

    @property
    def range(self) -> tuple[float, float]:
        """Gives the metric's bounds while it waits, and its value twice once it is settled."""
        value, _, waiting = self.window[_key(self.metric, self.of_class)]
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
    windows = {"precision": week.now, "flag_rate": week.now}
    found = {
        MetricKey(name, of_class): compared
        for of_class in week.watched
        for name in SHIFT_ALERTS
        if (window := windows.get(name, week.settled))
        and (compared := _compare(drift_input, name, of_class, window))
    }
    if week.now and week.judged is not week.now and week.stand_in:
        name, window = week.stand_in
        for of_class in week.watched:
            own = found.get(MetricKey("precision", of_class))
            says_nothing = not own or (week.now["precision", of_class].waiting and not own.side)
            if says_nothing and (compared := _compare(drift_input, name, of_class, window)):
                found[MetricKey(name, of_class)] = compared
    return found


def watched_as(name: str) -> str:
    """Names the metric whose detector watches this one."""
    return name.removeprefix("reviewed_")


def _key(name: str, of_class: str) -> MetricKey:
    return MetricKey(name, of_class if METRICS[name].per_class else None)


def _compare(
    drift_input: DriftInput, name: str, of_class: str, window: Window
) -> Comparison | None:
    history, observed, model = drift_input.history, drift_input.observed, drift_input.history.model
    watched = MetricKey(watched_as(name), of_class)
    if (normal := normal_for(history, observed, watched, window.start, on=window.end)) is None:
        return None
    k, midnights = model.classes.index(of_class), observed.days[:-1]
    in_window = (window.start <= midnights) & (midnights < window.end)
    during = np.flatnonzero(in_window & (observed.rows > 0))
    rows = Series.of(watched.name, observed, k).rows[during].sum()
    if history.weighting.changes_figures or name != watched.name:
        return _by_weighted_figures(history, name, of_class, window, normal, rows)
    usual = control_limits(METRICS[name], normal.reference, rows)
    found = Comparison(name, of_class, window, usual, normal.days)
    if name != "precision" or not found.side:
        return found
    before = np.isin(np.arange(len(midnights)), normal.reference.days)
    why = explain_days(observed, k, before, during, usual.value, model.alerting)
    return replace(found, explanation=why if found.side < 0 else replace(why, carriers={}))


def _by_weighted_figures(
    history: History, name: str, of_class: str, window: Window, normal: Normal, rows: float
) -> Comparison | None:
    """Takes the usual value as `show` would give it for the normal days, if it would give one."""
    key, days = _key(name, of_class), sorted(set(normal.days) & set(history.final_days))

    def measured(spans: list[list[date]]) -> list[MetricValue]:
        own = history.rows()
        span = by_name(own["day"], {day: i for i, x in enumerate(spans) for day in x}, -1)
        counts = history.cells(own.assign(window=span)[span >= 0]).per_window(len(spans))
        column = compute_metrics(counts, history.model.label_policy, [name], intervals=True)[key]
        return [column.at(i) for i in range(len(spans))]

    if not days or (rate := (usual := measured([days])[0]).value) is None:
        return None
    reference = normal.reference._replace(rate=rate, rows=_worth(usual, normal.reference.rows))
    weeks = measured([days[i : i + 7] for i in range(0, len(days), 7)])
    errors = [(w.value - rate) ** 2 * _worth(w, rows) for w in weeks if w.interval and w.value]
    if len(errors) >= _FEWEST_WEEKS and 0 < rate < 1:
        noise = sum(errors) / (len(errors) - 1) / (rate * (1 - rate))
        reference = reference._replace(dispersion=max(1, noise))
    limits = control_limits(METRICS[name], reference, _worth(window[key], rows))
    return Comparison(name, of_class, window, limits, days)


def _worth(metric: MetricValue, rows: float) -> float:
    """Gives about as many independent rows as would have the metric's interval, up to `rows`."""
    if not metric.interval or metric.interval[0] == metric.interval[1]:
        return rows
    (low, high), middle = metric.interval, sum(metric.interval) / 2
    return min(rows, middle * (1 - middle) * (2 * Z_95 / (high - low)) ** 2)
