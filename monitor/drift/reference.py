"""What is normal: a rate and its day-to-day noise, fitted anew for each day from earlier ones.

Nothing is stored. The fits follow from the counts, the alerts and the accepted shifts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.core.alerts import Alert
from monitor.core.arrays import Bools, Floats
from monitor.core.calendar import DAY
from monitor.drift.as_of import REFERENCE_DAYS, CountsAsOf

FEWEST_FIXED_DAYS = 7
_DAYS_WITH_DATA = 60


class Needs(NamedTuple):
    days: int = 28
    """Days with data in a reference, and also how long a day waits before it joins one."""
    rows: int = 200
    hits: int = 0


@dataclass(frozen=True)
class Scope:
    """One detector's place in time."""

    first_day: int
    """The first day to replay."""
    origin: float
    """The reference starts here: the last accepted shift, or 0."""
    fixed: tuple[float, float] | None
    alerts: Sequence[Alert]
    """Those raised against this reference. Their days are not normal."""

    def abnormal(self, observed: CountsAsOf) -> Bools:
        days = np.zeros(observed.today + 1, dtype=bool)
        for alert in self.alerts:
            last = observed.day_of((alert.ended or math.inf) - 1)
            days[observed.day_of(alert.began) : last + 1] = True
        return days


class Baseline(NamedTuple):
    """For each day from the scope's first. NaN on days that have no reference."""

    rate: Floats
    dispersion: Floats
    rows: Floats
    rows_per_day: Floats

    @property
    def ready(self) -> bool:
        return not math.isnan(self.rate[-1])

    def otherwise(self, other: "Baseline") -> "Baseline":
        missing = np.isnan(self.rate)
        return Baseline(*(np.where(missing, b, a) for a, b in zip(self, other, strict=True)))


class Series(NamedTuple):
    """Daily totals, and the days on which they can be taken as they stand."""

    hits: Floats
    rows: Floats
    settled: Bools


def fit(observed: CountsAsOf, series: Series, scope: Scope, needs: Needs) -> Baseline:
    origin, abnormal = _origin(observed, scope), scope.abnormal(observed)
    days = np.arange(scope.first_day, observed.today + 1)
    unknown = Baseline(*np.full((4, len(days)), np.nan))
    if series.rows[origin:].sum() < needs.rows:
        return unknown

    usable = series.settled & ~abnormal
    usable[:origin] = usable[observed.today] = False
    hits, rows = series.hits * usable, series.rows * usable
    totals = np.zeros((5, observed.today + 2))
    terms = [rows > 0, rows, hits, hits**2 / np.maximum(rows, 1e-9), usable]
    np.cumsum(terms, axis=1, out=totals[:, 1:])
    enough = np.array(needs)[:, None]

    if scope.fixed:
        first_end = min(observed.today, observed.day_of(scope.fixed[1]))
        enough[0] = min(needs.days, FEWEST_FIXED_DAYS)
        if observed.now < scope.fixed[1] or (totals[:3, [first_end]] < enough).any():
            return unknown
        starts, ends = np.full(len(days), origin), np.full(len(days), first_end)
    else:
        first_end = max(int(totals[i].searchsorted(need)) for i, need in enumerate(needs))
        if first_end > observed.today:
            return unknown
        # The reference trails the present, so that a slow slide does not carry it along.
        settling = (
            observed.today - 1 - np.flatnonzero((series.settled & (series.rows > 0))[:-1])[-1]
        )
        every_day = np.arange(observed.today + 1)
        ends = np.maximum(every_day - max(needs.days, settling), first_end)
        # It reaches further back where a pause in traffic would thin it out.
        full = totals[0].searchsorted(totals[0, ends] - _DAYS_WITH_DATA, side="right") - 1
        starts = np.minimum(ends - REFERENCE_DAYS, full)
        starts = np.where(ends == first_end, origin, np.maximum(starts, origin))
        refit = (totals[:3, ends] - totals[:3, starts] >= enough).all(axis=0) & ~abnormal
        kept = np.maximum.accumulate(every_day * refit)[days]
        starts, ends = starts[kept], ends[kept]

    with_data, n, x, squares, calendar = totals[:, ends] - totals[:, starts]
    rate = np.where(days >= first_end, (x + 0.5) / (n + 1), np.nan)
    pearson = (squares - 2 * rate * x + rate**2 * n) / (rate * (1 - rate))
    return Baseline(rate, np.maximum(1, pearson / (with_data - 1)), n, n / calendar)


def ready_at(observed: CountsAsOf, series: Series, scope: Scope, needs: Needs) -> float | None:
    """About when a first reference will be complete, if traffic and labels go on as they have."""
    settled = np.flatnonzero(series.settled & (series.rows > 0))
    wait = (
        observed.now - observed.days[settled[-1] + 1] if len(settled) else observed.policy.maturity
    )
    origin, past = _origin(observed, scope), slice(0, max(1, observed.today))
    start = max(observed.days[min(origin, observed.today + 1)], scope.origin)
    days_needed = 0.0
    for so_far, need in zip((series.rows > 0, series.rows, series.hits), needs, strict=True):
        pace = so_far[past][-REFERENCE_DAYS:].mean()
        if need and not pace:
            return None
        days_needed = max(days_needed, need / pace if need else 0)
    due = start + math.ceil(days_needed) * DAY + wait
    return float(due) if due > observed.now else None


def dispersion(counts: Floats, expected: Floats) -> float:
    """How many times noisier than Poisson some daily counts are, and at least 1."""
    return max(1.0, float(((counts - expected) ** 2 / expected).sum()) / (len(counts) - 1))


def _origin(observed: CountsAsOf, scope: Scope) -> int:
    """The first whole day of the reference."""
    return int(observed.days.searchsorted(scope.fixed[0] if scope.fixed else scope.origin))
