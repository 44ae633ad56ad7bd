"""Labelling that is uneven within a day, as when few rows are audited at night.

The hour is stored apart from the score and the segments, in the `cells` summary. So this gives a
second factor, which moves weight between the hours of a day and leaves the day's total as it is.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.core.arrays import Floats
from monitor.metrics.propensity import Axis, best_split, leaves

_FEWEST_LABELS = 5


class Hours(NamedTuple):
    factors: pd.Series
    """What multiplies the weight of a labelled row, by the start of its hour."""
    rarer: list[int]
    """The hours of the day that get fewer labels than the others, if any do."""
    shares: tuple[float, float]
    """The labelled share of those hours' rows, and of the others'."""


def uneven_hours(cells: pd.DataFrame, rival_gain: float) -> Hours | None:
    """Looks for uneven hours in the final `cells` of one predicted class.

    If something else decides who gets a label, it may come at certain hours too, as a country does.
    The time of day then counts only if it explains more than that, by the measure of `Split.gain`.
    """
    rows = cells.assign(labelled=cells["n"] * (cells["counted"] >= 0))
    hours = rows.groupby(["day", "hour", "hour_of_day"], as_index=False)[["n", "labelled"]].sum()
    n, labelled = hours["n"].to_numpy(float), hours["labelled"].to_numpy(float)
    of_day, day = Axis(hours["hour_of_day"].to_numpy(), False), pd.factorize(hours["day"])[0]
    split = best_split([of_day], n, labelled)
    if rival_gain > (split.gain if split else 0):
        return None
    leaf = leaves([of_day, Axis(np.arange(len(hours)), ordered=True)], n, labelled)
    in_leaf = np.bincount(leaf, labelled)
    share = (in_leaf / np.bincount(leaf, n))[leaf]
    # Hours with next to no labels are a short gap, and the rest of their day stands for them.
    covered = in_leaf[leaf] >= _FEWEST_LABELS

    def day_mean(values: Floats) -> Floats:
        total = np.bincount(day, n * covered)
        return np.asarray(np.bincount(day, n * covered * values) / np.maximum(total, 1))[day]

    factors = np.where(covered, day_mean(share) / np.where(covered, share, 1), 1)
    if np.allclose(factors, 1):
        return None
    rarer = np.isin(of_day.codes, split.rarer if split else [])
    low, high = (labelled[side].sum() / max(n[side].sum(), 1) for side in (rarer, ~rarer))
    names = np.unique(of_day.codes[rarer]).tolist()
    return Hours(pd.Series(factors, hours["hour"]), names, (float(low), float(high)))
