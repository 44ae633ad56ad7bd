"""How often a model's labels are overturned, and so how far a young window's may still change."""

from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints, combination_codes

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
