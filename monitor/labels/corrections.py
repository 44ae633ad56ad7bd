"""How often a model's labels are overturned, and so how far a young window's may still change."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.core.arrays import Floats
from monitor.core.calendar import DAY, HOUR

_DAYS = 90
_FEWEST_CORRECTIONS = 5
_MARGIN = 2  # a week may well have twice the usual corrections, and its bounds must hold then too


@dataclass(frozen=True)
class Corrections:
    """The labels that were overturned on the latest final days, or on all days if none is final."""

    overturned: pd.DataFrame
    """Their `decision`, `first_class` and `delay_hours`, and each one's `share` of such labels."""
    share_of_labels: float
    share_of_positives: float
    """Their number, against that of the labels of any class but the first."""
    clock: float

    @classmethod
    def of(cls, delays: pd.DataFrame, clock: float | None) -> "Corrections | None":
        """Reads the `delays` summary as `History` places it. None if labels hardly ever change."""
        rows = delays[(delays["counted"] >= 0) & (delays["decision"] >= 0)]
        rows = rows[rows["final"]] if rows["final"].any() else rows
        rows = rows[rows["hour"] > rows["hour"].max() - _DAYS * DAY]
        changed = rows["first_class"] != rows["counted"]
        if clock is None or rows["n"][changed].sum() < _FEWEST_CORRECTIONS:
            return None
        share = rows["n"] / rows.groupby(["decision", "first_class"])["n"].transform("sum")
        n, positives = rows["n"][changed].sum(), rows["n"][rows["counted"] > 0].sum()
        overturned = rows.assign(share=share)[changed]
        return cls(overturned, n / rows["n"].sum(), n / max(positives, 1), clock)

    def revisable(self, rows: pd.DataFrame) -> Floats:
        """Gives the share of each row's labels that could still be overturned, erring high."""
        age = (self.clock - rows["matures_from"].to_numpy()) / HOUR
        decision, first, now = (rows[x].to_numpy() for x in ("decision", "first_class", "counted"))
        share, is_young = np.zeros(len(rows)), ~rows["final"].to_numpy() & (first == now)
        for (k, label), own in self.overturned.groupby(["decision", "first_class"]):
            by_delay = own.groupby("delay_hours")["share"].sum()
            later = np.append(by_delay.to_numpy()[::-1].cumsum()[::-1], 0)
            alike = is_young & (decision == k) & (first == label)
            # Long delays are rounded down to the day.
            share[alike] = later[by_delay.index.searchsorted(age[alike] - DAY / HOUR)]
        return np.minimum(_MARGIN * share, 1)
