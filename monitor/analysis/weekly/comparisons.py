"""A week's precision, recall, base rate and flag rate, against what is normal for each."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from monitor.analysis.drift_input import DriftInput
from monitor.analysis.reference_days import normal_for
from monitor.analysis.weekly.week import Week
from monitor.analysis.windows import Window
from monitor.core.alerts import SHIFT_ALERTS, Explanation
from monitor.drift.control_limits import ControlLimits, control_limits
from monitor.drift.explain import explain_days
from monitor.drift.reference import Series
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricKey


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
        value, _, waiting = self.window[self.metric, self.of_class]
        return waiting or ((0, 1) if value is None else (value, value))

    @property
    def side(self) -> int:
        """Gives 1 if the metric is unusually high, -1 if it is unusually low, and else 0."""
        return self.usual.side_of(*self.range)


def comparisons(drift_input: DriftInput, week: Week) -> dict[MetricKey, Comparison]:
    """Compares each watched class's rates with what is normal for them.

    Recall and the base rate come late, so they are those of the newest settled week.
    """
    windows = {"precision": week.now, "flag_rate": week.now}
    return {
        MetricKey(name, of_class): found
        for of_class in week.watched
        for name in SHIFT_ALERTS
        if (window := windows.get(name, week.settled))
        and (found := _compare(drift_input, name, of_class, window))
    }


def _compare(
    drift_input: DriftInput, name: str, of_class: str, window: Window
) -> Comparison | None:
    history, observed, model = drift_input.history, drift_input.observed, drift_input.history.model
    normal = normal_for(history, observed, MetricKey(name, of_class), window.start, on=window.end)
    if normal is None:
        return None
    k, midnights = model.classes.index(of_class), observed.days[:-1]
    in_window = (window.start <= midnights) & (midnights < window.end)
    during = np.flatnonzero(in_window & (observed.rows > 0))
    rows = Series.of(name, observed, k).rows[during].sum()
    usual = control_limits(METRICS[name], normal.reference, rows)
    found = Comparison(name, of_class, window, usual, normal.days)
    if name != "precision" or not found.side:
        return found
    before = np.isin(np.arange(len(midnights)), normal.reference.days)
    why = explain_days(observed, k, before, during, usual.value, model.alerting)
    return replace(found, explanation=why if found.side < 0 else replace(why, carriers={}))
