"""An actuary's run-off triangle of labels, and the chain ladder model of it, in its Poisson form.

The triangle counts labels by the day of their prediction and by their delay in days, so each of its
diagonals is a day on which labels came. In the model, each prediction day has a level of its own,
and each weekday a distribution of delays, which allows for a feed that rests at weekends.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints

TINY = 1e-9
_SWEEPS = 4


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
            rates = labels / (of_weekday @ (level[..., None] * seen) + TINY)
            delays = (rates / (rates.sum(axis=-1, keepdims=True) + TINY))[:, weekday]
            level = totals / ((delays * seen).sum(axis=-1) + TINY)
        return np.asarray(delays)

    def shares(self, delays: Floats) -> Floats:
        """Shares out each day's labels so far over its closed cells, by these delays."""
        seen = delays * self.closed
        return np.asarray(seen / (seen.sum(axis=-1, keepdims=True) + TINY))

    def surplus(self, shares: Floats) -> Floats:
        """Gives the labels before each diagonal, and before the end, beyond those of `shares`."""
        due = self.counts.sum(axis=-1, keepdims=True) * shares
        return np.append(0, self.by_diagonal(self.counts - due).cumsum())

    def log_likelihood(self, shares: Floats) -> float:
        return float((self.counts * np.log(shares + TINY)).sum())
