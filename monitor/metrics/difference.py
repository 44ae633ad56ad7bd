"""How much a figure differs between two versions, or between a segment and the rest.

Versions get an interval by the delta method. Where both scored the same rows, a row that they treat
alike moves both figures together. Nearly all the evidence is then in the rows on which they
disagree, as in McNemar's test.

Segments are separate groups of rows. Their intervals are built from the two rates' own, by the
method of variance estimates recovery (MOVER): Newcombe (1998) for the difference, and Donner and
Zou (2012) for the ratio. So they allow for sampling weights as those do.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Bools, Floats, divide
from monitor.metrics.compute import MetricColumn
from monitor.metrics.intervals import Z_95
from monitor.metrics.matrix import Matrices

Figure = Callable[[Floats], Floats]
"""A function of confusion matrices, which are [..., true class, predicted class]."""

_STEP = 1e-6


class Contrast(NamedTuple):
    """A difference, and all that may be wrong with it. Those of independent rows add up."""

    value: float
    variance: float
    down: float
    """The most that open rows could take off the value, to first order. `up` is the opposite."""
    up: float

    def plus(self, other: "Contrast") -> "Contrast":
        return Contrast(*(a + b for a, b in zip(self, other, strict=True)))

    @property
    def limits(self) -> tuple[float, float]:
        """Gives a 95% interval that holds however the open rows turn out."""
        margin = Z_95 * math.sqrt(self.variance)
        return self.value - self.down - margin, self.value + self.up + margin


def paired(figure: Figure, both: Matrices) -> Contrast:
    """Gives B less A, from A's matrices of the rows that B predicted as each class in turn."""
    a = both.weighted.sum(0)
    b = both.weighted.sum(2).T
    influence = _gradient(figure, b).T[:, :, None] - _gradient(figure, a)
    return _delta_method(float(figure(b) - figure(a)), influence, both, 1 - np.eye(len(a)))


def unpaired(figure: Figure, a: Matrices, b: Matrices) -> Contrast:
    """Gives B less A, from the matrices of different rows."""
    less_a = _delta_method(-float(figure(a.weighted)), -_gradient(figure, a.weighted), a, 1)
    plus_b = _delta_method(float(figure(b.weighted)), _gradient(figure, b.weighted), b, 1)
    return less_a.plus(plus_b)


def at_shares(figure: Figure, totals: Floats) -> Figure:
    """Gives the figure as it would be, were the true classes of these sizes."""
    return lambda m: figure(np.nan_to_num(divide(m, m.sum(-1, keepdims=True))) * totals[:, None])


def _delta_method(
    value: float, influence: Floats, matrices: Matrices, uncertain: Floats | int
) -> Contrast:
    """Makes a contrast from the `influence` of each cell: what one more row in it would add.

    Each predicted class that has rows, and is marked in `uncertain`, gets one imaginary row
    spread over its cells. A few rows that all went one way would otherwise look like proof.
    """
    variance = matrices.variance_of(influence, uncertain * (matrices.decided > 0))
    certain = (influence * (matrices.certain - matrices.weighted)).sum()
    least, most = (
        certain + (matrices.open * x).sum() for x in (influence.min(-2), influence.max(-2))
    )
    return Contrast(value, variance, max(0, float(-least)), max(0, float(most)))


def _gradient(figure: Figure, matrix: Floats) -> Floats:
    """Differentiates a figure by each cell of one matrix, by forward differences."""
    classes = len(matrix)
    step = _STEP * max(float(matrix.max()), 1e-30) ** 0.5
    gradient = np.zeros_like(matrix)
    for i in range(classes):
        nudged = np.repeat(matrix[None], classes, axis=0)
        nudged[:, i] += step * np.eye(classes)
        gradient[i] = (figure(nudged) - figure(matrix)) / step
    return gradient


def rate_difference(own: MetricColumn, rest: MetricColumn) -> MetricColumn:
    """Gives a segment's rate less that of the rest, with its bounds and interval.

    56 of 70 against 48 of 80:

    >>> from monitor.metrics.intervals import wilson
    >>> def rate(hits, rows):
    ...     x, n = np.array([hits / rows]), np.array([rows])
    ...     return MetricColumn(x, np.array([False]), x, x, n, *wilson(x, n), np.array([False]))
    >>> np.round(rate_difference(rate(56, 70), rate(48, 80)).at(0).interval, 4)
    array([0.0524, 0.3339])
    """
    a = own.value
    b = rest.value
    down = np.hypot(a - own.interval_low, rest.interval_high - b)
    up = np.hypot(own.interval_high - a, b - rest.interval_low)
    low, high = own.low - rest.high, own.high - rest.low
    waiting = (own.waiting | rest.waiting) & ~np.isnan(low)
    limits = a - b - down, a - b + up
    return MetricColumn(
        a - b, waiting, low, high, own.support, *limits, _for_good(own, rest, waiting)
    )


def rate_ratio(own: MetricColumn, rest: MetricColumn) -> MetricColumn:
    """Gives a segment's rate over that of the rest, unless that is 0. A bound may be infinite."""
    a = own.value
    b = np.where(rest.value > 0, rest.value, np.nan)
    a_low, a_high = (x * (2 * a - x) for x in (own.interval_low, own.interval_high))
    b_low, b_high = (x * (2 * b - x) for x in (rest.interval_low, rest.interval_high))
    least = divide(a_low, a * b + np.sqrt(((a * b) ** 2 - a_low * b_high).clip(min=0)))
    most = divide(a * b + np.sqrt(((a * b) ** 2 - a_high * b_low).clip(min=0)), b_low)
    low = divide(own.low, rest.high)
    high = np.where(rest.low > 0, divide(own.high, rest.low), np.inf)
    waiting = (own.waiting | rest.waiting) & ~np.isnan(low)
    limits = np.where(a == 0, 0, least), most
    return MetricColumn(
        a / b, waiting, low, high, own.support, *limits, _for_good(own, rest, waiting)
    )


def _for_good(own: MetricColumn, rest: MetricColumn, waiting: Bools) -> Bools:
    return waiting & (own.unknowable | rest.unknowable)
