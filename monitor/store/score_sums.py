"""A short form for a group's greatest score and its sums, which are most of what is stored.

A group whose scores are all equal needs only its least score and its weight. Any other also keeps
its greatest score, exactly, and the mean and variance of its scores as shares of its range, to
seven digits. A range is within one bin, so a sum keeps about nine digits.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.arrays import Floats

REPLACED = ("maximum", "total", "squares")
"""The columns that the short form stands for."""
TYPES = {"maximum": "<u8", "mean": "<u4", "variance": "<u4"}
"""The short form of a group with unequal scores.

`maximum` has the bits that differ from those of the minimum. The others are numbers of steps: for
the mean, from the minimum to the maximum; for the variance, down from the most that it can be.
"""
_STEPS = 2**24 - 2  # fits three bytes, and is even, so that the mean of two scores is exact


def shortened(
    minimum: Floats, maximum: Floats, total: Floats, squares: Floats, weight: Floats
) -> dict[str, NDArray[Any]]:
    """Gives the short form of groups whose scores are not all equal.

    >>> low, high, total, squares, n = np.array([[1.0], [3], [4], [10], [2]])  # of 1 and 3
    >>> short = shortened(low, high, total, squares, n)
    >>> [column.tolist() for column in restored(low, n, np.array([0]), short).values()]
    [[3.0], [4.0], [10.0]]
    """
    with np.errstate(all="ignore"):  # a weight may be 0, and the square of a raw score infinite
        mean, width = total / weight, maximum - minimum
        variance = squares / weight - mean * mean
        return {
            "maximum": maximum.view(np.uint64) ^ minimum.view(np.uint64),
            "mean": _in_steps((mean - minimum) / width),
            "variance": _in_steps(1 - 4 * variance / (width * width)),
        }


def restored(
    minimum: Floats, weight: NDArray[Any], unequal: NDArray[Any], short: Mapping[str, NDArray[Any]]
) -> dict[str, Floats]:
    """Gives the REPLACED columns of all groups, from the short form of those that are `unequal`."""
    low = minimum[unequal]
    high = (low.view(np.uint64) ^ short["maximum"]).view(np.float64)
    width = high - low
    maximum, mean = minimum.copy(), minimum.copy()
    maximum[unequal] = high
    mean[unequal] = low + short["mean"] / _STEPS * width
    with np.errstate(all="ignore"):
        total = mean * weight
        squares = mean * mean
        squares[unequal] += (1 - short["variance"] / _STEPS) * (width * width / 4)
        squares *= weight
    return {"maximum": maximum, "total": total, "squares": squares}


def _in_steps(share: Floats) -> NDArray[np.uint32]:
    within = np.fmin(np.fmax(share, 0), 1)  # NaN becomes 0
    return np.asarray(np.rint(within * _STEPS), np.uint32)
