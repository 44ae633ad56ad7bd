"""One feature's stored histograms, and what they leave out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import pdtr

from monitor.core.arrays import Bools, Floats, Ints, divide
from monitor.core.features import FEWEST_NAMED_ROWS, MOST_NAMED_VALUES
from monitor.core.summaries import NO_NUMBER, NO_VALUE, NOTHING, OTHER_VALUES

_MAY_BE_CATEGORIES = ("na", "n/a", "none")
_ROUNDS = 20


@dataclass(frozen=True)
class Histograms:
    """One feature's stored histograms, with an element of each array for each group of rows."""

    days: int
    names: list[str]
    day: Ints
    value: Ints
    """An index of `names`."""
    n: Floats
    weight: Floats
    mean: Floats
    """The mean of the group's places on the scale of numbers, or NaN if it has no numbers."""
    spread: Floats
    efficiency: Floats
    """For each day, what one logged row is worth in independent rows of equal weight."""

    @cached_property
    def logged(self) -> Floats:
        return np.bincount(self.day, self.n, self.days).astype(float)

    @cached_property
    def rows(self) -> Floats:
        """Gives each day's effective number of rows. A day that has no weight has none."""
        return np.asarray(self.logged * self.efficiency * (self.totals > 0))

    @cached_property
    def totals(self) -> Floats:
        return self.by_day(1.0)

    @cached_property
    def is_number(self) -> Bools:
        return np.asarray(~np.isnan(self.mean))

    @cached_property
    def is_missing(self) -> Bools:
        """NA is a missing number or boolean, but among categories it may well be North America."""
        blank = self.is_one_of(NO_VALUE, *NO_NUMBER)
        is_typed = self.is_number | self.is_one_of("true", "false")
        are_categories = self.weight[~blank & ~is_typed].sum() > self.weight[is_typed].sum()
        is_a_category = self.is_one_of(*_MAY_BE_CATEGORIES) & are_categories
        return np.asarray(blank & ~self.is_number & ~is_a_category)

    def is_one_of(self, *names: str) -> Bools:
        """Marks the groups that have one of these names, which must be in lower case."""
        return np.array([name.lower() in names for name in self.names], dtype=bool)[self.value]

    def by_day(self, part: Floats | Bools | float) -> Floats:
        """Adds up the given part of each group's weight."""
        return np.bincount(self.day, self.weight * part, self.days).astype(float)


def with_hidden_rows(found: Histograms, weights: Floats, days: Bools) -> Floats:
    """Gives each common category its likely part of the rare rows, on days that did not name it.

    On a quiet day many categories have too few rows for a name, and that is no change in them.
    `weights` is [day, category], with the rare ones first. The categories' shares of these `days`
    and their hidden rows are estimated from each other in turn, as in the EM algorithm.
    """
    rows = np.maximum(found.logged, 1)[:, None]
    weight_of_a_row = np.where(found.totals > 0, found.totals, 1)[:, None] / rows
    counts = weights / weight_of_a_row
    pool = found.by_day(found.is_one_of(OTHER_VALUES))[:, None] / weight_of_a_row
    if not pool.any():
        return weights
    most = _most_hidden_rows(found)[:, None]
    # A day on which a category is too common ever to be hidden says little about the other days.
    ceiling = rows * (most / rows)[days].max()
    is_hidden, filled = counts[:, 1:] == 0, counts
    for _ in range(_ROUNDS):
        usable = np.hstack([filled[:, :1], np.minimum(filled[:, 1:], ceiling)])
        expected = rows * usable[days].sum(0) / rows[days].sum()
        mean = np.minimum(expected[:, 1:], most + 3 * np.sqrt(most))  # more would underflow
        hidden = is_hidden * mean * pdtr(most - 1, mean) / pdtr(most, mean)  # a truncated Poisson
        rare = (expected[:, :1] - (counts[:, :1] - pool)).clip(min=0)
        hidden *= np.nan_to_num(divide(pool, hidden.sum(1, keepdims=True) + rare))
        hidden = np.minimum(hidden, most)
        filled = counts + np.hstack([-hidden.sum(1, keepdims=True), hidden])
    return np.asarray(filled * weight_of_a_row)


def _most_hidden_rows(found: Histograms) -> Floats:
    """A hidden category has fewer rows than a name needs, or no more than the last that got one."""
    has_a_name, least = ~found.is_one_of(NOTHING, OTHER_VALUES), np.full(found.days, np.inf)
    np.minimum.at(
        least, found.day[has_a_name & ~found.is_missing], found.n[has_a_name & ~found.is_missing]
    )
    is_full = np.bincount(found.day, has_a_name, found.days) >= MOST_NAMED_VALUES
    return np.where(is_full, least, FEWEST_NAMED_ROWS - 1)
