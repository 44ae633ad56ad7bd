"""One class's flags as the precision detectors judge them, beside what is usual for the traffic."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.core.alerts import Harm
from monitor.core.arrays import Bools, Floats, Ints
from monitor.drift import reviews
from monitor.drift.as_of import CountsAsOf, Flags, latest
from monitor.drift.cube import OVERTURNED, SILENT, WRONG
from monitor.drift.cusum import Trials
from monitor.drift.reference import Series
from monitor.drift.traffic import Rhythm, against_usual

_NORMAL_DAYS = 365  # long enough to hold the reference of every day that is replayed
_TOO_YOUNG = 7  # days; they may be part of an incident that is not known yet
_FEWEST_DAYS = 7
_TRIVIAL = 0.1  # a count within this share of the usual, or within chance, is no harm


class Tally(NamedTuple):
    """The labels of some flags, and how many the same traffic and reviews have on normal days."""

    right: float
    wrong: float
    awaited: float
    usual_right: float
    usual_wrong: float

    def harm(self, price: float | None) -> Harm:
        def if_clear(excess: float, usual: float) -> float:
            return excess if excess > math.hypot(2 * math.sqrt(usual), _TRIVIAL * usual) else 0

        extra = if_clear(self.wrong - self.usual_wrong, self.usual_wrong)
        lost = if_clear(self.usual_right - self.right - self.awaited, self.usual_right)
        return Harm(extra, lost, None if price is None else extra * price)


@dataclass(frozen=True)
class Judged:
    observed: CountsAsOf
    k: int
    abnormal: Bools
    """Whether each day is part of a PrecisionDrop of the whole model."""
    _hours: dict[int, tuple[Flags, Trials]] = field(default_factory=dict, init=False)

    @cached_property
    def daily(self) -> Flags:
        return self.observed.daily_verdicts(self.k)

    @cached_property
    def coverage(self) -> reviews.Coverage:
        return reviews.coverage_of(self.observed, self.k, self.daily, self._normal)

    @cached_property
    def precision(self) -> Series:
        return self.as_usually_reviewed(self.daily)

    @cached_property
    def wrong_flags(self) -> Series:
        """Gives the confirmed wrong flags, as a share of those and the unflagged rows."""
        days = self.daily.day
        exposure = self._unflagged * self._rhythm.of_days(days) * self.coverage.wrong
        return Series(self.daily.wrong, self.daily.wrong + exposure, self._settled)

    def as_usually_reviewed(self, daily: Flags) -> Series:
        """Gives the precision that some flags would show, had the usual kind been reviewed."""
        right = daily.right / self.coverage.tilt
        hits = daily.labelled * right / np.maximum(right + daily.wrong, 1e-9)
        return Series(hits, daily.labelled, reviews.settled(daily))

    def hours(self, first_day: int) -> tuple[Flags, Trials]:
        """Gives the flags of each hour that has ended, from `first_day` on."""
        if first_day not in self._hours:
            hours = self.observed.hourly_verdicts(self.k, first_day)
            self._hours[first_day] = hours, self.trials(hours)
        return self._hours[first_day]

    def trials(self, periods: Flags) -> Trials:
        awaited = self.coverage.awaited(periods)
        return Trials(periods.right, periods.wrong, awaited, awaited)

    def tilt(self, days: Ints) -> Floats:
        """Gives the factor by which the choice of reviews alone may move these days' odds."""
        return self.coverage.lowest_tilt[days]

    def surge(self, first_day: int) -> Floats:
        """Gives how many times the usual unflagged rows each hour has, if clearly more."""
        return against_usual(self.observed.hourly_unflagged(self.k, first_day))[0]

    def exposure(self, first_day: int) -> Floats:
        """Gives each hour's unflagged rows, weighted by how many confirmed wrong flags each brings.

        Where much of the traffic is missing, that may be its safe part, so the usual volume counts.
        """
        observed, day = self.observed, self.hours(first_day)[0].day
        rows = observed.hourly_unflagged(self.k, first_day)
        rows = rows * against_usual(observed.hourly_rows(first_day))[1]
        return rows * self._rhythm.of_hours(observed, first_day) * self.coverage.most_wrong[day]

    def odds_so_far(self, hours: Flags) -> Floats:
        return reviews.odds_so_far(self.observed, self.k, self.daily, self._normal, hours)

    def normal_before(self, day: int) -> Ints:
        """Gives the latest normal days before a day, if there are enough to compare it with."""
        days = latest(self._is_normal[:day])
        return days if len(days) >= _FEWEST_DAYS else days[:0]

    def tally(self, start: float, end: float) -> Tally | None:
        """Compares the labels of the flags between two instants with those of normal days."""
        first_day, coverage = self.observed.day_of(start), self.coverage
        before, (hours, trials) = self.normal_before(first_day), self.hours(first_day)
        own = (hours.edges[:-1] >= start) & (hours.edges[1:] <= end)
        rows = self.observed.hourly_unflagged(self.k, first_day) * own
        if not self._unflagged[before].sum():
            return None
        right, wrong = (
            counts[before].sum()
            / (self._unflagged * share)[before].sum()
            * (rows @ share[hours.day])
            for counts, share in (
                (self.daily.right, coverage.right),
                (self.daily.wrong, coverage.wrong),
            )
        )
        counts = (trials.hits @ own, trials.misses @ own, trials.may_hit @ own, right, wrong)
        return Tally(*map(float, counts))

    @cached_property
    def _settled(self) -> Bools:
        return reviews.settled(self.daily)

    @cached_property
    def _is_normal(self) -> Bools:
        return self._settled & ~self.abnormal & (self.observed.rows > 0)

    @cached_property
    def _normal(self) -> Ints:
        return latest(self._is_normal[: max(0, self.observed.today - _TOO_YOUNG)], _NORMAL_DAYS)

    @cached_property
    def _unflagged(self) -> Floats:
        return self.observed.rows - self.observed.outcomes(self.k).flagged

    @cached_property
    def _rhythm(self) -> Rhythm:
        by_silence = [SILENT] if self.observed.policy.silence_is_negative[self.k] else []
        return Rhythm.of(
            self.observed,
            self.k,
            self._normal,
            [WRONG, OVERTURNED, *by_silence],
            self.coverage.wrong,
        )
