"""Which stretches of time a feed of labels has not delivered.

Where silence means "negative", a label that was lost turns a positive into a negative. So the days
that should have had such labels must wait. Labels that are only a sample need no such test, as
fewer of them only change their weights.

There are three ways to tell, of which each is for what the others cannot see: the feed began after
the predictions did; a run of days is short of labels of every delay; or, where labels come too
quickly to have many delays, some predictions have far too few.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.core.alerts import LABELS_STALLED, Acceptance
from monitor.core.arrays import Bools, Floats, robust_spread
from monitor.core.calendar import DAY
from monitor.core.cube import MISSED, RIGHT, WRONG, CountCube
from monitor.core.labels import LabelFeed, LabelPolicy, Shortfall
from monitor.labels.delays import DelayCurve
from monitor.labels.losses import LIMIT, Loss, emptiest, losses
from monitor.labels.triangle import Triangle

_NEGLIGIBLE = 0.01  # of a day's labels
_FAR_TOO_FEW, _NEXT_TO_NONE = 0.25, 0.05  # of the labels that are due
_LABELS_TO_SHOW_A_STEP = 30
_WEEK = 7 * 24
_FEWEST_WEEKS = 2
_STANDARD_DEVIATIONS = 4
_IMAGINARY_LABELS = 5  # pull the rate of a thin hour of the week toward that of all hours
_MOST_STRETCHES = 20
_LEEWAY = 3 * DAY  # each pass finds a stretch afresh, so its start may move


def shortfalls(cube: CountCube, policy: LabelPolicy, clocks: Floats) -> tuple[Shortfall, ...]:
    """Finds the stretches in which any of a model's feeds fell short, oldest first.

    `clocks` has the label clock of each day up to today, which is NaN where it has not started.
    """
    if np.isnan(clocks).all():
        return ()
    read_as_negative = (feed for feed in policy.feeds if feed.silent_classes and not feed.complete)
    return _joined(
        x for feed in read_as_negative for x in _Deliveries(cube, feed, clocks).missing()
    )


def as_accepted(
    found: Iterable[Shortfall], acceptances: Iterable[Acceptance]
) -> tuple[Shortfall, ...]:
    """Applies what users have said: that some labels are lost for good, or that none is missing."""
    kept = list(_joined(found))
    for said in (accepted for accepted in acceptances if accepted.alert == LABELS_STALLED):
        for i, one in enumerate(kept):
            since, until = one.since or 0, one.until or math.inf
            if said.until is not None and said.since < until and since < said.until:
                kept[i] = replace(one, accepted=True)
            elif said.until is None and since - _LEEWAY <= said.since < until:
                is_all_of_it = said.since <= since + _LEEWAY
                kept[i] = replace(one, until=since if is_all_of_it else said.since)
    return tuple(one for one in kept if one.until is None or one.until > (one.since or 0))


def _joined(found: Iterable[Shortfall]) -> tuple[Shortfall, ...]:
    """Makes one stretch of any that overlap."""
    joined: list[Shortfall] = []
    for one in sorted(found, key=lambda one: one.since or 0):
        if not joined or (joined[-1].until or math.inf) < (one.since or 0):
            joined.append(one)
            continue
        last = joined.pop()
        until = last.until and one.until and max(last.until, one.until)
        longest = last.longest_delay and one.longest_delay
        joined.append(
            Shortfall(
                since=last.since,
                until=until,
                lost=last.lost and one.lost and min(last.lost, one.lost),
                shortest_delay=min(last.shortest_delay, one.shortest_delay),
                longest_delay=longest and max(last.longest_delay or 0, longest),
            )
        )
    return tuple(joined)


@dataclass(frozen=True)
class _Deliveries:
    """One feed's positive labels, on the rows whose silence it reads as a negative."""

    cube: CountCube
    feed: LabelFeed
    clocks: Floats

    def missing(self) -> Iterator[Shortfall]:
        triangle = self._triangle
        if triangle.labels.any():
            if (begins := self._late_start()) is not None:
                yield Shortfall(None, self._time_of(begins + 1), lost=1)
                triangle = triangle.without(triangle.between(0, begins + 1))
            yield from map(self._as_shortfall, losses(triangle))
        if not self._can_show_a_step:
            yield from self._with_far_too_few()

    @cached_property
    def _classes(self) -> list[int]:
        return list(self.feed.silent_classes)

    @cached_property
    def _clock(self) -> float:
        return float(np.nanmax(self.clocks))

    @cached_property
    def _delays(self) -> Floats:
        """Gives the labels as [predicted class, day, age]."""
        kinds = np.array([MISSED, RIGHT])[self._classes]
        return np.asarray(self.cube.delays[1, kinds, : len(self.clocks)])

    @cached_property
    def _triangle(self) -> Triangle:
        cube, days = self.cube, len(self.clocks)
        whole_days = np.flatnonzero(cube.ages[:-1] % DAY == 0)
        by_day = np.add.reduceat(self._delays, whole_days, axis=-1)
        width = min(math.ceil(self.feed.maturity / DAY) + 1, by_day.shape[-1] - 1)
        # A prediction at the end of its day, with a delay at the end of its step, takes longest.
        all_in = cube.days[:days, None] + (np.arange(width) + 2) * DAY
        return Triangle(
            labels=by_day[..., :width],
            overdue=by_day[..., width:].sum(axis=-1),
            rows=cube.daily[self._classes, :, :days].sum(axis=1),
            closed=all_in <= self.clocks[:, None],
        )

    @cached_property
    def _curve(self) -> DelayCurve:
        """Gives the delays of the labels of the days that have matured, or else of all days."""
        has_matured = self._triangle.closed[:, -1]
        days = has_matured if self._delays[:, has_matured].any() else slice(None)
        in_time = self.cube.ages[:-1] <= self.feed.maturity
        return DelayCurve.of(self.cube.ages, self._delays[:, days].sum(axis=(0, 1)) * in_time)

    @property
    def _can_show_a_step(self) -> bool:
        """Says whether enough of a day's labels come before any given day, and enough after."""
        labels = self._triangle.counts.sum(axis=0)
        before = labels.sum(axis=0).cumsum() / max(labels.sum(), 1)
        a_day = labels.sum() / max(labels.any(axis=1).sum(), 1)
        return bool(a_day * before @ (1 - before) >= _LABELS_TO_SHOW_A_STEP)

    @property
    def _spread_of_delays(self) -> float:
        return self._curve.age_of(0.75) - self._curve.age_of(0.25) if self._curve.total else 0

    def _late_start(self) -> int | None:
        """Finds the day of the first label, if the days that had matured by then have next to none.

        If they do have labels, those were loaded when the feed began.
        """
        triangle = self._triangle
        begins = int((triangle.by_diagonal(triangle.labels) > 0).argmax())
        early = np.arange(triangle.days) + triangle.closed.shape[1] <= begins
        labels = (triangle.labels.sum(axis=-1) + triangle.overdue).sum(axis=0)
        share = triangle.rows[:, early].sum() / max(triangle.rows.sum(), 1)
        if not 0 < share < 1 or labels[early].sum() > _NEXT_TO_NONE * share * labels.sum():
            return None
        return begins if -labels[~early].sum() * math.log(1 - share) > LIMIT else None

    def _time_of(self, diagonal: float) -> float:
        """Gives the time at which labels begin to fall mostly on a diagonal."""
        return float(self.cube.days[0] + (diagonal + 0.5) * DAY)

    def _as_shortfall(self, loss: Loss) -> Shortfall:
        since = self._time_of(loss.first - 0.5) if loss.first else None
        until = self._time_of(loss.end + 0.5) if loss.end < self._triangle.last_closed else None
        return self._with_its_delays(Shortfall(since, until, round(1 - loss.delivered, 2)))

    def _with_its_delays(self, found: Shortfall) -> Shortfall:
        """Narrows a shortfall to the predictions of which it can have taken more than a trace."""
        if not self._curve.total or found.since is None:
            return found
        trace = _NEGLIGIBLE / (found.lost or 1)
        shortest, longest = (self._curve.age_of(share) for share in (trace, 1 - trace))
        return replace(found, shortest_delay=max(0, shortest - DAY), longest_delay=longest)

    def _with_far_too_few(self) -> Iterator[Shortfall]:
        """Finds the runs of hours whose predictions have under a quarter of the labels due.

        Without delays to go by, a smaller loss cannot be told from a fall in the base rate.
        """
        edges, came, due = self._by_hour()
        usable = due > 0
        for _ in range(_MOST_STRETCHES):
            first, end, gain = emptiest(came * usable, due * usable, _NEXT_TO_NONE * 2)
            if gain < LIMIT:
                return
            inside = usable & (np.arange(len(due)) >= first) & (np.arange(len(due)) < end)
            # What comes after a time with few labels may as well be a rise.
            most = _FAR_TOO_FEW if came[:first].any() else _NEXT_TO_NONE
            delivered = float(came[inside].sum() / due[inside].sum())
            usable &= ~inside
            if edges[end] - edges[first] < self._spread_of_delays:
                continue  # a fault of the feed would have touched more days than that
            if delivered > most or not _is_beyond_the_usual_swings(came, due, inside, usable):
                continue
            # Labels with no time may have taken anything up to the maturity.
            delays = [self._curve.age_of(0.5)] * 2 if self._curve.total else [0, self.feed.maturity]
            since = float(edges[first] + delays[0]) if came[:first].any() else None
            goes_on = due[end:].sum() < LIMIT
            until = None if goes_on else float(edges[end] + delays[1])
            found = Shortfall(since, until, round(1 - delivered, 2))
            yield self._with_its_delays(found)

    def _by_hour(self) -> tuple[Floats, Floats, Floats]:
        """Gives the edges of the hours, their predictions' labels, and the labels due by now."""
        cube, classes = self.cube, self._classes
        hours = int(cube.hours.searchsorted(self._clock, side="right")) - 1
        edges, clocks = (
            cube.hours[: max(hours, 0) + 1],
            self.clocks[cube.day_of_hour[: max(hours, 0)]],
        )
        counts = cube.hourly[classes, :, : len(clocks)]
        came = counts[np.arange(len(classes)), np.array([WRONG, RIGHT])[classes]].sum(axis=0)
        clocks = np.nan_to_num(clocks)
        if self._curve.total:
            seen = self._curve.by(clocks, edges) / self._curve.total
        else:  # labels with no time are only known to be due by the maturity
            seen = np.asarray(edges[1:] <= clocks - self.feed.maturity, dtype=float)
        came, rows = came * (seen > 0), counts.sum(axis=(0, 1)) * seen

        week, hour_of_week = np.divmod(np.arange(len(rows)), _WEEK)
        weekly, weekly_rows = np.bincount(week, came), np.bincount(week, rows)
        telling = (weekly > 0) & (weekly_rows > weekly_rows.max(initial=0) / 10)
        if telling.sum() < _FEWEST_WEEKS:
            return edges.astype(float), came, 0 * rows
        due = rows * np.median(weekly[telling] / weekly_rows[telling])
        found, expected = (np.bincount(hour_of_week, x * telling[week]) for x in (came, due))
        rhythm = (found + _IMAGINARY_LABELS) / (
            expected * found.sum() / expected.sum() + _IMAGINARY_LABELS
        )
        return edges.astype(float), came, np.asarray(due * rhythm[hour_of_week])


def _is_beyond_the_usual_swings(came: Floats, due: Floats, inside: Bools, rest: Bools) -> bool:
    """Says whether the hours `inside` have far fewer labels than other runs as long, up to a week.

    Positives that come in spells often stay away for days.
    """
    run = np.arange(len(due)) // min(int(inside.sum()), _WEEK)
    found, expected = (np.bincount(run, x * rest) for x in (came, due))
    usable = expected > expected.max() / 10
    if not usable.any():
        return False
    swings = np.log((found[usable] + 0.5) / (expected[usable] + 0.5))
    middle = np.median(swings)
    spread = robust_spread(swings - middle)
    own = math.log((came[inside].sum() + 0.5) / (due[inside].sum() + 0.5))
    return bool(own < middle - _STANDARD_DEVIATIONS * spread)
