"""What each threshold would have done. A row is flagged when its score is at least that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np
from propcache import cached_property

from monitor.core.arrays import Floats, Ints, divide
from monitor.core.labels import Costs
from monitor.metrics.histogram import Histogram, from_the_top, merged_bins
from monitor.metrics.ranking import Curves

# In standard errors. The lowest cost is the best of many, so the usual 1.96 would be too few.
_CLEAR_SAVING = 2.5


@dataclass(frozen=True)
class OperatingPoint:
    """What one threshold would have done: its confusion matrix, cost, flag volume and ratios.

    The cells are plain counts. The ratios and the cost weight sampled rows.
    """

    threshold: float | None
    tn: int
    fp: int
    fn: int
    tp: int
    cost: float | None
    flags_per_day: float
    precision: float | None
    recall: float
    false_positive_rate: float
    youden_j: float

    @classmethod
    def of(
        cls,
        threshold: float | None,
        counted: Floats,
        weighted: Floats,
        amounts: Floats,
        flags_per_day: float,
        costs: Costs | None,
    ) -> "OperatingPoint":
        """Builds the point from its 2 x 2 matrix, in plain counts, weights and amounts."""
        tn, fp, fn, tp = map(float, weighted.ravel())
        cost = costs.of((fp, fn), (float(amounts[0, 1]), float(amounts[1, 0]))) if costs else None
        precision = tp / (tp + fp) if tp + fp else None
        tpr, fpr = tp / (tp + fn), fp / (fp + tn)
        tn, fp, fn, tp = map(int, counted.ravel())
        return cls(threshold, tn, fp, fn, tp, cost, flags_per_day, precision, tpr, fpr, tpr - fpr)


@dataclass(frozen=True)
class Sweep:
    """Every threshold that a histogram of scores allows, and ways to pick the best one.

    A threshold is given as a cut: the number of bins that are flagged. Of equally good cuts, the
    first is taken.
    """

    histogram: Histogram
    days: int
    costs: Costs | None

    def at(self, cut: int) -> OperatingPoint:
        histogram = self.histogram
        split = len(histogram.rows) - cut

        def matrix(bins: Floats) -> Floats:
            return np.stack([bins[:, :split].sum(1), bins[:, split:].sum(1)], axis=1)

        threshold = short_threshold(
            histogram.maximum[split - 1] if split else -math.inf,
            histogram.minimum[split] if cut else math.inf,
        )
        matrices = matrix(histogram.counted), matrix(histogram.weighted), matrix(histogram.amounts)
        return OperatingPoint.of(threshold, *matrices, float(self._flags_per_day[cut]), self.costs)

    def cut_at(self, thresholds: Floats | float) -> Ints:
        """Counts the bins that each threshold flags. None may lie within a bin."""
        lowest = self.histogram.minimum
        return np.asarray(len(lowest) - lowest.searchsorted(thresholds))

    def spread(self, points: int) -> list[OperatingPoint]:
        """Gives about that many thresholds, evenly spaced along the ROC curve."""
        return [self.at(cut) for cut in Curves.of(self.histogram).spread(points).tolist()]

    def lowest_cost(self) -> int:
        return int(np.argmin(self.costs_of_cuts))

    @cached_property
    def costs_of_cuts(self) -> Floats:
        assert self.costs is not None
        fp, tp = from_the_top(self.histogram.weighted)
        fp_amount, tp_amount = from_the_top(self.histogram.amounts)
        return np.asarray(self.costs.of((fp, tp[-1] - tp), (fp_amount, tp_amount[-1] - tp_amount)))

    def youden(self) -> int:
        """Finds the cut with the highest Youden's J: recall minus the false-positive rate."""
        curves = Curves.of(self.histogram)
        return int(np.argmax(curves.recall - curves.false_positive_rate))

    def within_capacity(self, flags_per_day: float) -> int:
        """Finds the cut that flags the most rows while it stays within `flags_per_day`."""
        return int(self._flags_per_day.searchsorted(flags_per_day * (1 + 1e-12), side="right")) - 1

    def is_clear(self, saving: float, cut: int, against: OperatingPoint) -> bool:
        """Says whether the saving of `cut` over the point `against` is more than chance gives."""
        variance = self.saving_variance(cut, self.within_capacity(against.flags_per_day))
        return bool(saving > _CLEAR_SAVING * math.sqrt(variance))

    def saving_variance(self, cut: int, other: int) -> float:
        """Gives the variance of what one cut saves on another, if the rows between break even."""
        spread = from_the_top(self.histogram.squared_weights.sum(0))
        assert self.costs is not None
        mean_amounts = divide(self.histogram.amounts.sum(1), self.histogram.weighted.sum(1))
        negative, positive = np.where(np.isnan(mean_amounts), np.nanmax(mean_amounts), mean_amounts)
        one_row = np.nanmin(divide(self.histogram.squared_weights, self.histogram.counted))
        moved = max(abs(spread[cut] - spread[other]), one_row)
        return float(moved * math.prod(self.costs.each((negative, positive))))

    @cached_property
    def _flags_per_day(self) -> Floats:
        return from_the_top(self.histogram.rows) / self.days


def thresholds_between(histograms: Sequence[Histogram]) -> Floats:
    """Lists the thresholds that cut through no bin of any of these histograms, highest first."""
    ends = [[getattr(x, name) for x in histograms] for name in ("minimum", "maximum")]
    *_, minimum, maximum = merged_bins(*map(np.concatenate, ends))
    gaps = zip([-math.inf, *maximum.tolist()], [*minimum.tolist(), math.inf], strict=True)
    return np.array([short_threshold(*gap) for gap in gaps])[::-1]


def short_threshold(highest_passed: float, lowest_flagged: float) -> float:
    """Finds a threshold of few digits between two scores, so that it can be printed and typed.

    >>> short_threshold(0.412371, 0.501298)
    0.5012
    """
    if math.isinf(lowest_flagged):
        return float(Context(4).next_plus(Decimal(str(highest_passed or 1e-4))))
    exact = Decimal(str(lowest_flagged))
    shorter = (float(Context(digits, ROUND_FLOOR).plus(exact)) for digits in range(4, 18))
    return next(threshold for threshold in shorter if threshold > highest_passed)
