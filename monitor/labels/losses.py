"""Finding the days on which a feed lost labels.

A change in the world, such as less fraud, runs along a prediction day of the run-off triangle: it
touches that day's labels at every delay. A fault of the feed runs along a diagonal: it touches
predictions of every age at once. So a loss is a run of diagonals that a likelihood ratio test finds
to have only a share of their labels, given each prediction day's own total.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitor.core.arrays import Bools, Floats, Ints
from monitor.labels.triangle import TINY, Triangle

LIMIT = 12
"""The log-likelihood ratio that shows a loss. Every run of days is tried, on every pass."""

# Further log-likelihood ratios.
_SOME_EVIDENCE, _CLEAR_EVIDENCE = 2.5, 8  # of what is tested only once for a run
_WORTH_A_FIT = 4  # by the quick score test
_COST_OF_AN_EDGE = 4  # so a loss is taken to last until it has clearly ended

# Shares of the labels that are due.
_SHARES_DELIVERED = np.concatenate([[0.001, 0.01, 0.025], np.arange(1, 20) / 20])
_MOST_DELIVERED = 0.85  # a smaller loss moves recall by no more than about 0.03
_NEXT_TO_NONE, _NEARLY_ALL = 0.1, 0.9
_MOSTLY_BATCHES = 0.25
_LEAST_NOISE = 0.04  # in a week's number of labels per row

_BURSTS_TO_OVERLOOK, _DAYS_AROUND_A_BURST = 3, 7
_DAYS_WITH_ONE_TILT = 2
_NEWTON_STEPS, _RIDGE = 4, 0.1
_MOST_ROUNDS = 20


class Loss(NamedTuple):
    """The diagonals from `first` up to but not including `end` have a share of their labels."""

    first: int
    end: int
    delivered: float


class _Totals(NamedTuple):
    """The number of labels per row on the days of a loss, against that on the other days."""

    missing: float
    """The share that those days lack."""
    predicted: float
    """The share that they would lack if the labels were lost."""
    noise: float
    """The standard error of `missing`, which is infinite if there are too few other days."""


def losses(triangle: Triangle) -> Iterator[Loss]:
    """Yields each run of diagonals that has lost labels, and has not made up for that since."""
    batches: list[float] = []
    labels = triangle.counts.sum()
    for _ in range(_MOST_ROUNDS):
        if len(batches) > 1 and sum(batches) > _MOSTLY_BATCHES * labels:
            return  # that is the feed's way, so its quiet days say nothing
        delays = triangle.delays()
        shares = triangle.shares(delays)
        runs = [*_emptiest_run(triangle, delays), *_likeliest_runs(triangle, shares)]
        runs += [(first, triangle.days) for first, _ in runs if first]  # it may not have ended
        tests = [_Test(triangle, shares, *run) for run in dict.fromkeys(runs)]
        # Gaps go first, as the end of one amid a smaller loss would pass for the end of both.
        tests.sort(key=lambda test: (test.delivered > _NEXT_TO_NONE, -test.gain))
        test = next((test for test in tests if test.falls_short), None)
        if test is None:
            return
        # A day's labels lie on two diagonals, so those beside the run are touched too.
        explained = triangle.between(test.first - 1, test.end + 1)
        if test.is_made_up:
            explained |= test.catching_up
            batches.append((triangle.counts * explained).sum())
        elif test.has_only_eased:
            explained = triangle.between(test.first - 1, triangle.days)
            yield Loss(test.first, triangle.days, test.delivered)
        else:
            yield Loss(test.first, test.end, test.delivered)
        triangle = triangle.without(explained)


def emptiest(came: Floats, due: Floats, share: float) -> tuple[int, int, float]:
    """Finds the run of periods that is likeliest to have had only `share` of the labels due.

    It gives the first period, the end, and the Poisson log-likelihood ratio.

    >>> emptiest(np.array([9, 0, 1, 11]), np.full(4, 10), 0.1)[:2]
    (1, 3)
    """
    total = np.append(0, ((1 - share) * due + math.log(share) * came).cumsum())
    end = int((total - np.minimum.accumulate(total)).argmax())
    first = int(total[: end + 1].argmin())
    return first, end, float(total[end] - total[first])


def _emptiest_run(triangle: Triangle, delays: Floats) -> list[tuple[int, int]]:
    """Finds a run with next to no labels. Amid a long one, no day has labels to compare."""
    came = triangle.by_diagonal(triangle.counts)
    due = triangle.by_diagonal(triangle.rows[..., None] * delays * triangle.closed)
    first, end, gain = emptiest(came, due * came.sum() / (due.sum() + TINY), _NEXT_TO_NONE)
    return [(first, end)] if gain > _WORTH_A_FIT else []


def _likeliest_runs(triangle: Triangle, shares: Floats) -> list[tuple[int, int]]:
    """Finds the short run, and the long one, that fall furthest short by Rao's score test.

    The two are kept apart because a change in how long labels take looks like a long run, and must
    not hide a short one.
    """
    days, totals = triangle.days, triangle.counts.sum(axis=-1, keepdims=True)
    width = shares.shape[-1]
    # For each cut between two diagonals: the labels before it beyond those due, and the variance.
    surplus = triangle.surplus(shares)
    before = shares.cumsum(axis=-1)
    after = totals * (before[..., -1:] - before)
    variance = np.append(0, triangle.by_diagonal(before * after))
    cost = _COST_OF_AN_EDGE * (variance > TINY)

    def evidence(first: Ints, end: Ints, covariance: Floats | float) -> Floats:
        missing = np.maximum(surplus[first] - surplus[end], 0)
        spread = np.maximum(variance[first] + variance[end] - 2 * covariance, 0) + 1
        return np.asarray(missing**2 / spread / 2)

    found = []
    cuts, lengths = np.arange(days + 1), np.arange(1, width + 1)
    covariance = np.zeros((days + 1, width))
    for length in lengths[:-1].tolist():
        both = (before[..., :-length] * after[..., length:]).sum(axis=0)
        on = triangle.diagonal[:, :-length]
        covariance[1:, length - 1] = np.bincount(on.ravel(), both.ravel())[:days]
    short = cuts[:, None], np.minimum(cuts[:, None] + lengths, days), covariance
    # A long run starts at the peak of its first edge and ends at that of its last, if it has them.
    edges = surplus / np.sqrt(variance + 1)
    firsts, ends = np.append(0, cuts[edges > 2]), np.append(cuts[edges < -2], days)
    long = firsts[:, None], np.maximum(ends, np.minimum(firsts[:, None] + width, days)), 0.0
    for first, end, shared in (short, long):
        first, end = np.broadcast_arrays(first, end)
        strength = evidence(first, end, shared)
        net = strength - cost[first] - cost[end]
        best = np.unravel_index(net.argmax(), net.shape)
        if strength[best] > _WORTH_A_FIT:
            found.append((int(first[best]), int(end[best])))
    return found


@dataclass(frozen=True)
class _Test:
    """The evidence on one run of diagonals. `usual` are the `shares` if the feed lost nothing."""

    triangle: Triangle
    usual: Floats
    first: int
    end: int

    @cached_property
    def gain(self) -> float:
        """Gives the log-likelihood ratio of a loss, less a price if the run has two edges."""
        triangle = self.triangle
        gain = triangle.log_likelihood(self._shares) - triangle.log_likelihood(self.usual)
        has_two_edges = self.first and self.end < triangle.last_closed
        return gain - _SOME_EVIDENCE if has_two_edges else gain

    @property
    def falls_short(self) -> bool:
        """Says whether the run has too few labels, and a change in their delays cannot explain it.

        Labels that come sooner or later than before tilt each day's delays, but leave no step in
        them, and leave the days' totals as they were. So there must be a clear step, or else some
        step and totals that are short too.
        """
        gain = self.gain / self._dispersion
        if self.delivered > _MOST_DELIVERED or gain < LIMIT - _SOME_EVIDENCE:
            return False
        is_total = self.delivered <= _NEXT_TO_NONE
        if is_total and not self._is_nearly_empty:
            return False  # the fit has put its labels down to delays that no other day can show
        missing, predicted, noise = self._totals
        is_long = self.end - self.first >= self._inside.shape[1] or not self.first
        lacks_labels = is_total or missing > 2 * predicted / 3 > 0
        if is_long and self.end < self.triangle.last_closed and not lacks_labels:
            return False  # a surplus after the run would explain its end as well
        with_a_step, (*_, further) = self._tilted_with_a_step
        step = (with_a_step - self._best_tilted(self.usual)[0]) / self._dispersion
        totals_agree = missing > max(predicted / 2, 3 * noise)
        is_a_fall = further + math.log(self.delivered) < 0
        if totals_agree:
            return is_a_fall and step > _SOME_EVIDENCE
        return is_a_fall and step > _CLEAR_EVIDENCE and gain > LIMIT

    @property
    def is_made_up(self) -> bool:
        """Says whether the labels were only late, as when a backlog is loaded with new times."""
        if self._is_still_catching_up:
            return False
        missing, predicted, noise = self._totals
        if missing < max(predicted / 10, 2 * noise) and self._began_as_a_delay:
            return True
        triangle, level = self.triangle, self._level_of_diagonals
        short = level - triangle.by_diagonal(triangle.labels)
        lacking = max(float(short[max(self.first - 1, 0) : self.end + 1].sum()), 0)
        late = self._bursts.sum() + self._overdue
        return bool(late > max(lacking / 2, _NEARLY_ALL * lacking - 3 * math.sqrt(lacking)))

    @property
    def has_only_eased(self) -> bool:
        """Says whether the step up at the run's end is less than the step down at its start.

        That must be clear, or else the days after the run must be short of labels too.
        """
        triangle = self.triangle
        if self.delivered <= _NEXT_TO_NONE or not self.first or self.end >= triangle.last_closed:
            return False
        after = triangle.between(self.end, triangle.days)
        unequal, (*_, level) = self._best_tilted(self._shares, self._inside, after)
        gain = unequal - self._tilted_with_a_step[0]
        came, due = map(triangle.by_diagonal, (triangle.counts, self._due * triangle.closed))
        earlier, later = (
            (came[days].sum() + 1) / (due[days].sum() + 1)
            for days in (slice(self.first), slice(self.end, None))
        )
        needed = _SOME_EVIDENCE if later < earlier * math.exp(level / 2) else _CLEAR_EVIDENCE
        return level < math.log(_MOST_DELIVERED) and gain > needed * self._dispersion

    @property
    def catching_up(self) -> Bools:
        """Marks the cells after the run that have the labels with which the feed made up for it."""
        triangle = self.triangle
        if self._bursts.any():
            return np.isin(triangle.diagonal, np.flatnonzero(self._bursts))
        owed = -triangle.surplus(self.usual)[self.end :]
        paid = np.append(owed < (1 - _NEARLY_ALL) * owed[0], True)
        return triangle.between(self.end, self.end + int(paid.argmax()))

    @property
    def _is_nearly_empty(self) -> bool:
        """Says whether the run has under a quarter as many labels per row as the other days."""
        triangle, run = self.triangle, slice(self.first, self.end)
        came, rows = triangle.by_diagonal(triangle.labels), triangle.rows.sum(axis=0)
        inside, own_rows = came[run].sum(), rows[run].sum()
        return bool(4 * inside * (rows.sum() - own_rows) <= (came.sum() - inside) * own_rows)

    @property
    def _is_still_catching_up(self) -> bool:
        """Says whether a backlog is being loaded right now, and some days still lack their part."""
        triangle = self.triangle
        if not (self._bursts > self._level_of_diagonals)[triangle.last_closed + 1 :].any():
            return False
        came = (triangle.labels.sum(axis=-1) + triangle.overdue).sum(axis=0)
        due = (self._due * triangle.closed).sum(axis=(0, 2))
        is_touched = self._inside.any(axis=1)
        return emptiest(came[is_touched], due[is_touched], 1 / 2)[2] > LIMIT

    @property
    def _began_as_a_delay(self) -> bool:
        """Says whether the days before the run had clearly their usual share of labels by then.

        Had the later ones been lost, that share would be larger.
        """
        triangle, delays = self.triangle, self._fit[1]
        earlier = triangle.between(0, self.first)
        before = (triangle.counts * earlier).sum(axis=-1)
        after = triangle.counts.sum(axis=-1) - before + self._overdue_by_day

        def log_likelihood(shares: Floats) -> float:
            share = (shares * earlier).sum(axis=-1).clip(0.001, 0.999)
            return float((before * np.log(share) + after * np.log(1 - share)).sum())

        gain = log_likelihood(triangle.shares(delays)) - log_likelihood(self._shares)
        return gain > _SOME_EVIDENCE * self._dispersion

    @cached_property
    def _bursts(self) -> Floats:
        """Gives the labels that each later diagonal has beyond the usual, for the run's days."""
        triangle, level = self.triangle, self._level_of_diagonals
        came = triangle.by_diagonal(triangle.labels)
        # A day with many positives lifts a week or two of diagonals, which is no burst.
        padded = np.pad(came / (level + 1), _DAYS_AROUND_A_BURST)
        around = sliding_window_view(padded, 2 * _DAYS_AROUND_A_BURST + 1)
        level = level * np.maximum(np.median(around, axis=1), 1)
        day, excess = np.arange(triangle.days), came - level
        is_a_burst = (excess > level / 2 + 3 * np.sqrt(level + 1)) & (day >= self.end - 1)
        is_a_stall = (-excess > level / 4 + 2 * np.sqrt(level + 1)) & (day > self.end)
        own = (day <= self.end)[:, None]
        own_came, own_due = (triangle.by_diagonal(x * own) for x in (triangle.labels, self._due))
        own_excess = own_came - level * own_due / (triangle.by_diagonal(self._due) + TINY)
        # What a later stall has held back is owed to that one first.
        paid = np.append(0, (own_excess * (is_a_burst | is_a_stall)).cumsum())
        return np.diff(np.maximum.accumulate(paid))

    @property
    def delivered(self) -> float:
        return self._fit[0]

    @cached_property
    def _inside(self) -> Bools:
        return self.triangle.between(self.first, self.end)

    @cached_property
    def _fit(self) -> tuple[float, Floats]:
        """Gives the likeliest share that the run has delivered, and the delays that go with it."""
        triangle, inside = self.triangle, self._inside

        def likeliest(shares: Floats) -> float:
            due = (shares * inside).sum(axis=-1).ravel()
            kept = np.log1p(np.outer(_SHARES_DELIVERED - 1, due)) @ triangle.counts.sum(-1).ravel()
            gain = (triangle.counts * inside).sum() * np.log(_SHARES_DELIVERED) - kept
            return float(_SHARES_DELIVERED[gain.argmax()])

        delays = triangle.delays(np.where(inside, likeliest(self.usual), 1))
        return likeliest(triangle.shares(delays)), delays

    @cached_property
    def _shares(self) -> Floats:
        delivered, delays = self._fit
        return self.triangle.shares(delays * np.where(self._inside, delivered, 1))

    @cached_property
    def _dispersion(self) -> float:
        """Gives how many times the Poisson variance the diagonals have, as labels come in bursts.

        It goes by those that have too many labels, as other losses would hide this one otherwise,
        and caps the very largest, which may be backlogs.
        """
        triangle = self.triangle
        due = triangle.by_diagonal(triangle.counts.sum(axis=-1, keepdims=True) * self._shares)
        excess = np.maximum(triangle.by_diagonal(triangle.counts) - due, 0)
        squares = np.sort((excess**2 / np.maximum(due, 1))[due > TINY])
        squares = squares.clip(max=squares[:-_BURSTS_TO_OVERLOOK].max(initial=0))
        return max(1.0, 2 * float(squares.sum()) / max(len(squares), 1))

    @cached_property
    def _tilted_with_a_step(self) -> tuple[float, Floats]:
        return self._best_tilted(self._shares, self._inside)

    def _best_tilted(self, shares: Floats, *others: Bools) -> tuple[float, Floats]:
        """Gives the log-likelihood of the days at the run's edges, with their delays tilted.

        This is Newton's method for a conditional logit. `others` are cells with a free factor.
        It also gives the logs of the factors, with those of `others` last.
        """
        triangle, width = self.triangle, shares.shape[-1]
        day, delay = np.arange(triangle.days), np.arange(width) / width
        used = np.any([(day < edge) & (day > edge - width) for edge in (self.first, self.end)], 0)
        block = day[used] // _DAYS_WITH_ONE_TILT
        tilts = (block == np.unique(block)[:, None])[..., None] * delay
        features = np.array([*tilts, *(cells[used] for cells in others)])[:, None]
        counts, shares = triangle.counts[:, used], shares[:, used]
        totals, effects = counts.sum(axis=-1, keepdims=True), np.zeros(len(features))
        for _ in range(_NEWTON_STEPS):
            centred = features - (features * shares).sum(axis=-1, keepdims=True)
            flat = centred.reshape(len(features), -1)
            information = (flat * (totals * shares).ravel()) @ flat.T
            step = np.linalg.solve(information + _RIDGE * np.eye(len(flat)), flat @ counts.ravel())
            step /= max(1, abs(step).max() / 2)
            effects += step
            shares = shares * np.exp(np.tensordot(step, centred, 1))
            shares = shares / (shares.sum(axis=-1, keepdims=True) + TINY)
        return float((counts * np.log(shares + TINY)).sum()), effects

    @cached_property
    def _lost(self) -> Floats:
        """Gives the share of each [kind, day]'s labels so far that the loss would have taken."""
        delivered, delays = self._fit
        return np.asarray((1 - delivered) * (self.triangle.shares(delays) * self._inside).sum(-1))

    @cached_property
    def _due(self) -> Floats:
        """Gives the labels that each cell would have at the rate of the days outside the loss."""
        triangle, due = self.triangle, self.triangle.rows[..., None] * self._fit[1]
        delivered = np.where(self._inside, self.delivered, 1) * triangle.closed
        weight = (1 - self._lost) ** 8 + TINY  # falls so steeply that whole days decide, if any are
        came = (triangle.counts.sum(axis=-1) * weight).sum(axis=1)
        rate = came / (((due * delivered).sum(axis=-1) * weight).sum(axis=1) + TINY)
        return np.asarray(due * rate[:, None, None])

    @cached_property
    def _overdue_by_day(self) -> Floats:
        """Counts the labels that the days concerned got after maturity, beyond the usual."""
        triangle, is_touched = self.triangle, self._inside.any(axis=1)
        others = ~is_touched & triangle.closed[:, -1]
        usual = triangle.overdue[:, others].sum() / max(triangle.rows[:, others].sum(), 1)
        return np.asarray((triangle.overdue - usual * triangle.rows) * is_touched)

    @property
    def _overdue(self) -> float:
        return max(0.0, float(self._overdue_by_day.sum()))

    @cached_property
    def _totals(self) -> _Totals:
        triangle = self.triangle
        came, due = triangle.counts.sum(axis=(0, 2)), (self._due * triangle.closed).sum(axis=-1)
        lost, due = (due * self._lost).sum(axis=0), due.sum(axis=0) + TINY
        concerned = lost / due > (lost / due).max() / 4
        week = np.arange(triangle.days) // 7
        weekly, weekly_due = (np.bincount(week, x * ~concerned) for x in (came, due))
        whole = weekly_due > weekly_due.max() / 2
        if whole.sum() < 2 or not concerned.any():
            return _Totals(0, 0, math.inf)
        spread = np.log((weekly[whole] + 1) / (weekly_due[whole] + 1)).std(ddof=1)
        total = float(due[concerned].sum())
        missing = 1 - (came[concerned].sum() + self._overdue) / total
        noise = max(float(spread), _LEAST_NOISE, 1 / math.sqrt(total))
        return _Totals(float(missing), float(lost[concerned].sum() / total), noise)

    @cached_property
    def _level_of_diagonals(self) -> Floats:
        """Gives each diagonal's usual labels, at the level of those on either side of the run."""
        triangle, width = self.triangle, self._inside.shape[1]
        due = triangle.by_diagonal(self._due)
        day, reach = np.arange(triangle.days), max(7, width // 2)
        outside = np.maximum(self.first - day, day - self.end + 1)
        near = (outside > 1) & (outside <= reach) & (due > due.mean() / 2)
        ratios = triangle.by_diagonal(triangle.labels)[near] / due[near]
        return due * (float(np.median(ratios)) if len(ratios) else 1)
