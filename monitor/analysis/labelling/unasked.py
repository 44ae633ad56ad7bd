"""Telling the labels that somebody asked for from those that the outcome itself brought about.

Reviews and audits report both classes, and soon. Chargebacks report only positives, in a second
wave. Only the first kind is a sample of the rows that got no label.
"""

import math

import numpy as np
import pandas as pd

from monitor.core.arrays import Floats
from monitor.core.summaries import FIRST_LABEL_HOURS

_NEARLY_ALL_LABELLED = 0.98
_EARLIEST_TROUGH_HOURS = 12
_FEWEST_UNASKED = 10
_NEXT_TO_NO_NEGATIVES = 0.01
_CLEARLY_LOWER = 1.5


def unasked_after(rows: pd.DataFrame, delays: pd.DataFrame) -> int | None:
    """Finds the delay in hours from which first labels are a second wave of positives, if any.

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
            return FIRST_LABEL_HOURS[i + 1 if negatives[i] > few / 10 else i]
    return None


def _by_delay(hours: pd.Series, labels: pd.Series) -> Floats:
    step = np.searchsorted(FIRST_LABEL_HOURS, hours, side="right") - 1
    return np.asarray(np.bincount(step, labels, len(FIRST_LABEL_HOURS)), dtype=float)
