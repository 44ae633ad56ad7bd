"""A ledger at one moment, with maturity and the `unlabelled` rule applied."""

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
_THROUGH_THE_SLOT = np.array([[1], [3], [5], [7]]) / 8


class Flags(NamedTuple):
    """The predictions of one class, by hour or by day."""

    edges: Ints
    day: Ints
    right: Floats
    wrong: Floats
    pending: Floats
    """Waiting for a label, or with one that is no class."""
    silent: Floats
    """Final, with no label and no assumption."""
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
    """One class against the rest, by day. In final days, sampled rows stand for silent ones."""

    rows: Floats
    flagged: Floats
    hits: Floats
    misses: Floats
    open_flagged: Floats
    open_rest: Floats
    settled: Bools

    @property
    def latest_settled(self) -> Ints:
        return latest(self.settled & (self.rows > 0))


class DelayCurve(NamedTuple):
    """How many labels of some kind had come by each age."""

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
        """The same, averaged over each slot, at the age that it has on `clock`."""
        ages = clock - edges[:-1] - np.diff(edges) * _THROUGH_THE_SLOT
        return np.asarray(np.interp(ages, self.ages, self.arrived, left=0).mean(axis=0))


@dataclass(frozen=True)
class CountsAsOf:
    cube: CountCube
    policy: LabelPolicy
    now: float
    final_until: Floats
    """By day: its hours that end by this instant are final."""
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
        """The running day. Arrays by day include it, but no chart scores it."""
        return int(self.cube.days.searchsorted(self.now, side="right")) - 1

    @cached_property
    def this_hour(self) -> int:
        return int(self.cube.hours.searchsorted(self.now, side="right")) - 1

    @cached_property
    def days(self) -> Ints:
        return self.cube.days[: self.today + 2]

    @cached_property
    def horizon(self) -> int:
        """The first day that a pass replays."""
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
        """The closed hours from `first_day` on."""
        hours = self._hours(first_day)
        edges, day = self.cube.hours[hours.start : hours.stop + 1], self.cube.day_of_hour[hours]
        final, negative = edges[1:] <= self.final_until[day], self.policy.silence_is_negative[k]
        return _flags(edges, day, self.cube.hourly[k, :, hours], final, negative)

    def hourly_rows(self, first_day: int) -> Floats:
        """With those that have no decision."""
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
        arrived = self.cube.delays[k, outcome, days].sum(axis=0).cumsum()
        return DelayCurve(self.cube.ages, np.concatenate([[0], arrived]))

    def share_seen(self, k: int, outcomes: Outcomes, *, misses_only: bool = False) -> Floats:
        """By day: how much of a class's positives is due to have a label by now."""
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
        """[predicted, day]: rows, the weight of a labelled one, and open rows."""
        right, wrong, silent, bad = self.cube.daily[..., : self.today + 1].swapaxes(0, 1)
        labelled, negative = right + wrong, self.policy.silence_is_negative[:, None]
        voiced = self.final & ~negative & (labelled > 0)
        weights = self.policy.weights(labelled.T, (silent * self.final).T).T
        open_rows = bad + silent * ~(voiced | (self.final & negative))
        return labelled + silent + bad, weights, open_rows

    def _hours(self, first_day: int) -> slice:
        return slice(int(self.cube.hours.searchsorted(self.days[first_day])), self.this_hour)


def latest(days: Bools, count: int = REFERENCE_DAYS) -> Ints:
    return np.flatnonzero(days)[-count:]


def _flags(edges: Ints, day: Ints, counts: Floats, final: Bools, negative: bool) -> Flags:
    right, wrong, no_label, bad = counts
    silent = no_label * final
    pending = no_label - silent + bad
    if negative:
        wrong, silent = wrong + silent, np.zeros_like(silent)
    return Flags(edges, day, right, wrong, pending, silent, final)
