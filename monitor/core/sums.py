"""The sums that turn plain counts into estimates for all predictions.

They add up over rows, days and segments, as counts do. labels/weighting.py works them out, and
metrics/matrix.py reads them.
"""

from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints

NO_BOUND = 2.0**60
"""The size of a row that could have any. It is above the largest allowed, and adds up exactly."""


class Sizes(NamedTuple):
    """Sums over some rows of their sizes. A size is a sampling weight, or that times an amount."""

    own: Floats
    """What the rows themselves amount to."""
    stands_for: Floats
    """What they stand for in a matrix: their own size, over their chance of getting a label."""
    variance: Floats
    """The variance of `stands_for`, were the same traffic drawn again."""
    variance_if_labelled: Floats
    """The variance to be expected of these rows, whether or not they did get a label."""
    unknown: Floats
    """The part of `own` that no label stands for, so that it could be of any class."""
    guessed: Floats
    """The part of `unknown` whose very size is a guess, as the logged one is unusable."""
    borrows: Floats
    """The part of `own` that is in a short gap in labels, such as a weekend."""
    lends: Floats
    """The part of `own` that is on the days beside such a gap, whose labels stand for it too."""
    revisable: Floats
    """The part of `stands_for` whose label may yet be overturned."""

    @classmethod
    def of_plain(cls, counts: Ints) -> "Sizes":
        n = counts.astype(float)
        return cls(n, n, n, n, *[0 * n] * 5)


class Reviews(NamedTuple):
    """Sums of weights over flags, by what their first review said."""

    right: Floats
    wrong: Floats
    variance: Floats
    due: Floats
    """The reviews that may still be on their way."""


NAMES = [f"weights_{name}" for name in Sizes._fields]
NAMES += (f"reviews_{name}" for name in Reviews._fields)
NAMES += (f"amounts_{name}" for name in Sizes._fields)
"""The sums in the order of an array's last axis. It may end before those that a model lacks."""


def split(sums: Floats) -> tuple[Sizes, Sizes, Reviews]:
    """Takes that axis apart, into the sums of weights, of amounts and of reviews."""
    columns, n = list(np.moveaxis(sums, -1, 0)), len(Sizes._fields)
    columns += [np.zeros(sums.shape[:-1])] * (len(NAMES) - len(columns))
    return Sizes(*columns[:n]), Sizes(*columns[-n:]), Reviews(*columns[n:-n])
