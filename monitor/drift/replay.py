"""A replay of history through the detectors, with each label arriving when it did."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.core.alerts import ALERTS, Acceptance, Alert, AlertPolicy
from monitor.core.arrays import Ints
from monitor.core.calendar import DAY, HOUR
from monitor.core.counts import PENDING
from monitor.core.labels import LabelPolicy, LabelTimes
from monitor.drift.as_of import CountsAsOf
from monitor.drift.cube import CountCube
from monitor.drift.detectors.run import run_detectors

ACCEPTED_AFTER = 90 * DAY
WHOLE_MODEL = -1


class Changes(NamedTuple):
    """A log of changes to a count cube, with an element of each array for each change.

    From `known_at` on, `n` more predictions made at `time` are in this cell; `n` may be < 0.

    A prediction enters with no label, and each label then moves it from one cell to another.
    """

    known_at: Ints
    group: Ints
    time: Ints
    predicted: Ints
    actual: Ints
    n: Ints

    def pick(self, rows: slice | Ints) -> "Changes":
        return Changes(*(column[rows] for column in self))


@dataclass
class Timeline:
    """A count cube that can be wound to any moment, forward or back."""

    cube: CountCube
    changes: Changes
    policy: LabelPolicy
    _applied: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        changes = self.changes = self.changes.pick(self.changes.known_at.argsort(kind="stable"))
        labels = (changes.group == WHOLE_MODEL) & (changes.actual != PENDING) & (changes.n > 0)
        feeds = labels, labels & (changes.predicted == 1), labels & (changes.predicted == 0)
        self._arrivals = [changes.known_at[feed] for feed in feeds]

    def at(self, now: int) -> CountsAsOf:
        due = int(self.changes.known_at.searchsorted(now, side="right"))
        first, last = sorted((self._applied, due))
        self._apply(self.changes.pick(slice(first, last)), 1 if due >= self._applied else -1)
        self._applied = due

        policy, times = self.policy, self._label_times(now)
        has_label = np.asarray(self.cube.matrix.any(axis=(0, 1)))
        clock = policy.clock(times, now)
        final_until = policy.final_until(clock, times, self.cube.days[1:], has_label)
        return CountsAsOf(self.cube, policy, now, final_until, times)

    def _label_times(self, now: int) -> LabelTimes:
        def newest(arrivals: Ints) -> float | None:
            arrived = arrivals.searchsorted(now, side="right")
            return float(arrivals[arrived - 1]) if arrived and self.policy.timed else None

        first = float(self._arrivals[0][0]) if len(self._arrivals[0]) else None
        return LabelTimes(first, *map(newest, self._arrivals))

    def _apply(self, changes: Changes, sign: int) -> None:
        whole = changes.group == WHOLE_MODEL
        if not whole.all():
            _, group, time, predicted, actual, n = changes.pick(np.flatnonzero(~whole))
            self.cube.add_to_groups(group, time, predicted, actual, sign * n)
            changes = changes.pick(np.flatnonzero(whole))
        known_at, _, time, predicted, actual, n = changes
        self.cube.add(time, predicted, actual, sign * n)
        if self.policy.timed:
            delay = known_at - time - HOUR
            self.cube.add_delays(time, predicted, actual, delay, sign * np.maximum(n, 0))


def replay(
    timeline: Timeline,
    alerting: AlertPolicy,
    start: int,
    end: int,
    *,
    accepted: Sequence[Acceptance] = (),
    only: Collection[str] = ALERTS,
    stride: int = DAY,
    describe: bool = True,
) -> list[Alert]:
    """Gives the alerts that a pass at every hour from `start` to `end` would have raised.

    A pass replays all recent windows, so one every `stride` seconds finds the same alerts. Only
    where it finds something is the stride searched for the hour at which that was first known.
    """
    alerts: list[Alert] = []
    acceptances = list(accepted)

    def search(moments: list[int]) -> None:
        nonlocal alerts
        now = moments[-1]
        after = run_detectors(timeline.at(now), alerting, acceptances, alerts, only)
        if after.alerts == alerts and (now < end or not describe):
            return
        if len(moments) > 1:
            search(moments[: len(moments) // 2])
            search(moments[len(moments) // 2 :])
            return
        for detector in after.detectors:
            if describe and detector.alerts:
                detector.describe()
        alerts = after.alerts

    hours = timeline.cube.hours
    for first, last in pairwise([start, *range(start + stride, end, stride), end]):
        # A day that has had rows changes once more, when it closes.
        if last == end or np.diff(
            timeline.changes.known_at.searchsorted([first - 2 * DAY, last + 1])
        ):
            search([*hours[(hours > first) & (hours < last)].tolist(), last])
        for alert in alerts:
            overdue = alert.is_open and last - alert.opened_at >= ACCEPTED_AFTER
            if overdue and not alert.against_target:
                acceptances.append(Acceptance.of(alert))
    return alerts
