"""Telling the labels that somebody asked for from those that the outcome itself brought about.

Reviews and audits report both classes, and soon. Chargebacks report only positives, in a second
wave. Only the first kind is a sample of the rows that got no label. The outcomes of a holdout come
as late, but report both classes, and so are a sample too.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.core.arrays import Bools, Floats
from monitor.core.summaries import FIRST_LABEL_HOURS
from monitor.labels.grid import columns_of

_NEARLY_ALL_LABELLED = 0.98
_EARLIEST_TROUGH_HOURS = 12
_FEWEST_UNASKED = 10
_NEXT_TO_NO_NEGATIVES = 0.01
_CLEARLY_LOWER = 1.5
_FEW_HIDDEN = 0.03
_STANDARD_ERRORS = 3


class Unasked(NamedTuple):
    after_hours: int
    """The delay from which first labels are of the second wave."""
    overlaps: bool
    """Whether the two waves cannot be told apart, so that the first one is no sample either."""
    decisions: tuple[str, ...] = ()
    """The logged decisions whose second wave is a sample after all, as that of a holdout is."""

    def among(self, rows: pd.DataFrame, decision: str | None) -> Bools:
        """Marks the rows of the `labelling` summary whose first label nobody asked for.

        That goes by a label's delay and its row's decision, and never by what the label says.
        """
        is_late = (rows["first_class"] >= 0) & (rows["first_label_hours"] >= self.after_hours)
        return np.asarray(is_late & ~np.isin(_decisions(rows, decision), self.decisions))


def second_wave(rows: pd.DataFrame, delays: pd.DataFrame, decision: str | None) -> Unasked | None:
    """Looks for a second wave of first labels that came because their rows were positive.

    It takes one predicted class's rows of the summaries `labelling` and `delays`, on final days.
    `decision` names the stratum that has the logged decision, if there is one.
    """
    if rows["n"][rows["counted"] >= 0].sum() >= _NEARLY_ALL_LABELLED * rows["n"].sum():
        return None  # no label has to stand for another
    cleared = (delays["first_class"] == 0) & (delays["counted"] == 0)
    negatives = _by_delay(delays["delay_hours"], delays["n"] * cleared)
    positives = _by_delay(rows["first_label_hours"], rows["n"] * (rows["first_class"] == 1))
    if (trough := _trough(positives)) is None:
        return None
    # The trough's own labels go with the first wave if that still has negatives there.
    few, later = _NEXT_TO_NO_NEGATIVES * negatives.sum(), negatives[trough + 1 :]
    cut = trough + 1 if negatives[trough] > few / 10 else trough
    # The second wave may reach back under the first, as thick as it is between the two.
    per_hour = (positives[:-1] / np.diff(FIRST_LABEL_HOURS))[trough : trough + 2].min()
    hidden = per_hour * FIRST_LABEL_HOURS[cut]
    found = Unasked(FIRST_LABEL_HOURS[cut], hidden > _FEW_HIDDEN * positives[:cut].sum())

    if not rows["decision"].any():
        # Of unflagged rows, the summary has the delays of the positive labels alone.
        has_negatives = _is_clearly_above(later.max(), negatives[trough])
        return (
            None if later.sum() > few else found._replace(overlaps=found.overlaps or has_negatives)
        )
    is_late, of_decision = found.among(rows, None), _decisions(rows, decision)
    samples = {
        name: _is_a_sample(rows[of_decision == name], is_late[of_decision == name])
        for name in np.unique(of_decision[is_late]).tolist()
    }
    found = found._replace(decisions=tuple(name for name in samples if samples[name]))
    return found if rows["n"][found.among(rows, decision)].sum() >= _FEWEST_UNASKED else None


def _trough(positives: Floats) -> int | None:
    """Finds the first step of delays with clearly fewer labels than one before and one after."""
    for i in range(FIRST_LABEL_HOURS.index(_EARLIEST_TROUGH_HOURS), len(FIRST_LABEL_HOURS) - 1):
        trough, later = positives[i], positives[i + 1 :]
        is_clear = _is_clearly_above(min(positives[:i].max(), later.max()), trough)
        if is_clear and trough <= later[0] and later.sum() >= _FEWEST_UNASKED:
            return i
    return None


def _is_clearly_above(peak: float, trough: float) -> bool:
    return bool(peak > _CLEARLY_LOWER * trough and peak - trough > 2 * math.sqrt(peak + trough))


def _is_a_sample(rows: pd.DataFrame, is_late: Bools) -> bool:
    """Says whether the late labels of one decision report negatives as readily as positives.

    They must have negatives, and about as many as the early labels of rows like theirs have.
    """
    labelled = rows["n"].to_numpy() * (rows["first_class"].to_numpy() >= 0)
    negative = labelled * (rows["first_class"].to_numpy() == 0)
    if negative[is_late].sum() <= _NEXT_TO_NO_NEGATIVES * labelled[is_late].sum():
        return False
    alike = rows.groupby(["band", "strata"], observed=True).ngroup().to_numpy()
    early, early_negative, late, late_negative = (
        np.bincount(alike, counts * when)
        for when in (~is_late, is_late)
        for counts in (labelled, negative)
    )
    # The test of Cochran, Mantel and Haenszel, with a stratum for each kind of row.
    total = np.maximum(early + late, 1)
    share = (early_negative + late_negative) / total
    lacking = (late * share - late_negative).sum() - 1 / 2  # its correction for continuity
    variance = (early * late / total * share * (1 - share)).sum()
    return bool(lacking <= _STANDARD_ERRORS * math.sqrt(variance))


def _decisions(rows: pd.DataFrame, decision: str | None) -> NDArray[np.str_]:
    column = columns_of(rows, "strata").get(decision or "")
    return np.full(len(rows), "") if column is None else column.to_numpy(str)


def _by_delay(hours: pd.Series, labels: pd.Series) -> Floats:
    step = np.searchsorted(FIRST_LABEL_HOURS, hours, side="right") - 1
    return np.asarray(np.bincount(step, labels, len(FIRST_LABEL_HOURS)), dtype=float)


# REMOVE: this whole file, for weights.py, propensity.py and tree.py
