"""Uneven labelling by something that the `labelling` summary does not hold.

That is the hour, as when few rows are audited at night. Or it is a segment column, where segments
have too many combinations to keep. Other summaries have each of these alone, so this gives a second
factor, which moves weight within a day and leaves the day's total as it is.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.core.arrays import Floats
from monitor.labels.grid import FEWEST_LABELS, Subset
from monitor.labels.tree import Covariate, best_cut, leaves

KEYS = ["day", "version", "predicted", "actual", "invalid", "first", "live"]
"""The columns that all summaries are counted by."""


class WithinDays(NamedTuple):
    rows: pd.DataFrame
    """The rows that were looked at, with the `factor` of a label's weight, and `unknown`."""
    segment: str | None
    """The column that those rows are counted by. None means that they are counted by the hour."""
    gain: float
    rarer: Subset | None
    """The hours of the day, or the column's values, that get fewer labels than the others."""
    shares: tuple[float, float]
    """The labelled share of their rows, and of the others."""

    @property
    def moves_weight(self) -> bool:
        return bool(self.rows["unknown"].any() or not np.allclose(self.rows["factor"], 1))


def within_days(rows: pd.DataFrame, segment: str | None) -> WithinDays:
    """Reads one predicted class's final rows of `cells`, or of one column of `segment_cells`."""
    n = rows["n"].to_numpy(float)
    labelled, day = n * (rows["counted"].to_numpy() >= 0), pd.factorize(rows["day"])[0]
    codes, names = pd.factorize(rows["value" if segment else "hour_of_day"], sort=True)
    own, time = (
        Covariate(codes, False),
        Covariate(pd.factorize(rows["hour"], sort=True)[0], ordered=True),
    )
    leaf = leaves([own, time], n, labelled)
    in_leaf = np.bincount(leaf, labelled)
    share, covered = (in_leaf / np.bincount(leaf, n))[leaf], in_leaf[leaf] >= FEWEST_LABELS

    def day_mean(values: Floats) -> Floats:
        total = np.maximum(np.bincount(day, n * covered), 1)
        return np.asarray(np.bincount(day, n * covered * values) / total)[day]

    factor = np.where(covered, day_mean(share) / np.where(covered, share, 1), 1)
    # Hours with next to no labels are a short gap, and the rest of their day stands for them.
    unknown = ~covered & (day_mean(share) > 0) & bool(segment)
    rows = rows.assign(factor=factor, unknown=unknown)
    if not (split := best_cut([own], n, labelled)):
        return WithinDays(rows, segment, 0, None, (0, 0))
    side = np.isin(codes, split.rarer)
    low, high = (float(labelled[x].sum() / n[x].sum()) for x in (side, ~side))
    rarer = Subset("column" if segment else "hour", sorted(names[split.rarer]), segment or "")
    return WithinDays(rows, segment, split.gain, rarer, (low, high))


# REMOVE: this whole file, for weights.py, propensity.py and tree.py
