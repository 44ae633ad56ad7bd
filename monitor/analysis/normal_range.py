"""What is normal for a rate, and how far a window of a given size may be from that by chance."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from monitor.analysis.columns import by_name
from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.analysis.reference_days import normal_for
from monitor.analysis.windows import Window
from monitor.core.arrays import Floats
from monitor.drift.control_limits import ControlLimits, control_limits
from monitor.drift.reference import Reference, Series
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricKey, MetricValue, compute_metrics
from monitor.metrics.intervals import Z_95

_FEWEST_WEEKS = 4  # to measure how much a figure varies from week to week


@dataclass(frozen=True)
class NormalRange:
    """One rate of one class on the days that its detector takes to be normal."""

    key: MetricKey
    reference: Reference
    days: list[date]
    midnights: Floats
    daily_rows: Floats
    """The rows that the rate is a share of, on the day that starts at each of the `midnights`."""
    is_weighted: bool = False

    def rows_in(self, window: Window) -> float:
        first, end = np.searchsorted(self.midnights, [window.start, window.end])
        return float(self.daily_rows[first:end].sum())

    def limits(self, window: Window) -> ControlLimits:
        """Gives the limits for a window of whole days."""
        rows = self.rows_in(window)
        if self.is_weighted:
            rows = _worth(window[self.key], rows)
        return control_limits(METRICS[self.key.name], self.reference, rows)


def normal_range(
    drift_input: DriftInput, name: str, of_class: str, start: int, end: int
) -> NormalRange | None:
    """Finds what to compare the span from `start` to `end` with, if enough days came before it."""
    history, observed = drift_input.history, drift_input.observed
    watched = MetricKey(watched_as(name), of_class)
    if (normal := normal_for(history, observed, watched, start, on=end)) is None:
        return None
    series = Series.of(watched.name, observed, history.model.classes.index(of_class))
    found = NormalRange(
        key=MetricKey(name, of_class if METRICS[name].per_class else None),
        reference=normal.reference,
        days=normal.days,
        midnights=np.asarray(observed.days[:-1], dtype=float),
        daily_rows=series.rows,
    )
    is_plain = name == watched.name and not history.weighting.changes_figures
    return found if is_plain else _weighted(history, found)


def watched_as(name: str) -> str:
    """Names the metric whose detector watches this one."""
    return name.removeprefix("reviewed_")


def _weighted(history: History, plain: NormalRange) -> NormalRange | None:
    """Takes the usual value as `show` would give it for the normal days, if it would give one."""
    key, days = plain.key, sorted(set(plain.days) & set(history.final_days))
    if not days:
        return None

    def measured(spans: list[list[date]]) -> list[MetricValue]:
        own = history.rows()
        span = by_name(own["day"], {day: i for i, x in enumerate(spans) for day in x}, -1)
        counts = history.cells(own.assign(window=span)[span >= 0]).per_window(len(spans))
        metrics = compute_metrics(counts, history.model.label_policy, [key.name], intervals=True)
        return [metrics[key].at(i) for i in range(len(spans))]

    usual, *weeks = measured([days]) + measured([days[i : i + 7] for i in range(0, len(days), 7)])
    if (rate := usual.value) is None:
        return None
    reference = plain.reference._replace(rate=rate, rows=_worth(usual, plain.reference.rows))
    in_a_week = 7 * plain.reference.rows / len(plain.days)
    errors = [(w.value - rate) ** 2 * _worth(w, in_a_week) for w in weeks if w.interval and w.value]
    if len(errors) >= _FEWEST_WEEKS and 0 < rate < 1:
        noise = sum(errors) / (len(errors) - 1) / (rate * (1 - rate))
        reference = reference._replace(dispersion=max(1, noise))
    return replace(plain, reference=reference, days=days, is_weighted=True)


def _worth(metric: MetricValue, rows: float) -> float:
    """Gives about as many independent rows as would have the metric's interval, up to `rows`."""
    if not metric.interval or metric.interval[0] == metric.interval[1]:
        return rows
    (low, high), middle = metric.interval, sum(metric.interval) / 2
    return min(rows, middle * (1 - middle) * (2 * Z_95 / (high - low)) ** 2)
