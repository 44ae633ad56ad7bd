"""95% intervals: how far chance alone could move a metric, were the same traffic drawn again.

A ratio gets a Wilson interval. Where rows carry sampling weights, its hits and its misses are each
reduced to an effective count, and the interval for those counts is scaled back by the weights.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, divide
from monitor.metrics.matrix import Matrices, Quadrants, average

Z_95 = 1.959963984540054


class Interval(NamedTuple):
    low: Floats
    high: Floats


class WeightedRows(NamedTuple):
    """The hits or the misses of a ratio, as their weights' sum, sum of squares and maximum."""

    total: Floats
    squares: Floats
    heaviest: Floats

    @classmethod
    def of(cls, matrices: Matrices, cells: tuple[str, ...]) -> "WeightedRows":
        """Gathers the named cells of each class against the rest."""
        times, squares = Counter(cells).items(), Quadrants.of(matrices.squared_weights)
        return cls(
            matrices.weighted_cells.total(cells),
            np.sum([k * k * getattr(squares, cell) for cell, k in times], axis=0),
            np.max([k * getattr(matrices.heaviest, cell) for cell, k in times], axis=0),
        )

    def over_classes(self) -> "WeightedRows":
        return WeightedRows(self.total.sum(-1), self.squares.sum(-1), self.heaviest.max(-1))

    @property
    def typical_weight(self) -> Floats:
        # One imaginary row of the heaviest kind: no miss seen in a 1% audit is not no misses.
        return (self.squares + self.heaviest**2) / (self.total + self.heaviest)


def wilson(share: Floats, rows: Floats) -> Interval:
    """Gives the Wilson interval of a share of rows that have no weights."""
    hits, misses = (WeightedRows(n, n, np.ones_like(n)) for n in (share * rows, (1 - share) * rows))
    return weighted_wilson(hits, misses)


def weighted_wilson(hits: WeightedRows, misses: WeightedRows) -> Interval:
    """Gives the Wilson interval of hits / (hits + misses), for rows with sampling weights."""
    hit, miss = hits.typical_weight, misses.typical_weight
    x, y = hits.total / hit, misses.total / miss
    centre, reach = x + Z_95**2 / 2, Z_95 * np.sqrt(divide(x * y, x + y) + Z_95**2 / 4)

    def scaled(limit: Floats) -> Floats:
        share = np.clip(limit / (x + y + Z_95**2), 0, 1)
        return divide(share * hit, share * hit + (1 - share) * miss)

    return Interval(scaled(centre - reach), scaled(centre + reach))


def of_a_total(rows: WeightedRows) -> Interval:
    """Gives the score interval of a Poisson count, scaled by the rows' weights."""
    weight = divide(rows.squares + rows.heaviest**2, rows.total + rows.heaviest)
    count = divide(rows.total, weight)
    centre, reach = count + Z_95**2 / 2, Z_95 * np.sqrt(count + Z_95**2 / 4)
    return Interval(np.maximum(centre - reach, 0) * weight, (centre + reach) * weight)


def of_a_mean(values: Floats, lows: Floats, highs: Floats) -> Interval:
    """Combines the intervals of independent ratios along the last axis, by Newcombe's method."""
    mean, count = average(values), (~np.isnan(values)).sum(-1)
    down, up = (np.sqrt(np.nansum((limits - values) ** 2, -1)) for limits in (lows, highs))
    return Interval(mean - divide(down, count), mean + divide(up, count))
