"""A replay of history through the detectors, with each label arriving when it did."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from monitor.core.alerts import Acceptance, Alert, AlertPolicy
from monitor.core.calendar import DAY
from monitor.drift.detectors import ALERTS, run_detectors
from monitor.drift.timeline import Timeline

ACCEPTED_AFTER = 90 * DAY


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
    by_group: bool = True,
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
        after = run_detectors(timeline.at(now), alerting, acceptances, alerts, only, by_group)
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
        if last == end or timeline.changes_between(first - 2 * DAY, last):
            search([*hours[(hours > first) & (hours < last)].tolist(), last])
        for alert in alerts:
            overdue = alert.is_open and last - alert.opened_at >= ACCEPTED_AFTER
            if overdue and not (alert.against_target or alert.mitigated):
                acceptances.append(Acceptance.of(alert))
    return alerts
