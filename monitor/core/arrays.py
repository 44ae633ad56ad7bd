"""Names for NumPy's array types, and the small functions on arrays that several packages share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.lazy import pd

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]


def divide(top: Floats | Ints, bottom: Floats | Ints) -> Floats:
    """Divides, and gives NaN for a zero denominator: never 0, 1 or an infinity."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def average(values: Floats, weights: Floats | float = 1) -> Floats:
    """Takes the weighted mean over the last axis, and skips the values that are NaN."""
    weights = weights * ~np.isnan(values)
    return divide(np.nansum(values * weights, -1), weights.sum(-1))


def median(values: Floats) -> Floats:
    """Takes the median over the last axis, of values with no NaN.

    `np.median` takes five times as long on the short arrays that detectors have many of.

    >>> median(np.array([[4, 1, 2, 9], [3, 3, 3, 0]]))
    array([3., 3.])
    """
    in_order = np.sort(values)
    size = values.shape[-1]
    return (in_order[..., size // 2] + in_order[..., (size - 1) // 2]) / 2


def robust_spread(deviations: Floats) -> float:
    """Estimates a standard deviation from the median absolute deviation, which outliers spare."""
    return 1.4826 * float(median(abs(deviations)))


def seasonal_factors(
    season: Ints, observed: Floats, expected: Floats, *, prior: float, seasons: int = 0
) -> Floats:
    """Gives each season, such as a weekday, its ratio of observed to expected counts.

    This is the posterior mean of a gamma-Poisson model, whose `prior` count pulls a thin season
    toward 1. The inputs are [period], and the result is [season], with at least `seasons`.

    >>> seasonal_factors(np.array([0, 1, 0]), np.array([20, 0, 15]), np.array([10, 5, 5]), prior=5)
    array([2. , 0.5])
    """
    found, due = (np.bincount(season, counts, seasons) for counts in (observed, expected))
    return np.asarray((found + prior) / (due + prior))


def combination_codes(columns: Iterable[Any]) -> Ints:
    """Numbers the rows by their combination of values in several columns, counting from 0.

    >>> combination_codes([np.array([7, 7, 8, 7]), np.array([1, 2, 1, 1])])
    array([0, 1, 2, 0])
    """
    group: Any = 0
    combinations = 1
    for column in columns:
        codes, size = _as_codes(column)
        if combinations * size >= 2**62:
            group, distinct = pd.factorize(group)
            combinations = len(distinct)
        if size > 1 or combinations == 1:
            group = group * np.int64(size) + codes
            combinations *= size
    return np.asarray(pd.factorize(group)[0])


def _as_codes(column: Any) -> tuple[NDArray[Any], int]:
    """Gives equal values equal numbers from 0 up, and says how many numbers there could be."""
    column = getattr(column, "array", column)  # of a Series
    values = np.asarray(getattr(column, "codes", column))  # of a categorical
    if values.dtype.kind in "ib" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < 2**31:
            return np.subtract(values, low, dtype=np.int64), high - low + 1
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return codes, len(distinct)


def one_row_of_each(group: Ints) -> Ints:
    """Gives the index of a row for each of the `combination_codes`."""
    example = np.zeros(group.max(initial=-1) + 1, dtype=np.int64)
    example[group] = np.arange(len(group))
    return example


def join_codes(known: Sequence[Any], wanted: Sequence[Any]) -> tuple[Ints, Ints]:
    """Gives the `combination_codes` of the `known` columns, and looks up those of the `wanted`.

    >>> join_codes([np.array([7, 8, 7])], [np.array([8, 9])])  # -1 is for no match
    (array([0, 1, 0]), array([ 1, -1]))
    """
    group = np.zeros(len(known[0]), np.int64)
    match = np.zeros(len(wanted[0]), np.int64)
    for known_column, wanted_column in zip(known, wanted, strict=True):
        codes, values = pd.factorize(known_column)
        own = pd.Index(np.asarray(values)).get_indexer(pd.Index(wanted_column))
        group, pairs = pd.factorize(group * len(values) + codes)
        pair = np.where(own < 0, -1, match * len(values) + own)
        match = pd.Index(pairs).get_indexer(pd.Index(pair))
    return group, match
