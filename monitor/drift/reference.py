"""What is normal for a rate: its level and its day-to-day noise, fitted on earlier days.

The detectors, the weekly report and the score drift index all take their reference from here.
Nothing is stored: each fit follows from the counts, the alerts and the accepted shifts.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from monitor.core.alerts import Acceptance, Alert, Subject
from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.calendar import DAY
from monitor.drift import slow_change
from monitor.labels.as_of import REFERENCE_DAYS, CountsAsOf
from monitor.labels.flags import Flags

_FEWEST_FIXED_DAYS = 7
_DAYS_WITH_DATA = 60
_FEWEST_ROWS_WHILE_LEARNING = 50


class Needs(NamedTuple):
    """The least data that a reference must hold."""

    days: int = 28
    """The days with data that it needs, and also how long a day waits before it joins one."""
    rows: int = 200
    hits: int = 0


@dataclass(frozen=True)
class Scope:
    """The days that one detector replays, and the days that its reference may be fitted on."""

    first_day: int
    """The index of the first day to replay."""
    origin: float
    """The earliest time that the reference may use: the last accepted shift, or 0."""
    fixed: tuple[float, float] | None
    """The start and the end of the reference, if it is fixed and does not trail the present."""
    alerts: Sequence[Alert]
    """The alerts that were raised against this reference. Their days are left out of it."""

    def abnormal(self, observed: CountsAsOf) -> Bools:
        """Says for each day whether it is part of an alert."""
        days = np.zeros(observed.today + 1, dtype=bool)
        for alert in self.alerts:
            last = observed.day_of((alert.ended or math.inf) - 1)
            days[observed.day_of(alert.began) : last + 1] = True
        return days


class Baseline(NamedTuple):
    """The normal rate and its noise, with an element for each day from the scope's first.

    The rate is NaN on days that have no reference.
    """

    rate: Floats
    dispersion: Floats
    """How many times the binomial variance the daily counts have, and at least 1."""
    rows: Floats
    rows_per_day: Floats
    wander: Floats
    """The standard deviation of the rate's change in a fortnight, in the logit."""
    eased: Floats
    """How far the rate has slowly sunk since its reference, in the logit."""

    @classmethod
    def given(
        cls, rate: Floats, dispersion: Floats | float, rows: Floats | float, rows_per_day: float
    ) -> "Baseline":
        """Makes a baseline that is not fitted on days, such as a target."""
        return cls(*np.broadcast_arrays(rate, dispersion, rows, rows_per_day, 0.0, 0.0))

    @property
    def ready(self) -> bool:
        return not math.isnan(self.rate[-1])

    def otherwise(self, other: "Baseline") -> "Baseline":
        """Fills the days that have no reference from another baseline."""
        missing = np.isnan(self.rate)
        return Baseline(*(np.where(missing, b, a) for a, b in zip(self, other, strict=True)))


class Series(NamedTuple):
    """A rate's hits and rows by day, and whether each day is settled enough to learn from."""

    hits: Floats
    rows: Floats
    settled: Bools

    @classmethod
    def of(cls, metric: str, observed: CountsAsOf, k: int) -> "Series":
        """Gives the precision, recall, base rate or flag rate of class `k`."""
        if metric == "precision":
            return cls.of_precision(observed.daily_flags(k))
        days = observed.outcomes(k)
        return {
            "recall": cls(days.hits, days.hits + days.misses, days.settled),
            "base_rate": cls(days.hits + days.misses, days.rows, days.settled),
            "flag_rate": cls(days.flagged, days.rows, np.ones(len(days.rows), dtype=bool)),
        }[metric]

    @classmethod
    def of_precision(cls, daily: Flags) -> "Series":
        return cls(daily.right, daily.right + daily.wrong, daily.settled)


class Reference(NamedTuple):
    """What was normal on one day, and the indexes of the days that this was fitted on."""

    rate: float
    dispersion: float
    rows: float
    days: Ints


def origin_of(subject: Subject, acceptances: Iterable[Acceptance], now: float) -> float:
    """Finds where a detector's reference may start: at the last accepted shift, or else at 0."""
    accepted = (a.since for a in acceptances if a.covers(subject))
    return max((since for since in accepted if since <= now), default=0)


def with_period(
    observed: CountsAsOf,
    series: Series,
    scope: Scope,
    needs: Needs,
    period: tuple[float, float] | None,
) -> Scope:
    """Fixes the reference to the config's period, unless that would leave the model unwatched."""
    fixed = replace(scope, fixed=period)
    applies = period and scope.origin <= period[0]
    return fixed if applies and fit(observed, series, fixed, needs).ready else scope


def reference_for(
    observed: CountsAsOf, series: Series, scope: Scope, start: float
) -> Reference | None:
    """Finds what to compare a span with that begins at `start`.

    That is the detector's reference on the scope's first day. While the detector has none from
    before the span, it is fitted on the days before the span, if there are a few.
    """
    so_far = replace(scope, fixed=(max(scope.origin, start - REFERENCE_DAYS * DAY), start))
    for own, needs in ((scope, Needs()), (so_far, Needs(rows=_FEWEST_ROWS_WHILE_LEARNING))):
        baseline, days = _fit(observed, series, own, needs)
        if len(days) and (own.fixed or observed.days[days[-1]] < start):
            rate, noise, rows, *_ = (float(column[0]) for column in baseline)
            return Reference(rate, noise, rows, days)
    return None


def fit(observed: CountsAsOf, series: Series, scope: Scope, needs: Needs) -> Baseline:
    """Fits a reference for each day from the scope's first, on the normal days before that day."""
    return _fit(observed, series, scope, needs)[0]


def _fit(observed: CountsAsOf, series: Series, scope: Scope, needs: Needs) -> tuple[Baseline, Ints]:
    """Fits the baseline, and also gives the days behind its first day's reference, as indexes."""
    origin, abnormal = _origin(observed, scope), scope.abnormal(observed)
    days = np.arange(scope.first_day, observed.today + 1)
    unknown = Baseline(*np.full((len(Baseline._fields), len(days)), np.nan)), days[:0]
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
        enough[0] = min(needs.days, _FEWEST_FIXED_DAYS)
        if observed.now < scope.fixed[1] or (totals[:3, [first_end]] < enough).any():
            return unknown
        starts, ends = np.full(len(days), origin), np.full(len(days), first_end)
        eased = np.zeros(len(days))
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
        eased = slow_change.eased(totals[:3], starts, ends, kept)

    with_data, n, x, squares, calendar = totals[:, ends] - totals[:, starts]
    rate = np.where(days >= first_end, (x + 0.5) / (n + 1), np.nan)
    pearson = (squares - 2 * rate * x + rate**2 * n) / (rate * (1 - rate))
    noise, wander = (
        np.maximum(1, pearson / (with_data - 1)),
        slow_change.wander(totals[:3], origin, ends),
    )
    baseline = Baseline(rate, noise, n, n / calendar, wander, eased)
    used = starts[0] + np.flatnonzero(rows[starts[0] : ends[0]] > 0)
    return baseline, used if days[0] >= first_end else days[:0]


def ready_at(observed: CountsAsOf, series: Series, scope: Scope, needs: Needs) -> float | None:
    """Estimates when a first reference will be complete, if traffic and labels go on alike."""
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
    """Gives how many times the Poisson variance some daily counts have, and at least 1."""
    return max(1.0, float(((counts - expected) ** 2 / expected).sum()) / (len(counts) - 1))


def _origin(observed: CountsAsOf, scope: Scope) -> int:
    """Gives the index of the first whole day that the reference may use."""
    return int(observed.days.searchsorted(scope.fixed[0] if scope.fixed else scope.origin))
