"""Finding the groups of rows within which the chance of a label is even.

This is a classification tree of "has a label" on what is known of a row before its label. It never
sees the outcomes, so weighting by its leaves cannot be steered by them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints

# A gain is twice that in log-likelihood. The first cut needs more than the others, so that an even
# sample is hardly ever cut at all.
_FIRST_GAIN, _FURTHER_GAIN = 22.0, 14.0


class Axis(NamedTuple):
    """One thing that is known of each cell of rows, as a code from 0 up."""

    codes: Ints
    ordered: bool


class Split(NamedTuple):
    axis: int
    rarer: Ints
    """The codes of the side that has the lower share of labels."""
    gain: float


def leaves(axes: Sequence[Axis], rows: Floats, labelled: Floats) -> Ints:
    """Gives each cell its leaf. If labelling is even, all are in leaf 0."""
    leaf, unsplit = np.zeros(len(rows), dtype=np.int64), [np.arange(len(rows))]
    count = 0
    while unsplit:
        cells = unsplit.pop()
        own = [Axis(axis.codes[cells], axis.ordered) for axis in axes]
        needed = _FIRST_GAIN if len(cells) == len(rows) else _FURTHER_GAIN
        if split := best_split(own, rows[cells], labelled[cells], needed):
            rarer = np.isin(own[split.axis].codes, split.rarer)
            unsplit += (cells[rarer], cells[~rarer])
        else:
            leaf[cells], count = count, count + 1
    return leaf


def best_split(
    axes: Sequence[Axis], rows: Floats, labelled: Floats, needed: float = _FIRST_GAIN
) -> Split | None:
    """Finds the cut across which the share of labelled rows differs most, if beyond luck."""
    if labelled.sum() in (0, rows.sum()):
        return None
    found = (_best_along(i, axis, rows, labelled) for i, axis in enumerate(axes))
    best = max(filter(None, found), key=lambda split: split.gain, default=None)
    return best if best and best.gain > needed else None


def _best_along(index: int, axis: Axis, rows: Floats, labelled: Floats) -> Split | None:
    n, x = (np.bincount(axis.codes, column) for column in (rows, labelled))
    codes = np.flatnonzero(n)
    if len(codes) < 2:
        return None
    if not axis.ordered:
        codes = codes[np.argsort(x[codes] / n[codes], kind="stable")]
    n_left, x_left = n[codes].cumsum()[:-1], x[codes].cumsum()[:-1]
    n_all, x_all = n.sum(), x.sum()
    gains = 2 * (_fit(x_left, n_left) + _fit(x_all - x_left, n_all - n_left) - _fit(x_all, n_all))
    if not axis.ordered:
        # Sorting by the share has in effect tried every subset of each size.
        sizes = np.arange(1, len(codes))
        gains -= 2 * np.log((len(codes) - sizes + 1) / sizes).cumsum() - 2 * math.log(2)
    cut = int(gains.argmax())
    left_is_rarer: Bools = x_left[cut] * n_all < x_all * n_left[cut]
    return Split(index, codes[: cut + 1] if left_is_rarer else codes[cut + 1 :], float(gains[cut]))


def _fit(labelled: Floats, rows: Floats) -> Floats:
    """Gives the binomial log-likelihood of a group at its own share."""
    parts = (np.maximum(x, 0) for x in (labelled, rows - labelled))
    return np.asarray(sum(x * np.log(np.maximum(x, 1e-300) / rows) for x in parts))
