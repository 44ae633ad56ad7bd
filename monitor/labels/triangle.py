"""Finding the days on which a feed lost labels, in an actuary's run-off triangle.

The triangle counts labels by the day of their prediction and by their delay in days, so each of its
diagonals is a day on which labels came. A change in the world, such as less fraud, runs along a
prediction day: it touches that day's labels at every delay. A fault of the feed runs along a
diagonal: it touches predictions of every age at once.

So the model is the chain ladder, in its Poisson form. Each prediction day has a level of its own,
and each weekday a distribution of delays, which allows for a feed that rests at weekends. A loss is
a run of diagonals that a likelihood ratio test finds to have only a share of their labels.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitor.core.arrays import Bools, Floats, Ints

LIMIT = 12
"""The log-likelihood ratio that shows a loss. Every run of days is tried, on every pass."""

_SOME_EVIDENCE, _CLEAR_EVIDENCE = 2.5, 8  # the same, of what is tested once for a run
_WORTH_A_FIT = 4  # the log-likelihood ratio, by the quick score test
_COST_OF_AN_EDGE = 4  # likewise; so a loss is taken to last until it has clearly ended
_MOST_DELIVERED = 0.85  # a smaller loss moves no figure by more than it may move and be a number
_SHARES_DELIVERED = np.concatenate([[0.001, 0.01, 0.025], np.arange(1, 20) / 20])
_NEXT_TO_NONE = 0.1
_LEAST_NOISE = 0.04  # in the log of a week's number of labels per row
_NEARLY_ALL = 0.9
_BURSTS_TO_OVERLOOK = 3
_DAYS_WITH_ONE_TILT = 2
_MOSTLY_BATCHES = 0.25  # of all labels
_DAYS_AROUND_A_BURST = 7
_MOST_ROUNDS = 20
_SWEEPS = 4
_RIDGE, _TINY = 0.1, 1e-9


class Loss(NamedTuple):
    """The diagonals from `first` up to but not including `end` have a share of their labels."""

    first: int
    end: int
    delivered: float


@dataclass(frozen=True)
class Triangle:
    """Labels by prediction day and delay. The first axis keeps kinds with other delays apart."""

    labels: Floats
    """The labels that came within the maturity, as [kind, day, delay]."""
    overdue: Floats
    """The labels that came later, as [kind, day]."""
    rows: Floats
    """The predictions, as [kind, day]."""
    closed: Bools
    """Whether all labels of each [day, delay] have had time to come, and are to be used."""

    @cached_property
    def diagonal(self) -> Ints:
        days, delays = self.closed.shape
        return np.arange(days)[:, None] + np.arange(delays)

    @property
    def days(self) -> int:
        return len(self.closed)

    @property
    def last_closed(self) -> int:
        """Gives the newest diagonal whose labels have all had time to come."""
        return int(self.diagonal[self.closed].max(initial=0))

    @cached_property
    def counts(self) -> Floats:
        return np.asarray(self.labels * self.closed)

    def by_diagonal(self, cells: Floats) -> Floats:
        """Adds up [kind, day, delay] along each diagonal that has begun."""
        totals = np.bincount(self.diagonal.ravel(), cells.sum(axis=0).ravel())
        return np.asarray(totals[: self.days], dtype=float)

    def between(self, first: int, end: int) -> Bools:
        return (self.diagonal >= first) & (self.diagonal < end)

    def without(self, cells: Bools) -> "Triangle":
        return replace(self, closed=self.closed & ~cells)

    def delays(self, delivered: Floats | float = 1) -> Floats:
        """Fits each day's distribution of delays, as [kind, day, delay].

        `delivered` is the share of each [day, delay] that the feed has passed on. The method is
        iterative proportional fitting.
        """
        seen, weekday = self.closed * delivered, np.arange(self.days) % 7
        of_weekday = np.eye(7)[:, weekday]
        labels, totals, level = of_weekday @ self.counts, self.counts.sum(axis=-1), self.rows
        for _ in range(_SWEEPS):
            rates = labels / (of_weekday @ (level[..., None] * seen) + _TINY)
            delays = (rates / (rates.sum(axis=-1, keepdims=True) + _TINY))[:, weekday]
            level = totals / ((delays * seen).sum(axis=-1) + _TINY)
        return np.asarray(delays)

    def shares(self, delays: Floats) -> Floats:
        """Shares out each day's labels so far over its closed cells, by these delays."""
        seen = delays * self.closed
        return np.asarray(seen / (seen.sum(axis=-1, keepdims=True) + _TINY))

    def surplus(self, shares: Floats) -> Floats:
        """Gives the labels before each diagonal, and before the end, beyond those of `shares`."""
        due = self.counts.sum(axis=-1, keepdims=True) * shares
        return np.append(0, self.by_diagonal(self.counts - due).cumsum())

    def log_likelihood(self, shares: Floats) -> float:
        return float((self.counts * np.log(shares + _TINY)).sum())


def losses(triangle: Triangle) -> Iterator[Loss]:
    """Yields each run of diagonals that has lost labels, and has not made up for that since."""
    in_batches, labels = 0.0, triangle.counts.sum()
    for _ in range(_MOST_ROUNDS):
        if in_batches > _MOSTLY_BATCHES * labels:
            return  # that is the feed's way, so its quiet days say nothing
        delays = triangle.delays()
        shares = triangle.shares(delays)
        runs = [*_emptiest_run(triangle, delays), *_likeliest_runs(triangle, shares)]
        runs += [(first, triangle.days) for first, _ in runs if first]  # it may not have ended
        tests = [_Test(triangle, shares, *run) for run in dict.fromkeys(runs)]
        tests.sort(key=lambda test: -test.gain)
        test = next((test for test in tests if test.falls_short), None)
        if test is None:
            return
        # A day's labels lie on two diagonals, so those beside the run are touched too.
        explained = triangle.between(test.first - 1, test.end + 1)
        if test.is_made_up:
            explained |= test.catching_up
            in_batches += (triangle.counts * explained).sum()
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
    first, end, gain = emptiest(came, due * came.sum() / (due.sum() + _TINY), _NEXT_TO_NONE)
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
    cost = _COST_OF_AN_EDGE * (variance > _TINY)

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
        missing, predicted, noise = self._totals
        is_empty_at_first = math.isinf(noise) and self._is_nearly_empty
        if not (self.first or missing > predicted / 2 or is_empty_at_first):
            return False  # it has only an end, which a surplus after it would explain as well
        with_a_step, (*_, further) = self._best_tilted(self._shares, self._inside)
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
        short = (level - triangle.by_diagonal(triangle.labels))[
            max(self.first - 1, 0) : self.end + 1
        ]
        lacking = max(float(short.sum()), 0)
        late = self._bursts.sum() + self._overdue
        return bool(late > max(lacking / 2, _NEARLY_ALL * lacking - 3 * math.sqrt(lacking)))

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
        came = self.triangle.by_diagonal(self.triangle.labels)
        usual = np.median(came[min(self.end, len(came) - 1) :])
        return bool(came[self.first : self.end].mean() <= _NEXT_TO_NONE * usual)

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
        """Gives the labels that each diagonal after the run has beyond the usual, if clearly."""
        triangle, level = self.triangle, self._level_of_diagonals
        came = triangle.by_diagonal(triangle.labels)
        # A day with many positives lifts a week or two of diagonals, which is no burst.
        padded = np.pad(came / (level + 1), _DAYS_AROUND_A_BURST)
        around = sliding_window_view(padded, 2 * _DAYS_AROUND_A_BURST + 1)
        level = level * np.maximum(np.median(around, axis=1), 1)
        excess = came - level
        is_clear = excess > level / 2 + 3 * np.sqrt(level + 1)
        return np.asarray(excess * is_clear * (np.arange(triangle.days) >= self.end - 1))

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
        squares = np.sort((excess**2 / np.maximum(due, 1))[due > _TINY])
        squares = squares.clip(max=squares[:-_BURSTS_TO_OVERLOOK].max(initial=0))
        return max(1.0, 2 * float(squares.sum()) / max(len(squares), 1))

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
        for _ in range(_SWEEPS):
            centred = features - (features * shares).sum(axis=-1, keepdims=True)
            flat = centred.reshape(len(features), -1)
            information = (flat * (totals * shares).ravel()) @ flat.T + _RIDGE * np.eye(
                len(features)
            )
            step = np.linalg.solve(information, flat @ counts.ravel())
            step /= max(1, abs(step).max() / 2)
            effects += step
            shares = shares * np.exp(np.tensordot(step, centred, 1))
            shares = shares / (shares.sum(axis=-1, keepdims=True) + _TINY)
        return float((counts * np.log(shares + _TINY)).sum()), effects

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
        weight = (1 - self._lost) ** 8 + _TINY
        came = (triangle.counts.sum(axis=-1) * weight).sum(axis=1)
        rate = came / (((due * delivered).sum(axis=-1) * weight).sum(axis=1) + _TINY)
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
    def _totals(self) -> tuple[float, float, float]:
        """Compares the number of labels per row of the days concerned with that of the others.

        It gives the share that they lack, the share that the loss predicts, and the standard error.
        """
        triangle = self.triangle
        came, due = triangle.counts.sum(axis=(0, 2)), (self._due * triangle.closed).sum(axis=-1)
        lost, due = (due * self._lost).sum(axis=0), due.sum(axis=0) + _TINY
        concerned = lost / due > (lost / due).max() / 4
        week = np.arange(triangle.days) // 7
        weekly, weekly_due = (np.bincount(week, x * ~concerned) for x in (came, due))
        whole = weekly_due > weekly_due.max() / 2
        if whole.sum() < 2 or not concerned.any():
            return 0, 0, math.inf
        spread = np.log((weekly[whole] + 1) / (weekly_due[whole] + 1)).std(ddof=1)
        total = float(due[concerned].sum())
        missing = 1 - (came[concerned].sum() + self._overdue) / total
        noise = max(float(spread), _LEAST_NOISE, 1 / math.sqrt(total))
        return float(missing), float(lost[concerned].sum() / total), noise

    @cached_property
    def _level_of_diagonals(self) -> Floats:
        """Gives each diagonal's usual labels, at the level of those on either side of the run."""
        triangle, width = self.triangle, self._inside.shape[1]
        due = triangle.by_diagonal(self._due * (triangle.closed | (triangle.labels > 0)))
        day, reach = np.arange(triangle.days), max(7, width // 2)
        outside = np.maximum(self.first - day, day - self.end + 1)
        near = (outside > 1) & (outside <= reach) & (due > due.mean() / 2)
        ratios = triangle.by_diagonal(triangle.labels)[near] / due[near]
        return due * (float(np.median(ratios)) if len(ratios) else 1)
