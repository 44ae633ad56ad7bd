"""How long labels take, and so how many are still to come.

A young prediction's label is right censored. So callers take delays from final days, as younger
ones have only the quick labels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints
from monitor.core.summaries import FIRST_LABEL_HOURS

_THROUGH_THE_PERIOD = np.array([[1], [3], [5], [7]]) / 8  # the middles of its four quarters


@dataclass(frozen=True)
class DelayDistribution:
    """The empirical distribution of the delays of some kind of label, in seconds.

    >>> delays = DelayDistribution.of(ages=np.array([0, 10, 20]), labels=np.array([6, 2]))
    >>> delays.cdf(10), delays.cdf(15), delays.quantile(0.9)
    (0.75, 0.875, 20)
    """

    ages: Ints
    arrived: Floats
    """The cumulative number of labels that had come by each of the `ages`."""

    @classmethod
    def of(cls, ages: Ints, labels: Floats) -> "DelayDistribution":
        """Makes the distribution from the number of labels that came between each two `ages`."""
        return cls(ages, np.append(0, labels.cumsum()))

    @property
    def total(self) -> float:
        return float(self.arrived[-1])

    def cdf(self, age: float) -> float:
        return float(np.interp(age, self.ages, self.arrived)) / self.total

    def quantile(self, share: float) -> int:
        return self.delay_of(share * self.total)

    def delay_of(self, labels: float) -> int:
        """Gives the age by which so many labels had come, or all of them if there are fewer."""
        return int(self.ages[self.arrived.searchsorted(min(labels, self.total))])

    def arrived_by(self, clock: float | Floats, edges: Ints) -> Floats:
        """Gives the number of labels that had come by the age that each period has at `clock`.

        The number is averaged over the period, whose rows differ in age.
        """
        ages = clock - edges[:-1] - np.diff(edges) * _THROUGH_THE_PERIOD
        return np.asarray(np.interp(ages, self.ages, self.arrived, left=0).mean(axis=0))


class ReviewDelays(NamedTuple):
    """Whether and when flags get their first review: a mixture cure model, as some never do."""

    coverage: float
    """The share of flags that ever get a review."""
    survival: Floats
    """The share of reviews that take at least each of FIRST_LABEL_HOURS."""

    @classmethod
    def of(cls, coverage: float, delay_hours: Ints, reviews: Ints) -> "ReviewDelays":
        later = np.array([reviews[delay_hours >= least].sum() for least in FIRST_LABEL_HOURS])
        return cls(coverage, later / reviews.sum())

    def still_due(self, age_hours: Floats) -> Floats:
        """Gives the chance that a flag with no review so far will get one, by Bayes' rule.

        Of 8 flags, 4 get no review, 3 get one at once, and 1 after a day:

        >>> ReviewDelays.of(0.5, np.array([0, 24]), np.array([3, 1])).still_due(np.array([0, 12]))
        array([0.5, 0.2])
        """
        step = np.searchsorted(FIRST_LABEL_HOURS, age_hours, side="right").clip(min=1) - 1
        to_come = self.coverage * self.survival[step]
        return np.asarray(to_come / (to_come + 1 - self.coverage))
