"""A span of days by segment value, and by version."""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import NormalDist
from typing import NamedTuple

from monitor.analysis.drift_input import DriftInput
from monitor.analysis.query import WindowQuery, query_windows
from monitor.analysis.windows import Scope, Window, Windows
from monitor.core.calendar import DayRange, day_start

_MOST_VERSIONS = 6
_METRICS = (
    *("precision", "reviewed_precision", "recall", "recall_by_amount"),
    *("base_rate", "flag_rate", "accuracy", "macro_f1"),
)


class Part(NamedTuple):
    """One segment value or one version."""

    name: str
    window: Window
    stands_out: bool = False
    """Whether it is below the whole model by more than chance gives one of many."""
    is_shadow: bool = False


@dataclass(frozen=True)
class Breakdown:
    """Some parts of a model side by side, over the same days."""

    column: str
    parts: list[Part]
    first_day: date
    last_day: date
    of: int
    """How many parts there are, including those that are left out."""
    worst_first: bool = False
    """Whether the worst parts come first. Without the labels to say, the largest do."""


def by_segment(drift_input: DriftInput, whole: Window, most: int) -> list[Breakdown]:
    """Finds the values of each segment column on which the model does worst.

    Values are ranked by the top of their intervals, so that a small one is not worst by luck.
    """
    found = []
    for column in drift_input.history.model.predictions.segments:
        parts = [part for part in by_value(drift_input, whole, column) if part.rows()]
        if len(parts) < 2:
            continue
        ranked = sorted(parts, key=lambda part: (_margin(part, whole), -part.rows()))[:most]
        # Among many values, some fall outside a 95% interval by luck: Bonferroni's correction.
        widening = NormalDist().inv_cdf(0.025 / len(parts)) / NormalDist().inv_cdf(0.025)
        worst = [Part(str(w.value), w, _margin(w, whole, widening) < 0) for w in ranked]
        is_known = _margin(ranked[0], whole) < math.inf
        found.append(
            Breakdown(column, worst, whole.first_day, whole.last_day, len(parts), is_known)
        )
    return found


def by_value(drift_input: DriftInput, whole: Window, column: str) -> list[Window]:
    """Splits a window by the values of a segment."""
    days = DayRange(whole.first_day, whole.last_day + timedelta(days=1))
    return list(query_windows(drift_input, WindowQuery("all", days, column, metrics=_METRICS)))


def by_version(
    drift_input: DriftInput, start: date, end: date, *, with_scores: bool
) -> Breakdown | None:
    """Sets the busiest versions of these days side by side, or gives None if there is only one."""
    history = drift_input.history
    model = drift_input.history.model
    span = Windows.between([day_start(day, model.timezone) for day in (start, end)])
    counts, _ = span.place(history.counts(Scope(every_version=True), weighted=False))
    if len(sizes := counts.sizes(counts.version)) < 2:
        return None
    parts = []
    for name in list(sizes)[:_MOST_VERSIONS]:
        query = WindowQuery("all", DayRange(start, end), version=name, metrics=_METRICS)
        [window] = query_windows(drift_input, query, with_scores=with_scores)
        parts.append(Part(model.shadows.as_logged(name), window, is_shadow=name in model.shadows))
    return Breakdown("version", parts, start, end - timedelta(days=1), len(sizes))


def _margin(part: Window, whole: Window, widening: float = 1) -> float:
    """Gives the part's best plausible value minus the whole's, for the metric where it is least.

    It is under zero if the part is worse than the whole, even at its best.
    """
    gaps = [math.inf]
    for name in ("precision", "recall") if whole.table.model.binary else ("accuracy",):
        value, interval, waiting, _ = part[name]
        overall = whole[name].value
        if name != "recall" and (bounds := whole[name].waiting):
            overall = bounds[0]
        if overall and interval and value is not None:
            gaps.append(value + widening * (interval[1] - value) - overall)
        elif overall and waiting:
            rows = part.matrix[:, 1].sum() if name == "precision" else part.rows("labelled")
            error = widening / math.sqrt(max(rows, 1))  # two standard errors, at their widest
            gaps.append(waiting[1] + error - overall)
    return min(gaps)
