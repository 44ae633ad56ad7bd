"""How often a model's labels are overturned, and so how far a young window's may still change."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.core.arrays import Floats, Ints, combination_codes
from monitor.core.calendar import DAY, HOUR

_FEWEST_CORRECTIONS = 5
_MARGIN = 2  # a week may well have twice the usual corrections, and its bounds must hold then too
_ROUNDING_HOURS = 24  # long delays are rounded down to the day


class CorrectionDelays(NamedTuple):
    """The empirical distribution of the time until a first label is overturned.

    Of 100 flags that a review cleared, 10 were charged back after 240 hours:

    >>> flags, cleared, latest = np.array([1, 1]), np.array([0, 0]), np.array([0, 1])
    >>> found = CorrectionDelays.of(flags, cleared, latest, np.array([1, 240]), np.array([90, 10]))
    >>> found.revisable(flags, cleared, age_hours=np.array([48, 480]))  # twice 10%, and then none
    array([0.2, 0. ])
    """

    still_to_come: dict[tuple[int, int], tuple[Ints, Floats]]
    """By predicted class and first label: delays in hours, and the share overturned at or after.

    The shares have one more element, which is 0.
    """
    share_of_labels: float
    share_of_positives: float
    """The number of corrections, over that of the labels of any class but the first."""

    @classmethod
    def of(
        cls, predicted: Ints, first: Ints, latest: Ints, delay_hours: Ints, n: Ints
    ) -> "CorrectionDelays | None":
        """Reads groups of `n` labelled rows. Gives None if labels hardly ever change.

        The first three arrays are classes, and the delay is that of the latest label.
        """
        changed = np.flatnonzero(first != latest)
        overturned = n[changed].sum()
        if overturned < _FEWEST_CORRECTIONS:
            return None
        kind = combination_codes([predicted, first])
        labels = np.bincount(kind, n)
        still_to_come = {}
        for i in np.unique(kind[changed]):
            own = changed[kind[changed] == i]
            delays, step = np.unique(delay_hours[own], return_inverse=True)
            later = np.bincount(step, n[own])[::-1].cumsum()[::-1] / labels[i]
            still_to_come[predicted[own[0]], first[own[0]]] = delays, np.append(later, 0)
        return cls(still_to_come, overturned / n.sum(), overturned / max(n[latest > 0].sum(), 1))

    def revisable(self, predicted: Ints, first: Ints, age_hours: Floats) -> Floats:
        """Gives the share of such first labels that could still be overturned, erring high."""
        share = np.zeros(len(predicted))
        for (k, label), (delays, later) in self.still_to_come.items():
            alike = (predicted == k) & (first == label)
            share[alike] = later[delays.searchsorted(age_hours[alike] - _ROUNDING_HOURS)]
        return np.minimum(_MARGIN * share, 1)


_DAYS = 90  # REMOVE: this and all below, for Weighting.fit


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
