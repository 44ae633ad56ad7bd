"""One class's flags as the precision detectors judge them, beside what is usual for the traffic."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.core.alerts import Harm
from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.calendar import DAY
from monitor.core.cube import OVERTURNED, RIGHT, SILENT, WRONG
from monitor.drift.cusum import Trials
from monitor.drift.reference import Series
from monitor.drift.segment_mix import rise_due_to_the_mix
from monitor.drift.traffic import Rhythm, against_usual
from monitor.labels.as_of import CountsAsOf, latest
from monitor.labels.coverage import Coverage
from monitor.labels.flags import Flags

_NORMAL_DAYS = 365  # long enough to hold the reference of every day that is replayed
_TOO_YOUNG = 7  # days; they may be part of an incident that is not known yet
_FEWEST_DAYS = 7
_BLINDING = 0.1  # the share of a day's labels that may be missing
_DAYS_OF_GRACE = 4
_TINY = 1e-6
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


def as_usual(daily: Flags, tilt: Floats) -> Series:
    """Gives the precision that some flags would show, without a known factor on each day's odds."""
    right = daily.right / tilt
    hits = daily.labelled * right / np.maximum(right + daily.wrong, 1e-9)
    return Series(hits, daily.labelled, daily.settled)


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
    def coverage(self) -> Coverage:
        return self.observed.coverage(self.k, self.daily, self._normal)

    @cached_property
    def precision(self) -> Series:
        return as_usual(self.daily, self.coverage.tilt * self.mix)

    @cached_property
    def mix(self) -> Floats:
        """Gives the factor by which each day's mix of segments lifts the odds of a right flag."""
        return rise_due_to_the_mix(self.observed, self.k, self._normal)

    @cached_property
    def wrong_flags(self) -> Series:
        """Gives the confirmed wrong flags, as a share of those and the unflagged rows."""
        days = self.daily.day
        exposure = self._unflagged * self._rhythm.of_days(days) * self.coverage.wrong
        return Series(self.daily.wrong, self.daily.wrong + exposure, self._settled)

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
        """Gives the factor by which reviews and segments alone may move these days' odds."""
        return (self.coverage.lowest_tilt * self.mix)[days]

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
        """Gives the factor on each hour's odds of a right label that is due to the labels' delays.

        It is under 1 in young hours if flags are usually cleared faster than they are confirmed.
        """
        observed, normal, odds = self.observed, self._normal, np.ones(len(hours.day))
        if observed.flagged_clock is None or hours.final.all():
            return odds
        young = int(hours.final.argmin())
        right, wrong = (
            observed.curve(self.k, outcome, normal).by(observed.flagged_clock, hours.edges[young:])
            / max(counts[normal].sum(), 1)
            for outcome, counts in ((RIGHT, self.daily.right), (WRONG, self.daily.wrong))
        )
        odds[young:] = right.clip(_TINY, 1) / wrong.clip(_TINY, 1)
        return np.where(hours.final, 1, odds)

    def why_blind(self) -> str | None:
        """Says so if flags have been too thinly labelled to judge, for longer than labels take.

        Fewer reviews cannot be told from slower confirmations, so such days show only a large rise
        in wrong flags.
        """
        observed, daily, k = self.observed, self.daily, self.k
        by_silence = observed.policy.silence_is_negative[k]
        if by_silence and observed.undelivered[-1]:
            return "the label feed is behind, so flags with no label cannot be taken as wrong"
        waiting, labelled = self.coverage.awaited(daily), daily.labelled
        flagged = np.flatnonzero(daily.total > 0)
        if not len(flagged):
            return None
        usual = observed.policy.maturity
        if not by_silence and observed.flagged_clock is not None:
            # Corrections come long after the first verdict, and are not waited for.
            days, curves = latest(daily.total > 0), {RIGHT: daily.right, WRONG: daily.wrong}
            ages = (
                observed.curve(k, x, days).age_by(0.9 * n[days].sum()) for x, n in curves.items()
            )
            usual = min(usual, 2 * max(ages))
        judged = np.flatnonzero((labelled > 0) & (waiting <= _BLINDING * (labelled + waiting)))
        since = slice(judged[-1] + 1 if len(judged) else flagged[0] + 1, None)
        # Nothing is due from a lull, so the wait begins once there are flags to speak of.
        has_begun = daily.total[since].cumsum() >= np.median(daily.total[flagged]) / 2
        unjudged = int(has_begun[: max(0, flagged[-1] + 1 - since.start)].sum())
        if unjudged <= usual / DAY + _DAYS_OF_GRACE:
            return None
        share = labelled[since].sum() / max((labelled + waiting)[since].sum(), 1)
        rest = ", so only a large rise in wrong flags can page" if share >= _BLINDING else ""
        return (
            f"only {share:.0%} of the labels due on the last {unjudged} days' flags have come{rest}"
        )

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
        return self.daily.settled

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
