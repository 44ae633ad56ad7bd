"""A count cube as of one moment, with maturity and the `unlabelled` setting applied."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.calendar import DAY
from monitor.core.labels import LabelPolicy, LabelTimes
from monitor.drift.cube import MISSED, RIGHT, CountCube
from monitor.metrics.catalogue import METRICS

REFERENCE_DAYS = 90
_THROUGH_THE_PERIOD = np.array([[1], [3], [5], [7]]) / 8  # the middles of its four quarters


class Flags(NamedTuple):
    """The rows predicted as one class, by what their label says, in each hour or each day."""

    edges: Ints
    """The instants at which the periods start, and then the one at which the last ends."""
    day: Ints
    """The index of each period's day."""
    right: Floats
    wrong: Floats
    pending: Floats
    """The flags that wait for a label, or whose label is unusable."""
    silent: Floats
    """The flags that are final with no label, and are not taken as negative."""
    final: Bools

    @property
    def total(self) -> Floats:
        return self.right + self.wrong + self.pending + self.silent

    def part(self, first: int, end: int) -> "Flags":
        edges, day, right, wrong, pending, silent, final = self
        cut = slice(first, end)
        counts = (right[cut], wrong[cut], pending[cut], silent[cut])
        return Flags(edges[first : end + 1], day[cut], *counts, final[cut])


class Outcomes(NamedTuple):
    """The daily counts of one class against the rest: hits are TP, and misses are FN.

    On final days, sampled rows are weighted to stand for those that got no label.
    """

    rows: Floats
    flagged: Floats
    hits: Floats
    misses: Floats
    open_flagged: Floats
    open_rest: Floats
    settled: Bools
    """Whether each day has ended and has a settled base rate."""

    @property
    def latest_settled(self) -> Ints:
        return latest(self.settled & (self.rows > 0))


class DelayCurve(NamedTuple):
    """The cumulative number of labels of some kind that had come by each age, in seconds."""

    ages: Ints
    arrived: Floats

    @property
    def total(self) -> float:
        return float(self.arrived[-1])

    def share_by(self, age: float) -> float:
        return float(np.interp(age, self.ages, self.arrived)) / self.total

    def age_of(self, share: float) -> int:
        return int(self.ages[self.arrived.searchsorted(share * self.total)])

    def by(self, clock: float, edges: Ints) -> Floats:
        """Gives the number of labels that had come by the age that each period has at `clock`.

        The number is averaged over the period, whose rows differ in age.
        """
        ages = clock - edges[:-1] - np.diff(edges) * _THROUGH_THE_PERIOD
        return np.asarray(np.interp(ages, self.ages, self.arrived, left=0).mean(axis=0))


@dataclass(frozen=True)
class CountsAsOf:
    """A count cube as the detectors see it at the moment `now`. `k` is always a class's index."""

    cube: CountCube
    policy: LabelPolicy
    now: float
    final_until: Floats
    """An instant for each day, such that the day's hours that end by then are final."""
    label_times: LabelTimes
    _outcomes: dict[int, Outcomes] = field(default_factory=dict, init=False)

    @property
    def flagged_clock(self) -> float | None:
        """Gives the time of the newest label on a flagged row, if labels have times."""
        return self.label_times.last_flagged if self.policy.binary else self.label_times.last

    @property
    def unflagged_clock(self) -> float | None:
        return self.label_times.last_unflagged if self.policy.binary else self.label_times.last

    @cached_property
    def today(self) -> int:
        """Gives the index of the running day. Arrays by day include it, but no daily chart does."""
        return int(self.cube.days.searchsorted(self.now, side="right")) - 1

    @cached_property
    def this_hour(self) -> int:
        return int(self.cube.hours.searchsorted(self.now, side="right")) - 1

    @cached_property
    def days(self) -> Ints:
        return self.cube.days[: self.today + 2]

    @cached_property
    def horizon(self) -> int:
        """Gives the index of the first day that a pass replays."""
        return max(0, self.today - REFERENCE_DAYS - math.ceil(self.policy.maturity / DAY))

    @cached_property
    def final(self) -> Bools:
        return self.days[1:] <= self.final_until[: self.today + 1]

    @cached_property
    def rows(self) -> Floats:
        return np.asarray(self.cube.daily[..., : self.today + 1].sum(axis=(0, 1)))

    def day_of(self, instant: float) -> int:
        return max(0, int(self.days.searchsorted(instant, side="right")) - 1)

    def daily_flags(
        self, k: int, group: int | None = None, policy: LabelPolicy | None = None
    ) -> Flags:
        counts = self.cube.daily if group is None else self.cube.grouped[group]
        negative = (policy or self.policy).silence_is_negative[k]
        day = np.arange(self.today + 1)
        return _flags(self.days, day, counts[k, :, : self.today + 1], self.final, negative)

    def hourly_flags(self, k: int, first_day: int) -> Flags:
        """Counts the flags of class `k` in each hour that has ended, from `first_day` on."""
        hours = self._hours(first_day)
        edges, day = self.cube.hours[hours.start : hours.stop + 1], self.cube.day_of_hour[hours]
        final, negative = edges[1:] <= self.final_until[day], self.policy.silence_is_negative[k]
        return _flags(edges, day, self.cube.hourly[k, :, hours], final, negative)

    def hourly_rows(self, first_day: int) -> Floats:
        """Counts all rows, even with no decision, in each ended hour from `first_day` on."""
        hours = self._hours(first_day)
        decided = self.cube.hourly[..., hours].sum(axis=(0, 1))
        return np.asarray(decided + self.cube.undecided_hourly[hours])

    def outcomes(self, k: int) -> Outcomes:
        if k not in self._outcomes:
            self._outcomes[k] = self._count_outcomes(k)
        return self._outcomes[k]

    def _count_outcomes(self, k: int) -> Outcomes:
        decided, weights, open_rows = self._columns
        positives = self.cube.matrix[k, :, : self.today + 1] * weights
        rest = np.arange(len(decided)) != k
        hits, misses = positives[k], positives[rest].sum(axis=0)
        open_rest = open_rows[rest].sum(axis=0)
        settled = METRICS["base_rate"].is_settled(open_rows[k] + open_rest, hits + misses)
        settled[self.today] = False
        return Outcomes(self.rows, decided[k], hits, misses, open_rows[k], open_rest, settled)

    def curve(self, k: int, outcome: int, days: Ints) -> DelayCurve:
        """Gives the delay curve of class `k`'s RIGHT, WRONG or MISSED labels on these days."""
        arrived = self.cube.delays[k, outcome, days].sum(axis=0).cumsum()
        return DelayCurve(self.cube.ages, np.concatenate([[0], arrived]))

    def share_seen(self, k: int, outcomes: Outcomes, *, misses_only: bool = False) -> Floats:
        """Gives the share of a class's positives that is due to have a label by now, by day."""
        days = outcomes.latest_settled
        feeds = [(MISSED, self.unflagged_clock, outcomes.misses)]
        if not misses_only:
            feeds.append((RIGHT, self.flagged_clock, outcomes.hits))
        seen, young = np.zeros(self.today + 1), self.days[self.horizon :]
        for outcome, clock, _ in feeds:
            if clock is not None:
                seen[self.horizon :] += self.curve(k, outcome, days).by(clock, young)
        seen /= max(1, sum(positives[days].sum() for *_, positives in feeds))
        return np.where(outcomes.settled, 1, np.minimum(seen, 1))

    @cached_property
    def _columns(self) -> tuple[Floats, Floats, Floats]:
        """Gives the rows, the weight of a labelled row and the open rows, as [predicted, day]."""
        right, wrong, silent, bad = self.cube.daily[..., : self.today + 1].swapaxes(0, 1)
        labelled, negative = right + wrong, self.policy.silence_is_negative[:, None]
        voiced = self.final & ~negative & (labelled > 0)
        weights = self.policy.weights(labelled.T, (silent * self.final).T).T
        open_rows = bad + silent * ~(voiced | (self.final & negative))
        return labelled + silent + bad, weights, open_rows

    def _hours(self, first_day: int) -> slice:
        return slice(int(self.cube.hours.searchsorted(self.days[first_day])), self.this_hour)


def latest(days: Bools, count: int = REFERENCE_DAYS) -> Ints:
    """Gives the indexes of the last `count` days for which `days` is true."""
    return np.flatnonzero(days)[-count:]


def _flags(edges: Ints, day: Ints, counts: Floats, final: Bools, negative: bool) -> Flags:
    right, wrong, no_label, bad = counts
    silent = no_label * final
    pending = no_label - silent + bad
    if negative:
        wrong, silent = wrong + silent, np.zeros_like(silent)
    return Flags(edges, day, right, wrong, pending, silent, final)
