"""Telling the labels that somebody asked for from those that the outcome itself brought about.

Reviews and audits report both classes, and soon. Chargebacks report only positives, in a second
wave. Only the first kind is a sample of the rows that got no label.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.core.arrays import Floats
from monitor.core.summaries import FIRST_LABEL_HOURS

_NEARLY_ALL_LABELLED = 0.98
_EARLIEST_TROUGH_HOURS = 12
_FEWEST_UNASKED = 10
_NEXT_TO_NO_NEGATIVES = 0.01
_CLEARLY_LOWER = 1.5
_FEW_HIDDEN = 0.03


class Unasked(NamedTuple):
    after_hours: int
    """The delay from which first labels are of the second wave."""
    overlaps: bool
    """Whether so many of that wave come earlier that the first one is no sample either."""


def second_wave(rows: pd.DataFrame, delays: pd.DataFrame) -> Unasked | None:
    """Looks for a second wave of first labels that are all positive.

    It takes one predicted class's rows of the summaries `labelling` and `delays`, on final days.
    """
    if rows["n"][rows["counted"] >= 0].sum() >= _NEARLY_ALL_LABELLED * rows["n"].sum():
        return None  # no label has to stand for another
    cleared = (delays["first_class"] == 0) & (delays["counted"] == 0)
    negatives = _by_delay(delays["delay_hours"], delays["n"] * cleared)
    positives = _by_delay(rows["first_label_hours"], rows["n"] * (rows["first_class"] == 1))
    few = _NEXT_TO_NO_NEGATIVES * negatives.sum()
    for i in range(FIRST_LABEL_HOURS.index(_EARLIEST_TROUGH_HOURS), len(FIRST_LABEL_HOURS) - 1):
        trough, later = positives[i], positives[i + 1 :]
        peak = min(positives[:i].max(), later.max())
        is_clear = peak > _CLEARLY_LOWER * trough and peak - trough > 2 * math.sqrt(peak + trough)
        is_second_wave = later.sum() >= _FEWEST_UNASKED and negatives[i + 1 :].sum() <= few
        if is_clear and trough <= later[0] and is_second_wave:
            # The trough's own labels go with the first wave if that still has negatives there.
            cut = i + 1 if negatives[i] > few / 10 else i
            # The second wave may reach back under the first, as thick as it is between the two.
            per_hour = (positives[:-1] / np.diff(FIRST_LABEL_HOURS))[i : i + 2].min()
            hidden = per_hour * FIRST_LABEL_HOURS[cut]
            return Unasked(FIRST_LABEL_HOURS[cut], hidden > _FEW_HIDDEN * positives[:cut].sum())
    return None


def _by_delay(hours: pd.Series, labels: pd.Series) -> Floats:
    step = np.searchsorted(FIRST_LABEL_HOURS, hours, side="right") - 1
    return np.asarray(np.bincount(step, labels, len(FIRST_LABEL_HOURS)), dtype=float)
