"""How far some days' shares are from normal, as a multiple of how far they may be.

Shares are compared as 2 * arcsin(sqrt(share)). On that scale, chance gives any share of n rows the
variance 1 / n. What earlier days varied beyond that is the feature's own variation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from monitor.core.arrays import Bools, Floats, Ints

FEWEST_DAYS = 7
_FALSE_FINDINGS = 1e-4  # for one feature on one day
_MOST_FREEDOM = 15  # of the t distribution, as real days have heavier tails than normal ones
_ODD_DAYS = 1.6  # own variance counts so many times, as a few weeks may have held no odd day
_LEAST_VARIATION = 0.01  # so that with millions of rows, a move of a point or two is still no news
_NEW_NORMAL_AFTER = 28  # days
_HABIT = 2  # with more unusual episodes than this, they are part of what is normal


@dataclass(frozen=True)
class Days:
    """A feature's days, with an element of each array for each."""

    shares: Floats
    """As [day, kind of row]."""
    guessed: Floats
    """How far each share rests on an estimate, which may err differently at another volume."""
    rows: Floats
    weekday: Ints
    seen: Floats
    """How much of the day's usual traffic has been counted: under 1 if it is not yet over."""

    def surprise(self, window: Ints, normal: Ints) -> Floats:
        """Gives each kind's move on the `window` days, in limits. It is negative for a fall.

        The rest of a day that is only partly seen is taken to be as normal as it could be, as the
        night's traffic may differ from the day's.
        """
        weeks = np.bincount(self.weekday[normal], minlength=7)[self.weekday[window]].min()
        # In a few weeks a weekly rhythm is hard to measure, so it is also taken as mere variation.
        groupings = [self.weekday] * int(weeks >= 2) + [0 * self.weekday] * int(weeks < 4)
        found = np.array([self._surprise(window, normal, group) for group in groupings])
        return np.asarray(np.take_along_axis(found, abs(found).argmax(0)[None], 0)[0])

    def _surprise(self, window: Ints, normal: Ints, group: Ints) -> Floats:
        """Compares each day with the mean of the normal days of its group.

        The variance of the window's mean move has four parts: chance, for its rows; the feature's
        own variation; the error of those means; and a floor. Where rows come in clusters, all
        variation grows on a quiet day as chance does, so the first two are at least that.
        """
        days = np.bincount(group[normal], minlength=7)
        usual = np.eye(7)[group[normal]].T @ self._as_counted[normal] / np.maximum(days, 1)[:, None]
        freedom = len(normal) - np.count_nonzero(days)
        variance = ((self._as_counted[normal] - usual[group[normal]]) ** 2).sum(0) / freedom

        rows, expected = self.rows[window] / self.seen[window], usual[group[window]]
        weight = rows / rows.sum()
        moved = weight @ (expected.clip(*self._bounds(window, normal)) - expected)
        # A feature may wander for weeks, so its own variation does not average out over days.
        usual_chance, chance = (1 / self.rows[normal]).mean(), weight**2 @ (1 / rows)
        own = _ODD_DAYS * np.maximum(variance - usual_chance, 0)
        of_window = np.maximum(own + chance, variance * chance / usual_chance)
        by_group = np.bincount(group[window], weight, 7)
        of_means = (own + usual_chance) * (by_group**2 / np.maximum(days, 1)).sum()
        error = np.sqrt(of_window + of_means + _LEAST_VARIATION**2)
        limit = -stdtrit(min(freedom, _MOST_FREEDOM), _FALSE_FINDINGS / 2 / len(moved))
        return np.asarray(moved / error / limit)

    def normal_among(self, earlier: Ints) -> tuple[Ints, Ints]:
        """Goes through the `earlier` days, and leaves out those that were unusual in their turn.

        Gives the normal days, and the unusual ones with which `earlier` ends.
        """
        is_normal: Bools = np.ones(len(earlier), dtype=bool)
        start, run = 0, 0
        for i in range(FEWEST_DAYS, len(earlier)):
            normal = earlier[start:i][is_normal[start:i]]
            is_normal[i] = abs(self.surprise(earlier[i : i + 1], normal)).max() <= 1
            run = 0 if is_normal[i] else run + 1
            if run == _NEW_NORMAL_AFTER:
                start, run = i + 1 - run, 0
                is_normal[start:] = True
        end = len(earlier) - run
        if np.count_nonzero(np.diff(is_normal[start:end].astype(int)) < 0) > _HABIT:
            is_normal[start:end] = True
        return earlier[start:][is_normal[start:]], earlier[end:]

    def _bounds(self, window: Ints, normal: Ints) -> tuple[Floats, Floats]:
        """Gives the least and the most that the shares of the `window` days may really be."""
        volume, seen = self.rows[window] / self.rows[normal].mean(), self.seen[window, None]
        guessed = np.maximum(self.guessed[window], self.guessed[normal].mean(0))
        slack = guessed / 2 * (1 - np.minimum(volume, 1 / volume))[:, None]
        low, high = ((self.shares[window] + x).clip(0, 1) for x in (-slack, slack))
        rows = self.rows[window, None] / seen
        return _scaled(low * seen, rows), _scaled(1 - (1 - high) * seen, rows)

    @cached_property
    def _as_counted(self) -> Floats:
        return _scaled(self.shares, np.maximum(self.rows, 1)[:, None])


def _scaled(shares: Floats, rows: Floats) -> Floats:
    """With Anscombe's 3/8, the variance is also right for a count of one or two."""
    return np.asarray(2 * np.arcsin(np.sqrt((shares * rows + 3 / 8) / (rows + 3 / 4))))
