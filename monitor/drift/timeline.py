"""A count cube that can be wound to any moment, and then shows what a pass would have seen."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Bools, Ints
from monitor.core.calendar import HOUR
from monitor.core.counts import PENDING
from monitor.core.cube import SILENT, CountCube, Part, Rows
from monitor.core.labels import LabelPolicy, LabelTimes
from monitor.labels.as_of import CountsAsOf
from monitor.labels.contradictions import ENOUGH_ROWS, Contradiction, of_delays, of_silence
from monitor.labels.delivery import shortfalls
from monitor.labels.weights import DailyWeights


class Changes(NamedTuple):
    """A log of changes to one part of a count cube: from `known_at` on, it has these rows too.

    A prediction enters with no label. Each label then moves it from one cell to another, by way of
    a negative count for the cell that it leaves.
    """

    known_at: Ints
    rows: Rows

    def in_order(self) -> "Changes":
        order = self.known_at.argsort(kind="stable")
        return Changes(self.known_at[order], self.rows.pick(order))

    def between(self, start: float, end: float) -> Rows:
        """Gives the changes after `start` and up to `end`, of a log that is in order."""
        return self.rows.pick(slice(*self.known_at.searchsorted([start, end], side="right")))


@dataclass
class Timeline:
    cube: CountCube
    changes: Mapping[Part, Changes]
    policy: LabelPolicy
    dated: Bools | None = None
    """Which of the cube's days have predictions with no time of day, and so mature as a whole."""
    weights: DailyWeights | None = None
    """What the labels of each day stand for, once that day is final."""
    _now: int = field(default=-(2**62), init=False)

    def __post_init__(self) -> None:
        self.changes = {part: log.in_order() for part, log in self.changes.items()}
        known_at, cells = self.changes["cells"]
        labels = (cells.actual != PENDING) & (cells.n > 0)
        feeds = labels, labels & (cells.predicted == 1), labels & (cells.predicted == 0)
        self._arrivals = [known_at[feed] for feed in feeds]
        delays = self.changes["delays"].rows
        self._has_late_labels = (
            delays.n[delays.key * HOUR > self.policy.maturity].clip(min=0).sum() >= ENOUGH_ROWS
        )

    def at(self, now: int) -> CountsAsOf:
        for part, log in self.changes.items():
            rows = log.between(*sorted((self._now, now)))
            sign = 1 if now >= self._now else -1
            self.cube.add(part, rows._replace(n=sign * rows.n, retries=sign * rows.retries))
        self._now = now

        observed = self._matured(self._label_times())
        return replace(observed, contradictions=list(self._contradictions(observed)))

    def changes_between(self, start: float, end: float) -> bool:
        return bool(len(self.changes["cells"].between(start, end).n))

    def _label_times(self) -> LabelTimes:
        def newest(arrivals: Ints) -> float | None:
            arrived = arrivals.searchsorted(self._now, side="right")
            return float(arrivals[arrived - 1]) if arrived and self.policy.timed else None

        first = float(self._arrivals[0][0]) if len(self._arrivals[0]) else None
        return LabelTimes(first, *map(newest, self._arrivals))

    def _matured(self, times: LabelTimes) -> CountsAsOf:
        policy, ends = self.policy, self.cube.days[1:]
        has_label = np.asarray(self.cube.matrix.any(axis=(0, 1)))
        clock = policy.clock(times, self._now)
        final_until = policy.final_until(clock, times, ends, has_label)
        if self.dated is not None:
            final_until = np.where(self.dated & (final_until < ends), -np.inf, final_until)
        clocks = np.full(self.cube.days.searchsorted(self._now, side="right"), clock, dtype=float)
        missing = shortfalls(self.cube, policy, clocks)
        return CountsAsOf(
            self.cube,
            policy,
            self._now,
            final_until,
            times,
            shortfalls=missing,
            weights=self.weights,
        )

    def _contradictions(self, observed: CountsAsOf) -> Iterator[Contradiction]:
        cube, policy = self.cube, self.policy
        if policy.binary:
            silent = cube.daily[:, SILENT, : observed.today + 1]
            labelled = cube.matrix.sum(axis=-1)
            yield from of_silence(policy, labelled, silent[1] @ observed.final, silent[0].sum())
        clock = policy.clock(observed.label_times, self._now)
        if clock and self._has_late_labels:
            delays = self.changes["delays"].between(-np.inf, self._now)
            day = cube.day(delays.time)
            final = delays._replace(time=cube.days[day]).pick(np.flatnonzero(observed.final[day]))
            dated = self.dated is not None and bool(self.dated.any())
            yield from of_delays(policy, final, clock, dated=dated)
