"""How much a figure differs between two versions, with an interval by the delta method.

Where both scored the same rows, a row that they treat alike moves both figures together. Nearly all
the evidence is then in the rows on which they disagree, as in McNemar's test.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, divide
from monitor.metrics.intervals import Z_95
from monitor.metrics.matrix import Matrices

Figure = Callable[[Floats], Floats]
"""A function of confusion matrices, which are [..., true class, predicted class]."""

_STEP = 1e-6


class Shift(NamedTuple):
    """A difference, and all that may be wrong with it. Those of independent rows add up."""

    value: float
    variance: float
    down: float
    """The most that open rows could take off the value, to first order. `up` is the opposite."""
    up: float

    def plus(self, other: "Shift") -> "Shift":
        return Shift(*(a + b for a, b in zip(self, other, strict=True)))

    @property
    def limits(self) -> tuple[float, float]:
        """Gives a 95% interval that holds however the open rows turn out."""
        luck = Z_95 * math.sqrt(self.variance)
        return self.value - self.down - luck, self.value + self.up + luck


def paired(figure: Figure, both: Matrices) -> Shift:
    """Gives B less A, from A's matrices of the rows that B predicted as each class in turn."""
    a, b = both.weighted.sum(0), both.weighted.sum(2).T
    influence = _gradient(figure, b).T[:, :, None] - _gradient(figure, a)
    return _shift(float(figure(b) - figure(a)), influence, both, 1 - np.eye(len(a)))


def unpaired(figure: Figure, a: Matrices, b: Matrices) -> Shift:
    """Gives B less A, from the matrices of different rows."""
    less_a, plus_b = (
        _shift(sign * float(figure(m.weighted)), sign * _gradient(figure, m.weighted), m, 1)
        for sign, m in ((-1, a), (1, b))
    )
    return less_a.plus(plus_b)


def at_shares(figure: Figure, totals: Floats) -> Figure:
    """Gives the figure as it would be, were the true classes of these sizes."""
    return lambda m: figure(np.nan_to_num(divide(m, m.sum(-1, keepdims=True))) * totals[:, None])


def _shift(value: float, influence: Floats, matrices: Matrices, doubt: Floats | int) -> Shift:
    """`influence` is how much one more row in each cell would add to the value.

    Each predicted class that has rows, and is marked in `doubt`, gets one imaginary row spread over
    its cells. A few rows that all went one way would otherwise look like proof.
    """
    imaginary = doubt * (matrices.decided > 0) * matrices.typical_weights**2 / influence.shape[-2]
    variance = influence**2 * (matrices.squared_weights + imaginary[..., None, :])
    certain = (influence * (matrices.certain - matrices.weighted)).sum()
    least, most = (
        certain + (matrices.open * x).sum() for x in (influence.min(-2), influence.max(-2))
    )
    return Shift(value, float(variance.sum()), max(0, float(-least)), max(0, float(most)))


def _gradient(figure: Figure, matrix: Floats) -> Floats:
    classes, step = len(matrix), _STEP * max(float(matrix.max()), 1e-30) ** 0.5
    gradient = np.zeros_like(matrix)
    for i in range(classes):
        nudged = np.repeat(matrix[None], classes, axis=0)
        nudged[:, i] += step * np.eye(classes)
        gradient[i] = (figure(nudged) - figure(matrix)) / step
    return gradient
