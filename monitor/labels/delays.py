"""How long labels take, as the cumulative distribution of their delays."""

from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints

_THROUGH_THE_PERIOD = np.array([[1], [3], [5], [7]]) / 8  # the middles of its four quarters


class DelayCurve(NamedTuple):
    """The cumulative number of labels of some kind that had come by each age, in seconds."""

    ages: Ints
    arrived: Floats

    @classmethod
    def of(cls, ages: Ints, labels: Floats) -> "DelayCurve":
        """Makes the curve from the number of labels that came between each two `ages`."""
        return cls(ages, np.append(0, labels.cumsum()))

    @property
    def total(self) -> float:
        return float(self.arrived[-1])

    def share_by(self, age: float) -> float:
        return float(np.interp(age, self.ages, self.arrived)) / self.total

    def age_of(self, share: float) -> int:
        return self.age_by(share * self.total)

    def age_by(self, labels: float) -> int:
        """Gives the age by which so many labels had come, or all of them if there are fewer."""
        return int(self.ages[self.arrived.searchsorted(min(labels, self.total))])

    def by(self, clock: float | Floats, edges: Ints) -> Floats:
        """Gives the number of labels that had come by the age that each period has at `clock`.

        The number is averaged over the period, whose rows differ in age.
        """
        ages = clock - edges[:-1] - np.diff(edges) * _THROUGH_THE_PERIOD
        return np.asarray(np.interp(ages, self.ages, self.arrived, left=0).mean(axis=0))
