"""A count cube as of one moment, with maturity and the `unlabelled` setting applied."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.calendar import DAY
from monitor.core.labels import LabelPolicy, LabelTimes
from monitor.drift.contradictions import Contradiction
from monitor.drift.cube import BAD, MISSED, OVERTURNED, RIGHT, SILENT, WRONG, CountCube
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

    @property
    def labelled(self) -> Floats:
        return self.right + self.wrong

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
        return self.age_by(share * self.total)

    def age_by(self, labels: float) -> int:
        """Gives the age by which so many labels had come, or all of them if there are fewer."""
        return int(self.ages[self.arrived.searchsorted(min(labels, self.total))])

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
    contradictions: Sequence[Contradiction] = ()
    """The unlabelled rows that these put in doubt stay open, though they are final."""
    _outcomes: dict[int, Outcomes] = field(default_factory=dict, init=False)

    @property
    def flagged_clock(self) -> float | None:
        """Gives the time of the newest label on a flagged row, if labels have times."""
        times = self.label_times
        newest = times.last_flagged if self.policy.binary else times.last
        return self._held(newest) if self.policy.unlabelled == "negative" else newest

    @property
    def unflagged_clock(self) -> float | None:
        times = self.label_times
        return self._held(times.last_unflagged if self.policy.binary else times.last)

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
        return max(0, self.today - days_replayed(self.policy.maturity))

    @cached_property
    def final(self) -> Bools:
        return self.days[1:] <= self.final_until[: self.today + 1]

    @cached_property
    def rows(self) -> Floats:
        return np.asarray(self.cube.daily[..., : self.today + 1].sum(axis=(0, 1)))

    def day_of(self, instant: float) -> int:
        return max(0, int(self.days.searchsorted(instant, side="right")) - 1)

    def daily_flags(self, k: int) -> Flags:
        """Counts all flags of class `k` on each day, by their newest labels."""
        day = np.arange(self.today + 1)
        return self._flags(k, self.days, day, self.cube.daily[k][:, day], self.policy)

    def daily_verdicts(
        self, k: int, group: int | None = None, policy: LabelPolicy | None = None
    ) -> Flags:
        """Counts the flags of class `k` on each day, as the precision detectors judge them.

        Retries are left out, and a flag that was ever labelled wrong is wrong. A young day has had
        no time for corrections, so only that makes it comparable with an old one.
        """
        cube, day = self.cube, np.arange(self.today + 1)
        counts = cube.daily_verdicts if group is None else cube.verdicts_by_group[group]
        return self._flags(k, self.days, day, counts[k][:, : len(day)], policy or self.policy)

    def hourly_verdicts(self, k: int, first_day: int) -> Flags:
        """Counts them likewise in each hour that has ended, from `first_day` on."""
        hours = self.hours_from(first_day)
        edges, day = self.cube.hours[hours.start : hours.stop + 1], self.cube.day_of_hour[hours]
        return self._flags(k, edges, day, self.cube.hourly_verdicts[k, :, hours], self.policy)

    def overturned_share(self, k: int) -> float:
        """Gives the share of wrong verdicts that were later overturned, on the last final days."""
        if self._first_labels_are_placeholders[k]:
            return 0
        counts = self.cube.daily_verdicts[k][:, latest(self.final)].sum(axis=1)
        return float(counts[OVERTURNED] / max(counts[OVERTURNED] + counts[WRONG], 1))

    def hourly_unflagged(self, k: int, first_day: int) -> Floats:
        """Counts the rows that were predicted as any other class, in the same hours."""
        counts = self.cube.hourly[..., self.hours_from(first_day)]
        return np.asarray(counts.sum(axis=(0, 1)) - counts[k].sum(axis=0))

    def hourly_rows(self, first_day: int) -> Floats:
        """Counts all rows, even with no decision, in each ended hour from `first_day` on."""
        hours = self.hours_from(first_day)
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
        doubted = silent * self.final * (self.days[:-1] > self._doubted_since[:, None])
        silent, bad = silent - doubted, bad + doubted
        labelled, negative = right + wrong, self.policy.silence_is_negative[:, None]
        voiced = self.final & ~negative & (labelled > 0)
        weights = self.policy.weights(labelled.T, (silent * self.final).T).T
        open_rows = bad + silent * ~(voiced | (self.final & negative))
        return labelled + silent + bad, weights, open_rows

    def hours_from(self, first_day: int) -> slice:
        """Gives the indexes of the hours that have ended, from the start of a day on."""
        return slice(int(self.cube.first_hour[first_day]), self.this_hour)

    @cached_property
    def _doubted_since(self) -> Floats:
        since = np.full(len(self.policy.classes), np.inf)
        for found in self.contradictions:
            since[list(found.silent)] = np.minimum(since[list(found.silent)], found.since)
        return since

    @cached_property
    def _first_labels_are_placeholders(self) -> Bools:
        """Says for each class whether most of its right flags were first labelled wrong."""
        counts = self.cube.daily_verdicts[..., latest(self.rows > 0)].sum(axis=-1)
        return np.asarray(counts[:, OVERTURNED] > counts[:, RIGHT])

    def _held(self, clock: float | None) -> float | None:
        return clock and min(clock, self.label_times.behind_since or clock)

    def _flags(self, k: int, edges: Ints, day: Ints, counts: Floats, policy: LabelPolicy) -> Flags:
        final = edges[1:] <= self.final_until[day]
        right, wrong = counts[RIGHT], counts[WRONG]
        silent = counts[SILENT] * (final & (edges[:-1] <= self._doubted_since[k]))
        pending = counts[SILENT] - silent + counts[BAD]
        if len(counts) > OVERTURNED and self._first_labels_are_placeholders[k]:
            right, pending, wrong = (
                right + counts[OVERTURNED],
                pending + wrong * ~final,
                wrong * final,
            )
        elif len(counts) > OVERTURNED:
            wrong = wrong + counts[OVERTURNED]
        if policy.silence_is_negative[k]:
            wrong, silent = wrong + silent, np.zeros_like(silent)
        return Flags(edges, day, right, wrong, pending, silent, final)


def days_replayed(maturity: float) -> int:
    """Gives how many days before today each pass judges anew."""
    return REFERENCE_DAYS + math.ceil(maturity / DAY)


def latest(days: Bools, count: int = REFERENCE_DAYS) -> Ints:
    """Gives the indexes of the last `count` days for which `days` is true."""
    return np.flatnonzero(days)[-count:]
