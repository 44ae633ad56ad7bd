"""Each value of a segment beside all its other values. This describes, and judges nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.analysis.history import History
from monitor.analysis.query import WindowQuery
from monitor.analysis.reference_days import settled_days
from monitor.core.arrays import Floats
from monitor.core.calendar import ALL_DAYS, DayRange
from monitor.errors import UsageError
from monitor.metrics import gaps
from monitor.metrics.compute import MetricColumn, MetricKey, MetricValue, compute_metrics
from monitor.metrics.intervals import WeightedRows, weighted_wilson

FIGURES = ("flag_rate", "false_positive_rate", "recall", "precision")
FEWEST_ROWS = 30


class Gap(NamedTuple):
    """One figure in one group, and in all other groups together."""

    group: str
    figure: str
    rows: int
    """The group's rows that the figure rests on."""
    is_small: bool
    """Whether the group or the rest has under FEWEST_ROWS of those."""
    own: MetricValue
    rest: MetricValue
    difference: MetricValue
    ratio: MetricValue


@dataclass(frozen=True)
class Gaps:
    segment: str
    of_class: str
    days: list[date]
    later_days: int
    """How many later days are left out, as they are not settled and were not asked for."""
    gaps: list[Gap]

    def widest(self, figure: str) -> Gap | None:
        """Finds a figure's largest difference whose interval leaves out 0, but in small groups."""
        ranked = (x for x in self.gaps if x.figure == figure and not x.is_small)
        known = [
            gap for gap in ranked if (ends := gap.difference.interval) and ends[0] * ends[1] > 0
        ]
        return max(known, key=lambda gap: abs(gap.difference.value or 0), default=None)


def gaps_between(
    history: History, segment: str, of_class: str, days: DayRange, version: str | None
) -> Gaps:
    """Compares groups on exactly the days asked for, or by default up to the last settled one."""
    model, later = history.model, 0
    if days == ALL_DAYS and (settled := settled_days(history, version)):
        days = DayRange(None, settled[-1] + timedelta(days=1))
        later = sum(day not in days for day in history.days)
    _, values, rows = WindowQuery("all", days, segment, version).cut(history)
    if len(values) < 2:
        raise UsageError(f"a gap needs two values of {segment}, and those days have {len(values)}")

    counts, k = history.cells(rows).per_window(len(values)), model.classes.index(of_class)
    sizes = _sizes(rows, len(values), k)
    own, rest = (
        compute_metrics(x, model.policy_for(version), FIGURES, intervals=True)
        for x in (counts, counts.map(_of_the_others))
    )

    def compared(figure: str) -> Iterator[Gap]:
        ours, theirs = (table[MetricKey(figure, of_class)] for table in (own, rest))
        if figure == "flag_rate":
            ours, theirs = (
                _with_interval(ours, sizes),
                _with_interval(theirs, _of_the_others(sizes)),
            )
        columns = ours, theirs, gaps.difference(ours, theirs), gaps.ratio(ours, theirs)
        for i, value in enumerate(values):
            is_small = bool(min(ours.support[i], theirs.support[i]) < FEWEST_ROWS)
            yield Gap(
                str(value), figure, int(ours.support[i]), is_small, *(x.at(i) for x in columns)
            )

    found = [gap for figure in FIGURES for gap in compared(figure)]
    return Gaps(segment, of_class, sorted(rows["day"].unique()), later, found)


def _of_the_others(groups: NDArray[Any]) -> NDArray[Any]:
    """Adds up all groups but each. Taking each from the total would leave traces of rounding."""
    others = np.zeros_like(groups)
    others[1:] += groups[:-1].cumsum(0)
    others[:-1] += groups[:0:-1].cumsum(0)[::-1]
    return others


def _sizes(rows: pd.DataFrame, groups: int, k: int) -> Floats:
    """Adds up the decided rows, as [group, not flagged or flagged, weight or its square]."""
    rows = rows[rows["decision"] >= 0]
    place = 2 * rows["window"] + (rows["decision"] == k)
    sums = [np.bincount(place, rows[name], 2 * groups) for name in ("weight", "squared_weight")]
    return np.transpose(sums).reshape(groups, 2, 2).astype(float)


def _with_interval(flag_rate: MetricColumn, sizes: Floats) -> MetricColumn:
    """A flag rate is exact, but whether two groups' rates differ by chance is still a question."""
    total, squares = sizes.T
    typical = np.where(total > 0, squares / np.where(total > 0, total, 1), 1)
    passed, flagged = map(WeightedRows, total, squares, typical)
    low, high = np.where(np.isnan(flag_rate.value), np.nan, weighted_wilson(flagged, passed))
    return flag_rate._replace(interval_low=low, interval_high=high)
